package faults

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	operatorsv1alpha1 "github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// A story is what happens to one Operator.
type story struct {
	bundles func(pkg string) []fixture.Bundle
	stages  []stage
	// undisturbed is how each stage goes with no fault. It is recorded once.
	undisturbed []outcome
}

// A stage is one thing that a user asks for, and how it must end.
type stage struct {
	name string
	ask  func(context.Context, *v1alpha1.Operator) error
	// row is the Operator's status at the end, or "" if it is gone by then.
	row string
	// installed are the versions that it has reported as installed by then.
	installed []string
	// fails is set where it ends rolled back. No other may ever be Stalled.
	fails bool
	// has and lacks are how the names of objects begin that are there at the end, and that are not.
	has, lacks []string
}

func (s stage) check(objects map[string]string) error {
	names := slices.Sorted(maps.Keys(objects))
	for _, prefix := range slices.Concat(s.has, s.lacks) {
		found := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) })
		if found != slices.Contains(s.has, prefix) {
			return fmt.Errorf("after the %s, whether there is a %q is %t: %q", s.name, prefix, found, names)
		}
	}
	return nil
}

// needs reports whether the stage cannot end without a write that its undisturbed
// run made. Timing decides how often a request is repeated, and whether a
// BundleDeployment that is going lasts long enough to report its progress.
func (s stage) needs(w write) bool {
	progress := s.row == "" && strings.HasSuffix(w.request, "/bundledeployments/PKG/status")
	return w.nth == 1 && !progress
}

type outcome struct {
	writes  []write
	objects map[string]string
}

const (
	crd     = "CustomResourceDefinition widgets.PKG.example.com"
	webhook = "ValidatingWebhookConfiguration"
)

var (
	install = stage{
		name: "install",
		ask:  func(ctx context.Context, op *v1alpha1.Operator) error { return env.Client.Create(ctx, op) },
		row:  "True@1 1.0.0 | True@1 1.0.0 | True | - | Current", installed: []string{"1.0.0"},
		has: []string{crd, webhook, "Deployment PKG", "ConfigMap only-in-1", "stored 1.0.0"},
	}
	upgrade = stage{
		name: "upgrade", ask: editSpec(`{"version":"2.0.0"}`),
		row: "True@2 2.0.0 | True@2 2.0.0 | True | - | Current", installed: []string{"1.0.0", "2.0.0"},
		has: []string{webhook, "ConfigMap only-in-2", "stored 2.0.0"}, lacks: []string{"ConfigMap only-in-1", "stored 1.0.0"},
	}
	rollback = stage{
		name: "rollback", ask: editSpec(`{"version":"3.0.0"}`), fails: true,
		row: "True@3 3.0.0 | True@2 2.0.0 | False | True@3 | Failed", installed: []string{"1.0.0", "2.0.0"},
		has: []string{webhook, "ConfigMap only-in-2", "stored 2.0.0"}, lacks: []string{"ConfigMap only-in-3", "stored 3.0.0"},
	}
	uninstall = stage{
		name:  "uninstall",
		ask:   func(ctx context.Context, op *v1alpha1.Operator) error { return env.Client.Delete(ctx, op) },
		has:   []string{crd, "Namespace"},
		lacks: []string{"Operator", "BundleDeployment", webhook, "Deployment", "Service", "Role", "ClusterRole", "ConfigMap", "Secret", "stored"},
	}
	purge = stage{name: "purge", ask: askForPurge, has: []string{"Namespace"}, lacks: append([]string{crd}, uninstall.lacks...)}
)

var (
	wholeLife   = &story{bundles: threeVersions, stages: []stage{install, upgrade, rollback, uninstall}}
	purged      = &story{bundles: firstVersion, stages: []stage{install, purge}}
	largeBundle = &story{bundles: tooLargeForOneSecret, stages: []stage{install}}
)

func editSpec(patch string) func(context.Context, *v1alpha1.Operator) error {
	return func(ctx context.Context, op *v1alpha1.Operator) error {
		return env.Client.Patch(ctx, op, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+patch+`}`)))
	}
}

func askForPurge(ctx context.Context, op *v1alpha1.Operator) error {
	widget := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": op.Name + ".example.com/v1", "kind": "Widget",
		"metadata": map[string]any{"namespace": op.Name + "-system", "name": "data"},
	}}
	if err := env.Client.Create(ctx, widget); err != nil {
		return err
	}
	if err := editSpec(`{"uninstall":"Purge"}`)(ctx, op); err != nil {
		return err
	}
	return env.Client.Delete(ctx, op)
}

// threeVersions each have a CRD, a webhook, and a ConfigMap that no other has.
// The second and third change the CRD, and the third's pods fail.
func threeVersions(pkg string) []fixture.Bundle {
	var bundles []fixture.Bundle
	for major := 1; major <= 3; major++ {
		b := fixture.Bundle{Package: pkg, Version: fmt.Sprintf("%d.0.0", major)}
		b.Edit = func(csv *operatorsv1alpha1.ClusterServiceVersion) {
			// It guards updates only, as nothing serves it.
			csv.Spec.WebhookDefinitions = []operatorsv1alpha1.WebhookDescription{b.WidgetWebhook(admissionv1.Update)}
		}
		b.Extra = map[string]string{
			fixture.CRDPath:       fmt.Sprintf("%s        description: Edition %d.\n", b.Files()[fixture.CRDPath].Data, major),
			"manifests/only.yaml": fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: only-in-%d}, data: {key: value}}", major),
		}
		if major > 1 {
			b.Replaces = bundles[major-2].Version
		}
		bundles = append(bundles, b)
	}
	bundles[2].State = controlplane.StateFailing
	return bundles
}

func firstVersion(pkg string) []fixture.Bundle { return threeVersions(pkg)[:1] }

// tooLargeForOneSecret has noise, which does not compress, in a file that renders nothing.
func tooLargeForOneSecret(pkg string) []fixture.Bundle {
	noise := make([]byte, 800<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	bundles := firstVersion(pkg)
	bundles[0].Extra["manifests/noise.yaml"] = "# " + base64.StdEncoding.EncodeToString(noise) + "\n"
	return bundles
}

// record takes one Operator through the story with no fault, unless that has been done.
func (s *story) record(t *testing.T) {
	t.Helper()
	if s.undisturbed != nil {
		return
	}
	t.Run("undisturbed", func(t *testing.T) {
		f, journal := launch(t, s, 1), newJournal(t, nil)
		env.Restart(t, harness.Controller{Transport: journal.transport}, nil)
		var outcomes []outcome
		for _, stage := range s.stages {
			f.advance(t, f.members...)
			f.await(t, f.arrived)
			objects, err := f.snapshot(t.Context())
			require.NoError(t, err)
			pkg := f.members[0].pkg
			require.NoError(t, stage.check(objects[pkg]))
			outcomes = append(outcomes, outcome{journal.take(pkg), objects[pkg]})
		}
		s.undisturbed = outcomes
	})
	require.NotNil(t, s.undisturbed, "there is no undisturbed run to compare with")
}
