// Package preview shows what the controller would do for an Operator, by
// running the controller's own decision, rendering and checks with no write.
package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/cluster"
	"github.com/waybill-dev/waybill/internal/observe"
	"github.com/waybill-dev/waybill/internal/plan"
	"github.com/waybill-dev/waybill/internal/prepare"
	"github.com/waybill-dev/waybill/internal/rollout"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/source"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/internal/source/store"
)

// ErrUnchecked says that the user's access, and not the controller, stood in the way.
var ErrUnchecked = errors.New("the plan could not be checked from here")

// Preview is what would happen for one Operator.
type Preview struct {
	Operator  string `json:"operator"`
	Package   string `json:"package"`
	Installed string `json:"installed,omitempty"`
	Resolved  string `json:"resolved,omitempty"`
	Catalog   string `json:"catalog,omitempty"`
	// Path is the versions to go through, the target last.
	Path []string `json:"path"`
	// Failure is why there is no plan.
	Failure string `json:"failure,omitempty"`
	// Unchecked is why no plan can be made from here, though the controller may have one.
	Unchecked string `json:"unchecked,omitempty"`
	// Stalled is what keeps the next hop from starting until someone mends it.
	Stalled string `json:"stalled,omitempty"`
	// Approves is the approvedVersion that the preview assumes, and ends at.
	Approves string `json:"approves,omitempty"`
	// ApprovesDigest is the approvedDigest that it assumes: that of the last hop.
	ApprovesDigest string `json:"approvesDigest,omitempty"`
	// Held is what the next hop waits for.
	Held       string `json:"held,omitempty"`
	Deprecated string `json:"deprecated,omitempty"`
	// Notes say which better bundles were passed over or left out, and why.
	Notes []string `json:"notes,omitempty"`

	Dependencies []Dependency `json:"dependencies"`
	// Steps are the rollouts, in order: of the dependencies to be created, and of each hop.
	Steps []Step `json:"steps"`
}

// Dependency is an Operator that the previewed one needs.
type Dependency struct {
	v1alpha1.Dependency `json:",inline"`
	// Missing is set if it does not exist yet.
	Missing bool `json:"missing"`
}

// Blocked reports whether the Operator would stall.
func (p *Preview) Blocked() bool {
	return p.Failure != "" || p.Stalled != "" || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Refusal != "" })
}

// Incomplete reports whether something could not be checked with the user's access.
func (p *Preview) Incomplete() bool {
	return p.Unchecked != "" || slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Unchecked != "" })
}

// Previewer holds one reading of a cluster.
type Previewer struct {
	world    plan.World
	preparer *prepare.Preparer
	// operators and bundleDeployments are those of the world. proposed names the operators that the cluster lacks.
	operators         []*v1alpha1.Operator
	bundleDeployments []*v1alpha1.BundleDeployment
	proposed          map[string]bool
	// digests holds, by location, those that have been looked up.
	digests map[string]string
	// unread says why each catalog that the controller has cannot be read from here.
	unread []string
	// defaultsErr is why the cluster's defaults cannot be read from here.
	defaultsErr error
	warn        func(string)
}

// New reads the cluster and its catalogs. sources are those of the controller.
// It tells warn of each catalog that is not as the controller has it. What it
// watches ends with ctx.
func New(ctx context.Context, config *rest.Config, c *cluster.Client, sources fetch.Options, warn func(string)) (*Previewer, error) {
	operators, err := c.Operators(ctx)
	if err != nil {
		return nil, err
	}
	bundleDeployments, err := c.BundleDeployments(ctx)
	if err != nil {
		return nil, err
	}
	catalogs, err := c.Catalogs(ctx)
	if err != nil {
		return nil, err
	}
	view, err := live.New(ctx, config, live.Events{})
	if err != nil {
		return nil, err
	}
	p := &Previewer{operators: operators, bundleDeployments: bundleDeployments, proposed: map[string]bool{}, digests: map[string]string{}, warn: warn}
	p.world = observe.World(ctx, view, plan.NewIndex(operators, bundleDeployments), time.Now())
	if _, err := view.Kind(ctx, live.Namespace.WithVersion("v1")); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnchecked, err)
	}
	p.readDefaults(ctx, c, sources.Namespace)
	p.world.Mirror = sources.Mirrors.Rewrite
	p.world.Digest = func(source v1alpha1.BundleSource) (string, error) { return p.digestOf(ctx, source) }
	engine, err := rollout.New(rollout.Options{Config: config, Live: view, Clock: clock.RealClock{}, Image: sources.Mirrors.Rewrite})
	if err != nil {
		return nil, err
	}
	sources.Reader = c
	loader, err := source.ForCommand(sources)
	if err != nil {
		return nil, err
	}
	loader.Inline = p.inline
	p.preparer = &prepare.Preparer{Loader: loader, Store: store.New(c, sources.Namespace), Engine: engine}
	for i, read := range loader.Catalogs(ctx, catalogs...) {
		// Nothing resolves while a selected catalog is loading, so no plan rests on a part of what the controller has.
		unread := read.Err != nil && catalogs[i].Status.Digest != ""
		if unread {
			p.unread = append(p.unread, read.Err.Error())
		}
		// Only an image can be read as the controller has it. Any other source was read as it is now.
		stale := read.Err == nil && read.Warning == "" && catalogs[i].Spec.Source.Image != nil
		p.world.Catalogs = append(p.world.Catalogs, plan.Catalog{Catalog: catalogs[i], Index: read.Index, Loading: unread, Stale: stale})
		if read.Err != nil {
			warn(read.Err.Error())
		} else if read.Warning != "" {
			warn(read.Warning)
		}
	}
	return p, nil
}

// poll reads the named catalogs as their sources are now. One that does not answer stays as it was.
func (p *Previewer) poll(ctx context.Context, names []string) {
	for i := range p.world.Catalogs {
		c := &p.world.Catalogs[i]
		if !slices.Contains(names, c.Name) {
			continue
		}
		c.Stale = false
		if read := p.preparer.Loader.LatestCatalog(ctx, c.Catalog); read.Err == nil && read.Warning != "" {
			p.warn(read.Warning)
			c.Index, c.Status.Digest = read.Index, read.Digest
		}
	}
}

// Assume has later previews take op as applied.
func (p *Previewer) Assume(op *v1alpha1.Operator) {
	if p.world.Index.Operator(op.Name) == nil {
		p.proposed[op.Name] = true
	}
	p.operators = slices.DeleteFunc(p.operators, func(other *v1alpha1.Operator) bool { return other.Name == op.Name })
	p.operators = append(p.operators, op)
	if bd := p.world.Index.BundleDeployments.Get(op.Name); bd != nil && p.world.Index.CanAdopt(op, bd) {
		bd.OwnerReferences = append(bd.OwnerReferences, plan.OwnerReference(op))
	}
	p.world.Index = plan.NewIndex(p.operators, p.bundleDeployments)
}
