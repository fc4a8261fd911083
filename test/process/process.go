// Package process runs the servers that tests, benchmarks and the demo need,
// so that none outlives the program that started it.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/waybill-dev/waybill/test/poll"
)

const (
	// startTimeout is generous, because many servers may start at once on a small machine.
	startTimeout = 3 * time.Minute
	tailLines    = 20
)

// Process is a running program whose output goes to a file.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start starts cmd, and appends its output to the file log. On Linux the kernel
// kills it when this program ends, however that happens.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	output, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	tieToParent(cmd)

	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// To the kernel, the parent is the thread that forked: keep it alive.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome stays in cmd.ProcessState
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name(), err)
	}
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends the process a signal.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the process at once, and waits until it is gone. It does nothing to
// a nil Process, or to one that has ended.
func (p *Process) Kill() {
	if p == nil {
		return
	}
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// Await waits until ready returns nil. If the process or ctx ends first, the
// error holds the end of the process's output.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := poll.Until(ctx, startTimeout, func(ctx context.Context) error {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("it ended (%s)", p.cmd.ProcessState))
			return errors.New("it was never ready")
		default:
			return ready(ctx)
		}
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w\n%s", p.name(), err, p.Tail())
	}
	return nil
}

// Output returns all that the process has written so far.
func (p *Process) Output() ([]byte, error) { return os.ReadFile(p.log) }

// Tail returns the last lines that the process has written.
func (p *Process) Tail() string {
	output, err := p.Output()
	if err != nil {
		return err.Error()
	}
	lines := bytes.SplitAfter(output, []byte("\n"))
	return string(bytes.Join(lines[max(len(lines)-tailLines, 0):], nil))
}

func (p *Process) name() string { return filepath.Base(p.cmd.Path) }
