package main

import (
	"context"
	"fmt"
	"time"
)

// burst is what it took to install many Operators at once.
type burst struct {
	took span
	peak size
	// These are for each Operator, beyond what the controller had used before.
	cpu            span
	resident, heap size
}

func (c *cluster) burst(ctx context.Context, subjects []subject) (*burst, error) {
	heldBefore, err := c.controller.holdings(ctx)
	if err != nil {
		return nil, err
	}
	before, err := c.controller.usage()
	if err != nil {
		return nil, err
	}
	began, took, err := c.install(ctx, subjects...)
	if err != nil {
		return nil, err
	}
	requests, err := c.requestsSince(ctx, began)
	if err != nil {
		return nil, err
	}
	after, err := c.controller.usage()
	if err != nil {
		return nil, err
	}
	held, err := c.controller.holdings(ctx)
	n := len(subjects)
	note("%d installs: %s, %d requests, %s of the controller's CPU", n, took, len(requests), after.cpu-before.cpu)
	note("resident memory from %s to a peak of %s (%s is the binary), live heap from %s to %s",
		before.resident, after.peak, after.mapped, heldBefore.heap, held.heap)
	return &burst{
		took: took, peak: after.peak, cpu: (after.cpu - before.cpu) / span(n),
		resident: (after.peak - before.resident) / size(n), heap: (held.heap - heldBefore.heap) / size(n),
	}, err
}

// many follows one cluster through installs, upgrades, rest and a restart.
func (b *bench) many(ctx context.Context) error {
	subjects := small("many", b.operators)
	next := successors(subjects)
	floors, err := b.loneFloor(ctx, subjects, next)
	if err != nil {
		return err
	}
	return b.onWarmCluster(ctx, subjects, func(c *cluster) error {
		installs, err := c.burst(ctx, subjects)
		if err != nil {
			return err
		}
		b.baseline = installs
		compare(&b.table, fmt.Sprintf("%d small installs at once", b.operators), installs.took, floors[0], "floor", 3)

		_, took, err := b.upgrade(ctx, c, subjects, next)
		if err != nil {
			return err
		}
		compare(&b.table, fmt.Sprintf("%d upgrades from one catalog change", b.operators), took, installs.took, "installs", 1)
		b.table.add(beside("  beside their own floor", took, floors[1], "floor"))

		if err := b.atRest(ctx, c); err != nil {
			return err
		}
		used, err := c.controller.usage()
		if err != nil {
			return err
		}
		bound(&b.table, fmt.Sprintf("Peak memory with %d installed", b.operators), installs.peak, 100*mib)
		bound(&b.table, "  and upgraded", used.peak, 100*mib)
		return b.restarted(ctx, c)
	})
}

func (b *bench) atRest(ctx context.Context, c *cluster) error {
	if err := awaitIdle(ctx); err != nil {
		return err
	}
	began, downloads := time.Now(), b.registry.downloaded()
	if err := pause(ctx, b.rest); err != nil {
		return err
	}
	requests, err := c.audit.since(began)
	if err != nil {
		return err
	}
	if len(requests) > 0 {
		printRequests("At rest", began, requests)
	}
	bound(&b.table, fmt.Sprintf("At rest for %s: requests but the lease", b.rest), count(len(requests)), 0)
	bound(&b.table, "  registry requests but catalog polls", b.registry.downloaded()-downloads, 0)
	return nil
}

func (b *bench) restarted(ctx context.Context, c *cluster) error {
	took, err := c.restart(ctx, 1, b.operators+1)
	if err != nil {
		return err
	}
	requests, err := c.requestsSince(ctx, c.controller.began)
	if err != nil {
		return err
	}
	if b.listRequests || writes(requests) > 0 {
		printRequests("A restart", c.controller.began, requests)
	}
	bound(&b.table, fmt.Sprintf("A restart with %d installed", b.operators), took, span(5*time.Second))
	bound(&b.table, fmt.Sprintf("  writes among its %d requests", len(requests)), writes(requests), 0)
	return nil
}

// scale compares what each Operator costs the controller in a large burst and in the many case's.
func (b *bench) scale(ctx context.Context) (err error) {
	if b.baseline == nil {
		if b.baseline, err = b.loneBurst(ctx, b.operators); err != nil {
			return err
		}
	}
	large, err := b.loneBurst(ctx, b.atScale)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("with %d", b.operators)
	compare(&b.table, fmt.Sprintf("%d Operators: CPU for each", b.atScale), large.cpu, b.baseline.cpu, what, 1)
	compare(&b.table, "  peak memory for each", large.resident, b.baseline.resident, what, 1)
	compare(&b.table, "  live heap for each", large.heap, b.baseline.heap, what, 1)
	return nil
}

func (b *bench) loneBurst(ctx context.Context, n int) (result *burst, err error) {
	subjects := small("many", n)
	err = b.onWarmCluster(ctx, subjects, func(c *cluster) (err error) {
		result, err = c.burst(ctx, subjects)
		return err
	})
	return result, err
}
