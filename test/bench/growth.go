package main

import (
	"bytes"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// How far two readings of an unchanged controller may differ.
const (
	heapNoise      = mib
	residentNoise  = 4 * mib
	goroutineNoise = 2
)

// footprint is all that is read of an idle controller.
type footprint struct {
	usage
	holdings
	watches count
}

func (c *cluster) footprint(ctx context.Context) (f footprint, err error) {
	if err := awaitIdle(ctx); err != nil {
		return f, err
	}
	if f.usage, err = c.controller.usage(); err != nil {
		return f, err
	}
	if f.holdings, err = c.controller.holdings(ctx); err != nil {
		return f, err
	}
	f.watches, err = c.audit.openWatches()
	return f, err
}

// unrelated has the objects arrive while the controller watches, and then has a new one list them.
func (b *bench) unrelated(ctx context.Context) error {
	subjects := small("own", 10)
	return b.onWarmCluster(ctx, subjects, func(c *cluster) error {
		restarted := func() (footprint, error) {
			if _, err := c.restart(ctx, 1, len(subjects)+1); err != nil {
				return footprint{}, err
			}
			return c.footprint(ctx)
		}
		if _, _, err := c.install(ctx, subjects...); err != nil {
			return err
		}
		before, err := restarted()
		if err != nil {
			return err
		}
		namespaces := max(b.clutter/10, 1)
		if err := c.litter(ctx, b.clutter, namespaces); err != nil {
			return err
		}
		watched, err := c.footprint(ctx)
		if err != nil {
			return err
		}
		listed, err := restarted()
		if err != nil {
			return err
		}
		name := fmt.Sprintf("%d unrelated Secrets and ConfigMaps, %d namespaces: live heap", b.clutter, namespaces)
		steady(&b.table, name, watched.heap, before.heap, heapNoise)
		steady(&b.table, "  live heap after a restart", listed.heap, before.heap, heapNoise)
		steady(&b.table, "  peak memory of a restart", listed.peak, before.peak, residentNoise)
		return nil
	})
}

// litter creates n Secrets and n ConfigMaps of 1 KiB. A fifth go to the controller's own namespace.
func (c *cluster) litter(ctx context.Context, n, namespaces int) error {
	names := make([]string, namespaces)
	for i := range names {
		names[i] = fmt.Sprintf("tenant-%d", i)
	}
	if err := c.createNamespaces(ctx, names...); err != nil {
		return err
	}
	places := make([]metav1.ObjectMeta, n)
	for i := range places {
		places[i] = metav1.ObjectMeta{Name: fmt.Sprintf("unrelated-%d", i), Namespace: names[i%namespaces]}
		if i < n/5 {
			places[i].Namespace = homeNamespace
		}
	}
	content := bytes.Repeat([]byte("x"), int(kib))
	return each(places, func(place metav1.ObjectMeta) error {
		if err := c.admin.Create(ctx, &corev1.Secret{ObjectMeta: place, Data: map[string][]byte{"content": content}}); err != nil {
			return err
		}
		return c.admin.Create(ctx, &corev1.ConfigMap{ObjectMeta: place, BinaryData: map[string][]byte{"content": content}})
	})
}

// cycles gives each cycle a package of its own, so that whatever is kept by name shows.
// A tenth as many come first, to grow the queues and pools that stay grown.
func (b *bench) cycles(ctx context.Context) error {
	first := max(b.turnover/10, 1)
	subjects := small("cycle", first+b.turnover)
	return b.onWarmCluster(ctx, subjects, func(c *cluster) error {
		var readings [3]footprint
		half := first + b.turnover/2
		for i, batch := range [][]subject{subjects[:first], subjects[first:half], subjects[half:]} {
			err := each(batch, func(s subject) error { return c.cycle(ctx, s) })
			if err == nil {
				readings[i], err = c.footprint(ctx)
			}
			if err != nil {
				return err
			}
		}
		before, middle, after := readings[0], readings[1], readings[2]
		note("halfway: %s goroutines, %s watches, live heap %s", middle.goroutines, middle.watches, middle.heap)
		steady(&b.table, fmt.Sprintf("%d cycles of install and uninstall: goroutines", b.turnover), after.goroutines, before.goroutines, goroutineNoise)
		steady(&b.table, "  watches", after.watches, before.watches, 0)
		steady(&b.table, "  live heap", after.heap, before.heap, heapNoise)
		return nil
	})
}

// cycle purges, since a CRD that is left is rightly remembered.
func (c *cluster) cycle(ctx context.Context, s subject) error {
	op := s.operator()
	op.Spec.Uninstall = v1alpha1.UninstallPurge
	if err := c.admin.Create(ctx, op); err != nil {
		return err
	}
	if _, err := c.seen.await(ctx, installed(s.name, s.version)); err != nil {
		return err
	}
	if err := c.admin.Delete(ctx, op); err != nil {
		return err
	}
	_, err := c.seen.await(ctx, gone(s.name))
	return err
}
