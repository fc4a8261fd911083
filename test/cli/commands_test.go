package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/waybill-dev/waybill/test/poll"
	"github.com/waybill-dev/waybill/test/process"
	"github.com/waybill-dev/waybill/test/staged"
)

// patience is how long a script waits for anything.
const patience = 30 * time.Second

type command = func(ts *testscript.TestScript, negated bool, args []string)

var commands = map[string]command{
	"exits":      usage("exits CODE PROGRAM [ARG...]", 2, exits),
	"prints":     usage("prints FILE", 1, prints),
	"spawn":      usage("spawn LOG PROGRAM [ARG...]", 2, spawn),
	"await":      usage("await REGEXP FILE [VARIABLE]", 2, await),
	"given":      usage("given FILE", 1, given),
	"expand":     usage("expand FILE", 1, expand),
	"kubeconfig": usage("kubeconfig FILE USER [SERVER]", 2, kubeconfig),
	"unserved":   usage("unserved VARIABLE", 1, unserved),
	"silent":     usage("silent VARIABLE", 1, silent),
	"restart":    usage("restart", 0, restart),
	"bundle":     usage("bundle PACKAGE VERSION [OPTION=VALUE...]", 2, bundle),
	"controller": usage("controller [FLAG...]", 0, controller),
	"serves":     serves,
	"exported":   usage("exported FILE...", 1, exported),
}

func usage(text string, least int, run func(*testscript.TestScript, []string)) command {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("usage: %s", text)
		}
		run(ts, args)
	}
}

// exits is exec, for a program that must end with that code.
func exits(ts *testscript.TestScript, args []string) {
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d", code)
	}
}

var (
	ages    = regexp.MustCompile(`(?m) (\d+[sm])+$`)
	digests = regexp.MustCompile(`sha256:[0-9a-f]{64}`)
)

// prints compares stdout with a file that has AGE, DIGEST and REGISTRY for what differs from run to run.
func prints(ts *testscript.TestScript, args []string) {
	got := strings.ReplaceAll(ts.ReadFile("stdout"), plane.Registry.Host, "REGISTRY")
	got = digests.ReplaceAllString(ages.ReplaceAllString(got, " AGE"), "DIGEST")
	if difference := diff.Diff(args[0], []byte(ts.ReadFile(args[0])), "stdout", []byte(got)); difference != nil {
		ts.Fatalf("%s", difference)
	}
}

// spawn starts a program that may run until the script ends. Its stdout and stderr
// go to a file, and then "exit CODE".
func spawn(ts *testscript.TestScript, args []string) {
	cmd := exec.Command(args[1], args[2:]...)
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "KUBECONFIG"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	log := ts.MkAbs(args[0])
	p, err := process.Start(cmd, log)
	ts.Check(err)
	ts.Defer(p.Kill)
	go func() {
		<-p.Exited()
		// This fails once the script's folder has gone, and then nobody is reading.
		if file, err := os.OpenFile(log, os.O_APPEND|os.O_WRONLY, 0); err == nil {
			defer file.Close()
			_, _ = file.WriteString("exit " + strconv.Itoa(cmd.ProcessState.ExitCode()) + "\n")
		}
	}()
}

// await waits until a file matches, and can put the match, or its last group, into a variable.
func await(ts *testscript.TestScript, args []string) {
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	ts.Check(poll.Until(context.Background(), patience, func(context.Context) error {
		if text := ts.ReadFile(args[1]); !pattern.MatchString(text) {
			return fmt.Errorf("no match in:\n%s", text)
		}
		return nil
	}))
	if len(args) > 2 {
		groups := pattern.FindStringSubmatch(ts.ReadFile(args[1]))
		ts.Setenv(args[2], groups[len(groups)-1])
	}
}

// expand replaces the $VARIABLES in a file.
func expand(ts *testscript.TestScript, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(os.Expand(ts.ReadFile(args[0]), ts.Getenv)), 0o600))
}

// given is staged.Apply of a file, with its $VARIABLES replaced.
func given(ts *testscript.TestScript, args []string) {
	ts.Check(staged.Apply(context.Background(), plane.Client, os.Expand(ts.ReadFile(args[0]), ts.Getenv)))
}

// kubeconfig writes one that acts as a user, who has no rights until the script grants some.
func kubeconfig(ts *testscript.TestScript, args []string) {
	config, err := clientcmd.LoadFromFile(plane.Kubeconfig)
	ts.Check(err)
	current := config.Contexts[config.CurrentContext]
	config.AuthInfos[current.AuthInfo].Impersonate = args[1]
	if len(args) > 2 {
		config.Clusters[current.Cluster].Server = args[2]
	}
	ts.Check(clientcmd.WriteToFile(*config, ts.MkAbs(args[0])))
}

// unserved sets a variable to a loopback address at which nothing listens.
func unserved(ts *testscript.TestScript, args []string) { ts.Setenv(args[0], freeAddress(ts)) }

// silent sets a variable to a loopback address that takes connections, and never answers.
func silent(ts *testscript.TestScript, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
	ts.Setenv(args[0], listener.Addr().String())
}

func freeAddress(ts *testscript.TestScript) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	ts.Check(err)
	ts.Check(listener.Close())
	return listener.Addr().String()
}

// restart kills the API server, and starts another in its place.
func restart(ts *testscript.TestScript, _ []string) {
	ts.Check(plane.RestartAPIServer(context.Background()))
}
