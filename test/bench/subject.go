package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/cli/publish"
	"github.com/waybill-dev/waybill/test/fixture"
)

// subject is a bundle to install. Its package, its Operator and its namespace share its name.
type subject struct {
	name, version string
	files         fs.FS
}

// warmUp is installed before anything is measured. It opens connections, starts
// the controller's watches, and has the API server build what it builds on first use.
var warmUp = small("warm-up", 1)[0]

// small returns bundles that each have a CRD, a ServiceAccount, RBAC and a Deployment.
func small(prefix string, n int) []subject {
	subjects := make([]subject, n)
	for i := range subjects {
		b := fixture.Bundle{Package: fmt.Sprintf("%s-%d", prefix, i), Version: "1.0.0"}
		subjects[i] = subject{b.Package, b.Version, b.Files()}
	}
	return subjects
}

// successors returns the next version of small bundles, which has another image.
func successors(subjects []subject) []subject {
	next := make([]subject, len(subjects))
	for i, s := range subjects {
		b := fixture.Bundle{Package: s.name, Version: "1.1.0", Replaces: s.version}
		next[i] = subject{b.Package, b.Version, b.Files()}
	}
	return next
}

func (s subject) operator() *v1alpha1.Operator {
	op := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: s.name}}
	op.Spec.PackageName, op.Spec.Install.Namespace = s.name, s.name
	return op
}

func allInstalled(subjects []subject) []state {
	states := make([]state, len(subjects))
	for i, s := range subjects {
		states[i] = installed(s.name, s.version)
	}
	return states
}

// publish pushes the subjects and the warm-up bundle, and a catalog of them in place of the last one.
func (b *bench) publish(ctx context.Context, subjects []subject) (ref string, err error) {
	dir := filepath.Join(b.dir, "bundles")
	defer os.RemoveAll(dir)
	for _, s := range append([]subject{warmUp}, subjects...) {
		if err := os.CopyFS(filepath.Join(dir, s.name, s.version), s.files); err != nil {
			return "", fmt.Errorf("copying %s %s: %w", s.name, s.version, err)
		}
	}
	result, err := publish.Add(ctx, publish.Options{Dirs: []string{dir}, Registry: b.registry.Host + "/bench", Prune: true})
	if err != nil {
		return "", err
	}
	return result.Catalog, nil
}

// follow creates a Catalog that polls every second, and returns how long it takes to be Ready.
func (c *cluster) follow(ctx context.Context, name, ref string) (*v1alpha1.Catalog, span, error) {
	catalog := &v1alpha1.Catalog{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.CatalogSpec{
		Source:       v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: ref}},
		PollInterval: &metav1.Duration{Duration: time.Second},
	}}
	began := time.Now()
	if err := c.admin.Create(ctx, catalog); err != nil {
		return nil, 0, err
	}
	ended, err := c.seen.await(ctx, ready(name))
	return catalog, between(began, ended), err
}

// onWarmCluster runs measure on a new cluster where the subjects' namespaces exist, and
// a controller has loaded a catalog of the subjects and has installed the warm-up bundle.
func (b *bench) onWarmCluster(ctx context.Context, subjects []subject, measure func(*cluster) error) error {
	ref, err := b.publish(ctx, subjects)
	if err != nil {
		return err
	}
	return b.onCluster(ctx, func(c *cluster) error {
		if _, err := c.restart(ctx, 0, 0); err != nil {
			return err
		}
		if err := c.makeRoom(ctx, append([]subject{warmUp}, subjects...)); err != nil {
			return err
		}
		if _, _, err := c.follow(ctx, "bench", ref); err != nil {
			return err
		}
		if _, _, err := c.install(ctx, warmUp); err != nil {
			return err
		}
		return measure(c)
	})
}

// loneFloor measures the floor of each batch in turn, on a new cluster that is warmed up
// likewise. A floor that shared a cluster would leave it hundreds of CRDs, or find them there.
func (b *bench) loneFloor(ctx context.Context, batches ...[]subject) (floors []span, err error) {
	err = b.onCluster(ctx, func(c *cluster) error {
		if err := c.makeRoom(ctx, append([]subject{warmUp}, batches[0]...)); err != nil {
			return err
		}
		for _, batch := range append([][]subject{{warmUp}}, batches...) {
			took, err := c.floor(ctx, batch...)
			if err != nil {
				return err
			}
			floors = append(floors, took)
		}
		floors = floors[1:]
		return nil
	})
	return floors, err
}

// makeRoom creates the subjects' namespaces. They are not among the rendered
// objects, and the API server may hold a write to one that is brand new for 50 ms.
func (c *cluster) makeRoom(ctx context.Context, subjects []subject) error {
	return each(subjects, func(s subject) error { return c.createNamespaces(ctx, s.name) })
}

// install creates the subjects' Operators all at once, and returns when the last is Ready.
func (c *cluster) install(ctx context.Context, subjects ...subject) (began time.Time, took span, err error) {
	if err := awaitIdle(ctx); err != nil {
		return began, 0, err
	}
	began = time.Now()
	if err := each(subjects, func(s subject) error { return c.admin.Create(ctx, s.operator()) }); err != nil {
		return began, 0, err
	}
	ended, err := c.seen.await(ctx, allInstalled(subjects)...)
	return began, between(began, ended), err
}

// upgrade adds next to the catalog of have, and returns when all of next are Ready.
func (b *bench) upgrade(ctx context.Context, c *cluster, have, next []subject) (began time.Time, took span, err error) {
	if err := awaitIdle(ctx); err != nil {
		return began, 0, err
	}
	ref, err := b.publish(ctx, slices.Concat(have, next))
	if err != nil {
		return began, 0, err
	}
	return b.registry.sinceNoticed(ctx, ref, c.seen, allInstalled(next)...)
}

// requestsSince includes what the controller goes on to send after Ready.
func (c *cluster) requestsSince(ctx context.Context, began time.Time) ([]request, error) {
	if err := awaitIdle(ctx); err != nil {
		return nil, err
	}
	return c.audit.since(began)
}
