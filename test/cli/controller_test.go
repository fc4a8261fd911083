package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/rogpeppe/go-internal/testscript"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/poll"
)

// bundle writes a fixture.Bundle to bundles/PACKAGE-VERSION, for `waybill publish`.
// The options are replaces=VERSION, channels=A,B, state=stuck|failing,
// requires=PACKAGE:RANGE, webhook=true, and PATH=FILE to add or replace a file.
func bundle(ts *testscript.TestScript, args []string) {
	b := fixture.Bundle{Package: args[0], Version: args[1], Requires: map[string]string{}, Extra: map[string]string{}}
	for _, arg := range args[2:] {
		switch option, value, _ := strings.Cut(arg, "="); option {
		case "replaces":
			b.Replaces = value
		case "channels":
			b.Channels = strings.Split(value, ",")
		case "state":
			b.State = value
		case "requires":
			name, versions, _ := strings.Cut(value, ":")
			b.Requires[name] = versions
		case "webhook":
			b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
				csv.Spec.WebhookDefinitions = []operatorsv1alpha1.WebhookDescription{b.WidgetWebhook(admissionv1.Create)}
			}
		default:
			b.Extra[option] = ts.ReadFile(value)
		}
	}
	ts.Check(b.Write(ts.MkAbs("bundles/" + b.Package + "-" + b.Version)))
}

// controller runs `waybill run` until the script ends, with its log in controller.log
// and its metrics at $METRICS. Before it stops, it uninstalls all that the script installed.
func controller(ts *testscript.TestScript, args []string) {
	address := freeAddress(ts)
	ts.Setenv("METRICS", "http://"+address+"/metrics")

	spawn(ts, append([]string{
		"controller.log", "waybill", "run", "--cache-dir=" + ts.MkAbs("controller-cache"), "--health-probe-bind-address=0",
		"--metrics-bind-address=" + address, "--metrics-secure=false",
	}, args...))
	ts.Defer(func() {
		err := poll.Until(context.Background(), patience, func(ctx context.Context) error {
			left, _ := deleteAll(ctx, false)
			if left > 0 && !exited.MatchString(ts.ReadFile("controller.log")) {
				return fmt.Errorf("%d objects are not uninstalled", left)
			}
			return nil
		})
		if err != nil {
			ts.Logf("%v", err)
		}
		ts.Logf("controller.log:\n%s", ts.ReadFile("controller.log"))
	})
}

var exited = regexp.MustCompile(`(?m)^exit -?\d+$`)

// serves waits until the body at a URL matches, or if negated no longer does, and puts it into stdout.
func serves(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 2 {
		ts.Fatalf("usage: serves URL REGEXP")
	}
	pattern, err := regexp.Compile("(?m)" + args[1])
	ts.Check(err)
	var body []byte
	waitErr := poll.Until(context.Background(), patience, func(context.Context) error {
		response, err := http.Get(args[0])
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); err != nil {
			return err
		}
		if matches := pattern.Match(body); response.StatusCode != http.StatusOK || matches == negated {
			return fmt.Errorf("the status is %s, and a match is %t", response.Status, matches)
		}
		return nil
	})
	_, err = ts.Stdout().Write(body)
	ts.Check(errors.Join(waitErr, err))
}

var metricName = regexp.MustCompile(`\bwaybill_[a-z_]+`)

// exported checks that the scrape in stdout has a sample of every metric that the files name.
func exported(ts *testscript.TestScript, args []string) {
	for _, file := range args {
		names := metricName.FindAllString(ts.ReadFile(file), -1)
		if len(names) == 0 {
			ts.Fatalf("%s names no metric", file)
		}
		for _, name := range names {
			if !strings.Contains(ts.ReadFile("stdout"), "\n"+name+"{") {
				ts.Fatalf("%s queries %s, which the scrape lacks", file, name)
			}
		}
	}
}
