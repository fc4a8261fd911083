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
	"github.com/waybill-dev/waybill/internal/source/shelf"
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
	// deployment is the one in the cluster, or nil.
	deployment *v1alpha1.BundleDeployment
	// release and rendered are what the last step left. Before a first install there are none.
	release  *v1alpha1.Release
	rendered *bundle.Rendered
	// moved is set once the cluster would no longer be as it is now.
	moved bool
	// lost is set if what the last step would leave is not known, so that no other can follow.
	lost bool
}

// target is the release whose rollout has begun and not succeeded, or nil.
func (w *walk) target() *v1alpha1.Release {
	if w.deployment == nil || w.deployment.Status.Inventory == nil {
		return nil
	}
	return w.deployment.Status.Inventory.Target
}

// origin is the release that the rollout of wanted starts from, or nil: the one
// whose objects are applied, unless that is wanted itself.
func (w *walk) origin(wanted *v1alpha1.BundleDeployment) *v1alpha1.Release {
	if target := w.target(); target != nil && target.Hash != release.SpecHash(&wanted.Spec) {
		return target
	}
	if w.deployment == nil {
		return nil
	}
	return w.deployment.Status.Installed
}

// renderApplied renders a release that the cluster has admitted. Its failure is no verdict on the next.
func (w *walk) renderApplied(ctx context.Context, release *v1alpha1.Release) (*bundle.Rendered, error) {
	b, err := w.installed(ctx, w.deployment.Name, release)
	var m *rollout.Manifest
	if err == nil {
		m, err = w.engine.Render(ctx, w.deployment.Name, release, b)
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s, which is applied: %s", release.Version, err.Error())
	}
	return m.Rendered, nil
}

// admit renders the next release, and refuses what the controller would.
func (w *walk) admit(ctx context.Context, owner string, release *v1alpha1.Release, b *bundle.Bundle) (*rollout.Manifest, error) {
	if w.moved || w.deployment == nil {
		return w.engine.Admit(ctx, owner, release, b, func() (*bundle.Rendered, error) { return w.rendered, nil })
	}
	installed, target := w.deployment.Status.Installed, w.target()
	if installed != nil && installed.Hash == release.Hash || target != nil && target.Hash == release.Hash {
		return w.engine.Render(ctx, owner, release, b)
	}
	return w.engine.Admit(ctx, owner, release, b, func() (*bundle.Rendered, error) {
		previous := rollout.Predecessor(release, installed, target)
		if previous == nil {
			return nil, nil
		}
		return w.renderApplied(ctx, previous)
	})
}

// installed reads the stored bundle or, for a user who may not read Secrets, fetches it.
func (w *walk) installed(ctx context.Context, owner string, release *v1alpha1.Release) (*bundle.Bundle, error) {
	if archive, err := w.store.Get(ctx, owner, release.Digest); err == nil {
		return load(archive.Files())
	}
	return w.fetch(ctx, release.Spec.Source, release.Digest)
}

func (w *walk) fetch(ctx context.Context, source v1alpha1.BundleSource, digest string) (*bundle.Bundle, error) {
	if source.Catalog == nil {
		content, err := w.indexes.Fetcher.Bundle(ctx, source.Source, digest)
		if err != nil {
			return nil, fromHere(err)
		}
		defer content.Close()
		return load(content.FS, nil)
	}
	return load(w.inline(ctx, source.Catalog))
}

// inline returns the files of a bundle that its catalog carries.
func (p *Previewer) inline(ctx context.Context, source *v1alpha1.CatalogSource) (fs.FS, error) {
	i := slices.IndexFunc(p.world.Catalogs, func(c plan.Catalog) bool { return c.Name == source.Name && c.Index != nil })
	if i < 0 {
		return nil, fmt.Errorf("catalog %s, which holds the bundle, cannot be read", source.Name)
	}
	content, err := p.indexes.Open(ctx, p.world.Catalogs[i].Catalog)
	if err != nil {
		return nil, fromHere(err)
	}
	defer content.Close()
	return shelf.Inline(ctx, p.world.Catalogs[i].Index, content.FS, source)
}

// fromHere takes the verdict off a failed fetch that the controller, with its own
// network, mirrors and credentials, may not meet.
func fromHere(err error) error {
	if f := fault.As(err); f != nil && !f.Retry {
		return err
	}
	return fmt.Errorf("fetching from this machine: %s", err.Error())
}

func load(files fs.FS, err error) (*bundle.Bundle, error) {
	if err != nil {
		return nil, err
	}
	b, err := bundle.LoadLenient(files)
	if err != nil {
		return nil, fault.Permanent(v1alpha1.ReasonInvalidBundle, "the bundle cannot be installed: %v", err)
	}
	return b, nil
}

// stay adds a step if staying on the installed bundle takes a rollout: for other
// settings, or to come back from an upgrade that has not succeeded.
func (w *walk) stay(ctx context.Context, preview *Preview, wanted *v1alpha1.BundleDeployment) error {
	if wanted == nil {
		return nil
	}
	if from := w.origin(wanted); from != nil && w.target() == nil && from.Hash == release.SpecHash(&wanted.Spec) {
		return nil
	}
	return w.step(ctx, preview, wanted)
}

// step adds the rollout of wanted, with what would stall it and what could not be checked. The only error is ctx's.
func (w *walk) step(ctx context.Context, preview *Preview, wanted *v1alpha1.BundleDeployment) error {
	step := Step{Package: wanted.Spec.Bundle.Package, To: wanted.Spec.Bundle.Version}
	if !w.moved {
		w.release, step.Refusal = w.origin(wanted), w.stalledOn(wanted)
	}
	if err := w.describe(ctx, &step, wanted); refuses(err) {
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
	if w.deployment == nil {
		return ""
	}
	spec, status := &w.deployment.Spec, &w.deployment.Status
	stalled := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionStalled)
	if stalled == nil || status.ObservedGeneration != w.deployment.Generation || release.SpecHash(spec) != release.SpecHash(&wanted.Spec) {
		return ""
	}
	// Another policy, deadline or credential may mend all but a workload.
	if stalled.Reason != v1alpha1.ReasonWorkloadFailed && !equality.Semantic.DeepEqual(spec, &wanted.Spec) {
		return ""
	}
	return fmt.Sprintf("it has stalled already (%s): %s", stalled.Reason, stalled.Message)
}

func (w *walk) describe(ctx context.Context, step *Step, wanted *v1alpha1.BundleDeployment) (err error) {
	var occupied string
	var b *bundle.Bundle
	w.lost = true
	if w.release != nil {
		step.From, occupied = w.release.Version, w.release.Namespace
	}
	if w.release != nil && !w.moved {
		if w.rendered, err = w.renderApplied(ctx, w.release); err != nil {
			return err
		}
	}
	if w.release != nil && release.SameBundle(&wanted.Spec, w.release) {
		b, err = w.installed(ctx, wanted.Name, w.release)
	} else {
		b, err = w.fetch(ctx, wanted.Spec.Source, release.InheritedDigest(wanted))
	}
	if err != nil {
		return err
	}
	m, err := w.admit(ctx, wanted.Name, release.New(wanted, b, "", occupied), b)
	if err != nil {
		return err
	}
	var before []bundle.Object
	if w.rendered != nil {
		before = w.rendered.Objects
	}
	difference, first := bundle.Diff(before, m.Rendered.Objects), !w.moved
	w.release, w.rendered, w.moved, w.lost = m.Release, m.Rendered, true, false
	step.fill(difference)
	step.Namespace, step.Warnings = m.Release.Namespace, m.Rendered.Warnings
	if step.CRDs, err = w.judge(ctx, difference); err != nil && !refuses(err) {
		step.Unchecked, err = err.Error(), nil // The other checks may still find a refusal.
	}
	if err != nil || !first {
		return err // The checks of a later hop depend on what the earlier ones leave.
	}
	defer w.engine.Unreserve(wanted.Name)
	return w.engine.Check(ctx, m, &v1alpha1.Inventory{}, &wanted.Spec)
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

func (w *walk) judge(ctx context.Context, difference bundle.Difference) (changes []CRDChange, err error) {
	for _, o := range slices.Concat(difference.Added, difference.Changed) {
		if live.KeyOf(o.Unstructured).GroupKind != live.CRD {
			continue
		}
		verdict, checkErr := w.engine.CheckCRD(ctx, o)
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
