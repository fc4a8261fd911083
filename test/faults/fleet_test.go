package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

// A fleet is Operators of one story and one Catalog, that differ only in their packages' names.
type fleet struct {
	*story
	catalog   *v1alpha1.Catalog
	published []publish.Bundle
	members   []*member
	cache     client.Reader
}

type member struct {
	pkg string
	op  *v1alpha1.Operator
	// stage is the last that was asked for, or -1.
	stage int
	// fault says what was done to this member alone, for when it fails.
	fault string
}

func (f *fleet) blame(m *member, err error) error {
	return fmt.Errorf("%s in its %s: %w", strings.TrimSpace(m.pkg+" "+m.fault), f.stages[m.stage].name, err)
}

// begun returns the members that have been asked for a stage.
func (f *fleet) begun() []*member {
	return slices.DeleteFunc(slices.Clone(f.members), func(m *member) bool { return m.stage < 0 })
}

// serial keeps names apart: what a story leaves behind stays in the cluster.
var serial int

// newFleet returns a fleet that has not begun its story, and can be compared with an undisturbed run.
func newFleet(t *testing.T, s *story, size int) *fleet {
	t.Helper()
	s.record(t)
	return launch(t, s, size)
}

func launch(t *testing.T, s *story, size int) *fleet {
	t.Helper()
	serial++
	f, name := &fleet{story: s}, fmt.Sprintf("fleet-%04d", serial)
	var bundles []fixture.Bundle
	for range size {
		serial++
		pkg := fmt.Sprintf("pkg-%04d", serial)
		op := harness.NewOperator(pkg, "1.0.0", name)
		op.Spec.Upgrade.OnFailure = v1alpha1.FailureRollback
		t.Cleanup(func() { _ = env.Client.Delete(context.Background(), op) })
		f.members = append(f.members, &member{pkg: pkg, op: op, stage: -1})
		bundles = append(bundles, s.bundles(pkg)...)
	}
	result := env.Publish(t, name, bundles...)
	f.published, f.catalog = result.Bundles, unpolledCatalog(name, result.Catalog)
	env.Create(t, f.catalog)
	env.AwaitReason(t, f.catalog, v1alpha1.ConditionReady, v1alpha1.ReasonLoaded)

	informers, err := cache.New(env.Config, cache.Options{Scheme: env.Client.Scheme(), Mapper: env.Client.RESTMapper()})
	require.NoError(t, err)
	go func() { _ = informers.Start(t.Context()) }()
	require.True(t, informers.WaitForCacheSync(t.Context()))
	f.cache = informers
	return f
}

// unpolledCatalog has the default interval, so that no poll stands in for a retry.
func unpolledCatalog(name, ref string) *v1alpha1.Catalog {
	c := harness.NewCatalog(name, ref)
	c.Spec.PollInterval = nil
	return c
}

// advance asks for the next stage of each of the members.
func (f *fleet) advance(t *testing.T, members ...*member) {
	t.Helper()
	var group errgroup.Group
	for _, m := range members {
		m.stage++
		group.Go(func() error { return f.stages[m.stage].ask(t.Context(), m.op) })
	}
	require.NoError(t, group.Wait())
}

// stagger has so many members wait before each later stage, and the rest before the first.
func (f *fleet) stagger(t *testing.T, each int) {
	t.Helper()
	for ahead := len(f.stages) - 1; ahead > 0; ahead-- {
		f.advance(t, f.members[:ahead*each]...)
		f.await(t, f.arrived)
	}
}

// await waits until check passes for every member that has begun. However many
// they are, it gives up only when none has shown anything new for a long time.
func (f *fleet) await(t *testing.T, check func(context.Context, *member) error) {
	t.Helper()
	pending, seen := f.begun(), map[string]bool{}
	for len(pending) > 0 {
		harness.Eventually(t, func(ctx context.Context) error {
			var news bool
			var errs []error
			pending = slices.DeleteFunc(pending, func(m *member) bool {
				err := check(ctx, m)
				state := f.blame(m, err)
				news = news || !seen[state.Error()]
				if seen[state.Error()] = true; err != nil {
					errs = append(errs, state)
				}
				return err == nil
			})
			if news {
				return nil
			}
			return errors.Join(errs...)
		})
	}
}

// arrived passes once the controllers have no more to write for m's stage.
func (f *fleet) arrived(ctx context.Context, m *member) error {
	key, row := client.ObjectKey{Name: m.pkg}, f.stages[m.stage].row
	op, child := &v1alpha1.Operator{}, &v1alpha1.BundleDeployment{}
	opErr, childErr := f.cache.Get(ctx, key, op), f.cache.Get(ctx, key, child)
	switch inventory := child.Status.Inventory; {
	case row == "" && opErr != nil && childErr != nil:
		return errors.Join(client.IgnoreNotFound(opErr), client.IgnoreNotFound(childErr))
	case opErr != nil:
		return opErr
	case harness.Row(op) != row,
		f.stages[m.stage].fails && harness.Condition(op.Status.Conditions, v1alpha1.ConditionStalled).Reason != v1alpha1.ReasonRolledBack,
		!meta.IsStatusConditionTrue(op.Status.Conditions, v1alpha1.ConditionHealthy):
		return errors.New(harness.Describe(op))
	case inventory == nil || inventory.Target != nil || len(inventory.Stored) != 1 || child.Status.Installed.Version != op.Status.InstalledVersion:
		return errors.New("its BundleDeployment has not tidied up")
	}
	m.op.ResourceVersion = op.ResourceVersion
	return nil
}

// awaitObjects waits until check passes for the objects of every member that has begun.
func (f *fleet) awaitObjects(t *testing.T, check func(*member, map[string]string) error) {
	t.Helper()
	harness.Eventually(t, func(ctx context.Context) error {
		objects, err := f.snapshot(ctx)
		if err != nil {
			return err
		}
		for _, m := range f.begun() {
			if wrong := check(m, objects[m.pkg]); wrong != nil {
				err = errors.Join(err, f.blame(m, wrong))
			}
		}
		return err
	})
}

// converge waits until every member that has begun is as the undisturbed one was
// after the same stage, and checks what each has reported on the way.
func (f *fleet) converge(t *testing.T) {
	t.Helper()
	f.await(t, f.arrived)
	f.awaitObjects(t, func(m *member, objects map[string]string) error {
		return compare(f.undisturbed[m.stage].objects, objects)
	})
	for _, m := range f.begun() {
		stage := f.stages[m.stage]
		if stage.row == "" {
			continue
		}
		require.Equal(t, stage.installed, env.InstalledVersions(t, m.op), "%s %s", m.pkg, m.fault)
		for _, state := range env.History(t, m.op) {
			require.True(t, stage.fails || !meta.IsStatusConditionTrue(state.Status.Conditions, v1alpha1.ConditionStalled),
				"%s %s was Stalled by a fault that passes: %s", m.pkg, m.fault, harness.Describe(state))
		}
	}
	require.NoError(t, env.Contract.Breaches())
}
