package operator

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestNextStep(t *testing.T) {
	type given = []func(*Facts)
	deleted := func(f *Facts) { f.Operator.DeletionTimestamp = &metav1.Time{} }
	announced := func(f *Facts) { f.Operator.Status.Uninstalling = true }
	noChild := func(f *Facts) { f.BundleDeployment = nil }
	unreadable := func(f *Facts) { f.BundleDeployment, f.ReadErr = nil, errors.New("no answer") }
	needed := func(f *Facts) { f.Blockers = []string{"other"} }
	finalizer := func(name string) func(*Facts) {
		return func(f *Facts) { f.Operator.Finalizers = append(f.Operator.Finalizers, name) }
	}
	for name, c := range map[string]struct {
		given given
		want  step
	}{
		"running":                    {nil, followPlan},
		"an orphan":                  {given{noChild, func(f *Facts) { f.orphan = &v1alpha1.BundleDeployment{} }}, adopt},
		"deleted":                    {given{deleted}, reportUninstall},
		"deleted with no finalizer":  {given{deleted, func(f *Facts) { f.Operator.Finalizers = nil }}, doNothing},
		"deleted with its CRD":       {given{deleted, func(f *Facts) { f.deletedWithCRD = true }}, removeFinalizer},
		"deleted, orphaning":         {given{deleted, finalizer(metav1.FinalizerOrphanDependents)}, removeFinalizer},
		"deleted and needed":         {given{deleted, needed}, followPlan},
		"deleted, its child lost":    {given{deleted, noChild}, followPlan},
		"deleted and unreadable":     {given{deleted, unreadable}, followPlan},
		"deleted, of a later format": {given{deleted, func(f *Facts) { f.BundleDeployment.Status.Inventory = &v1alpha1.Inventory{Format: 99} }}, followPlan},
		"uninstalling":               {given{deleted, announced, needed}, uninstall},
		"uninstalling, unreadable":   {given{deleted, announced, unreadable}, reportUninstall},
		"uninstalled":                {given{deleted, announced, noChild}, removeFinalizer},
		"uninstalled, and lingering": {given{deleted, announced, noChild, finalizer("example.com/other")}, reportUninstall},
	} {
		f := &Facts{Operator: &v1alpha1.Operator{}, BundleDeployment: &v1alpha1.BundleDeployment{}}
		f.Operator.Finalizers, f.Operator.Status.InstalledVersion = []string{v1alpha1.UninstallFinalizer}, "1.0.0"
		for _, change := range c.given {
			change(f)
		}
		assert.Equal(t, c.want, nextStep(f), name)
	}
}
