// Package cli is the waybill command line, one file a command. It follows
// kubectl's conventions: data goes to stdout and messages to stderr.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/waybill-dev/waybill/internal/printable"
)

// Exit codes.
const (
	exitFailure = 1 // the command ran, and failed
	exitUsage   = 2 // the command line was wrong
)

// exitError ends the program with a code of the command's choice. With no err,
// nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

// usageErrorf reports a mistake in the command line that only the command can see.
func usageErrorf(format string, args ...any) error {
	return &exitError{code: exitUsage, err: fmt.Errorf(format, args...)}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "waybill",
		Short:         "Install and upgrade Kubernetes operators from catalogs",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// kubectl runs a plugin by this file name.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl waybill"}
	}
	cluster := addClusterFlags(root.PersistentFlags())
	root.AddCommand(
		newDashboardCommand(cluster),
		newSearchCommand(cluster),
		newStatusCommand(cluster),
		newWaitCommand(cluster),
		newResolveCommand(),
		newPublishCommand(),
		newManifestsCommand(),
		newRenderCommand(),
		newPlanCommand(cluster),
		newApproveCommand(cluster),
		newRunCommand(cluster),
		newVersionCommand(),
	)
	return root
}

// A command reports its own errors, so client-go's log is kept off stderr. klog's logger
// may be set only while nothing logs. `waybill run` sets one in this one's place.
func init() { klog.SetLogger(logr.Discard()) }

// Main runs the command that args name, and returns the exit code. The program's
// own name is not among args. The first SIGINT or SIGTERM cancels the command's
// context, and a second one ends the process.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	markFailures(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := &exitError{code: exitUsage, err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(stderr, "error:", printable.Text(strings.TrimSpace(err.Error())))
		if exit.code == exitUsage {
			fmt.Fprintf(stderr, "See '%s --help'.\n", cmd.CommandPath())
		}
	}
	return exit.code
}

// markFailures gives an exit code to every error of a command's own. Any other
// error is then cobra's, about the command line.
func markFailures(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		run := cmd.RunE
		if run == nil {
			continue
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if _, marked := errors.AsType[*exitError](err); err == nil || marked {
				return err
			}
			return &exitError{code: exitFailure, err: err}
		}
	}
}
