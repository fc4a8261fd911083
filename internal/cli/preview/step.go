package preview

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Step is one rollout.
type Step struct {
	Package   string `json:"package"`
	From      string `json:"from,omitempty"`
	To        string `json:"to"`
	Namespace string `json:"namespace,omitempty"`

	Added   []string `json:"added,omitempty"`
	Changed []string `json:"changed,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Kept are the objects that the new bundle lacks, and that stay because they hold data.
	Kept              []string    `json:"kept,omitempty"`
	PermissionsGained []string    `json:"permissionsGained,omitempty"`
	CRDs              []CRDChange `json:"crds,omitempty"`
	Warnings          []string    `json:"warnings,omitempty"`
	// Refusal is why the controller would not start this rollout, or has not finished it.
	Refusal string `json:"refusal,omitempty"`
	// Unchecked is what the user could not read or fetch. It says nothing of the controller.
	Unchecked string `json:"unchecked,omitempty"`
}

// CRDChange is a CRD's new content, judged against the resources that exist now.
type CRDChange struct {
	Name     string   `json:"name"`
	Safe     bool     `json:"safe"`
	Migrates bool     `json:"migrates,omitempty"`
	Findings []string `json:"findings,omitempty"`
	// Unchecked is set where there is no verdict.
	Unchecked bool `json:"unchecked,omitempty"`
}

// walk goes from release to release of one package.
type walk struct {
	*Previewer
	// bd is the BundleDeployment in the cluster, or nil.
	bd *v1alpha1.BundleDeployment
	// last is what the last step would leave. It is nil while the cluster would be as it is now.
	last *rollout.Manifest
	// lost is set if what the last step would leave is not known, so that no other can follow.
	lost bool
}

// before returns wanted with the status that it would start from.
func (w *walk) before(wanted *v1alpha1.BundleDeployment) *v1alpha1.BundleDeployment {
	wanted = wanted.DeepCopy()
	if w.last != nil {
		wanted.Status = v1alpha1.BundleDeploymentStatus{Installed: w.last.Release, Inventory: w.last.Inventory()}
	} else if w.bd != nil {
		wanted.Status = w.bd.Status
	}
	return wanted
}

// origin is the release that the rollout of wanted starts from, or nil: the one
// whose objects are applied, unless that is wanted itself.
func origin(wanted *v1alpha1.BundleDeployment) *v1alpha1.Release {
	if target := release.Target(wanted); target != nil && target.Hash != release.SpecHash(&wanted.Spec) {
		return target
	}
	return wanted.Status.Installed
}

// inline returns the files of a bundle that its catalog carries.
func (p *Previewer) inline(ctx context.Context, source *v1alpha1.CatalogSource) (fs.FS, error) {
	i := slices.IndexFunc(p.world.Catalogs, func(c plan.Catalog) bool { return c.Name == source.Name && c.Index != nil })
	if i < 0 {
		return nil, fmt.Errorf("catalog %s, which holds the bundle, cannot be read", source.Name)
	}
	return p.preparer.Loader.InlineBundle(ctx, p.world.Catalogs[i].Catalog, p.world.Catalogs[i].Index, source)
}

// fromHere takes the verdict off a failed fetch that the controller, with its own
// network, mirrors and credentials, may not meet.
func fromHere(err error) error {
	if f := fault.As(err); f != nil && !f.Retry {
		return err
	}
	return fmt.Errorf("fetching from this machine: %s", err.Error())
}

// stay adds a step if staying on the installed bundle takes a rollout: for other
// settings, or to come back from an upgrade that has not succeeded.
func (w *walk) stay(ctx context.Context, preview *Preview, wanted *v1alpha1.BundleDeployment) error {
	if wanted == nil {
		return nil
	}
	wanted = w.before(wanted)
	if from := wanted.Status.Installed; from != nil && release.Target(wanted) == nil && from.Hash == release.SpecHash(&wanted.Spec) {
		return nil
	}
	return w.step(ctx, preview, wanted)
}

// step adds the rollout of wanted, with what would stall it and what could not be checked. The only error is ctx's.
func (w *walk) step(ctx context.Context, preview *Preview, wanted *v1alpha1.BundleDeployment) error {
	step := Step{Package: wanted.Spec.Bundle.Package, To: wanted.Spec.Bundle.Version}
	if w.last == nil {
		step.Refusal = w.stalledOn(wanted)
	}
	if err := w.describe(ctx, &step, w.before(wanted)); refuses(err) {
		step.Refusal = err.Error()
	} else if err != nil {
		step.Unchecked = err.Error()
	}
	preview.Steps = append(preview.Steps, step)
	return ctx.Err()
}

// refuses reports whether the controller would stall on err too. A preview's requests are all
// the user's, so one that the API server forbids is no verdict on an install's ServiceAccount.
func refuses(err error) bool {
	f := fault.As(err)
	return f != nil && f.Stalled && (f.Reason != v1alpha1.ReasonPermissionDenied || !strings.Contains(f.Message, " is forbidden"))
}

// stalledOn says why the controller has stalled on the rollout of wanted, if it has.
func (w *walk) stalledOn(wanted *v1alpha1.BundleDeployment) string {
	if w.bd == nil {
		return ""
	}
	spec, status := &w.bd.Spec, &w.bd.Status
	stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled)
	if stalled == nil || status.ObservedGeneration != w.bd.Generation || release.SpecHash(spec) != release.SpecHash(&wanted.Spec) {
		return ""
	}
	// Only a retry repeats what was rolled back. Else another policy, deadline or credential may mend all but a workload.
	mendable := stalled.Reason != v1alpha1.ReasonWorkloadFailed && !equality.Semantic.DeepEqual(spec, &wanted.Spec)
	if release.GivenUp(w.bd) {
		mendable = !release.GivenUp(w.before(wanted))
	}
	if mendable {
		return ""
	}
	return fmt.Sprintf("it has stalled already (%s): %s", stalled.Reason, stalled.Message)
}

// describe prepares wanted as the controller would, but stores nothing.
func (w *walk) describe(ctx context.Context, step *Step, wanted *v1alpha1.BundleDeployment) (err error) {
	w.lost = true
	applied := w.last
	if from := origin(wanted); from != nil {
		step.From = from.Version
		if applied == nil {
			applied, err = w.preparer.Manifest(ctx, wanted, from)
		}
		if err != nil {
			return fmt.Errorf("reading %s, which is applied: %s", from.Version, err.Error()) // That says nothing of the next.
		}
	}
	b, err := w.preparer.Load(ctx, wanted)
	if err != nil {
		return fromHere(err)
	}
	m, err := w.preparer.Render(ctx, wanted, b)
	if err != nil {
		return err
	}
	var before []bundle.Object
	if applied != nil {
		before = applied.Rendered.Objects
	}
	difference, first := bundle.Diff(before, m.Rendered.Objects), w.last == nil
	w.last, w.lost = m, false
	step.fill(difference)
	step.Namespace, step.Warnings = m.Release.Namespace, m.Rendered.Warnings
	step.CRDs, err = w.checkCRDs(ctx, difference)
	if err != nil && !refuses(err) {
		step.Unchecked, err = err.Error(), nil // The other checks may still find a refusal.
	}
	if err != nil || !first {
		return err // The checks of a later hop depend on what the earlier ones leave.
	}
	defer w.preparer.Engine.Unreserve(m.Owner)
	return w.preparer.Engine.CheckRelease(ctx, m, &v1alpha1.Inventory{}, &wanted.Spec)
}

func (s *Step) fill(difference bundle.Difference) {
	for _, o := range difference.Added {
		s.Added = append(s.Added, live.KeyOf(o.Unstructured).String())
	}
	for _, o := range difference.Changed {
		s.Changed = append(s.Changed, live.KeyOf(o.Unstructured).String())
	}
	for _, o := range difference.Removed {
		if key := live.KeyOf(o.Unstructured); rollout.NeverPruned(key.GroupKind) {
			s.Kept = append(s.Kept, key.String())
		} else {
			s.Removed = append(s.Removed, key.String())
		}
	}
	for _, permission := range difference.Gained {
		s.PermissionsGained = append(s.PermissionsGained, permission.String())
	}
}

func (w *walk) checkCRDs(ctx context.Context, difference bundle.Difference) (changes []CRDChange, err error) {
	for _, o := range slices.Concat(difference.Added, difference.Changed) {
		if live.KeyOf(o.Unstructured).GroupKind != live.CRD {
			continue
		}
		verdict, checkErr := w.preparer.Engine.CheckCRD(ctx, o)
		change := CRDChange{Name: o.GetName(), Safe: len(verdict.Findings) == 0, Migrates: verdict.NeedsMigration}
		for _, finding := range verdict.Findings {
			change.Findings = append(change.Findings, finding.String())
		}
		if checkErr != nil {
			change.Safe, change.Unchecked = false, true
		}
		changes, err = append(changes, change), cmp.Or(err, checkErr)
	}
	return changes, err
}
