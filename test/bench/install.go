package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
)

// smallInstall takes turns between the floor and an install, each with a bundle that is new to the cluster.
func (b *bench) smallInstall(ctx context.Context) error {
	subjects, twins := small("small", b.samples), small("floor", b.samples+1)
	return b.onWarmCluster(ctx, subjects, func(c *cluster) error {
		if err := c.makeRoom(ctx, twins); err != nil {
			return err
		}
		if _, err := c.floor(ctx, twins[b.samples]); err != nil {
			return err
		}
		var floors, times []span
		var counts []count
		for i, s := range subjects {
			floor, err := c.floor(ctx, twins[i])
			if err != nil {
				return err
			}
			began, took, err := c.install(ctx, s)
			if err != nil {
				return err
			}
			requests, err := c.requestsSince(ctx, began)
			if err != nil {
				return err
			}
			if b.listRequests && i == len(subjects)-1 {
				printRequests("An install, Ready after "+took.String(), began, requests)
			}
			floors, times, counts = append(floors, floor), append(times, took), append(counts, count(len(requests)))
		}
		note("installs %v, floors %v, requests %v", times, floors, counts)
		compare(&b.table, "One small install", median(times), median(floors), "floor", 5)
		bound(&b.table, "  its requests, in the worst sample", slices.Max(counts), 25)
		if !b.listRequests {
			return nil
		}
		return b.listUpgrade(ctx, c, subjects)
	})
}

func (b *bench) listUpgrade(ctx context.Context, c *cluster, subjects []subject) error {
	began, took, err := b.upgrade(ctx, c, subjects, successors(subjects[:1]))
	if err != nil {
		return err
	}
	requests, err := c.requestsSince(ctx, began)
	if err == nil {
		printRequests("An upgrade, Ready after "+took.String(), began, requests)
	}
	return err
}

// largeInstall gives each sample a new cluster, as deleting large CRDs leaves an API server much to do.
func (b *bench) largeInstall(ctx context.Context) error {
	s := subject{name: "confluent-for-kubernetes", version: "3.3.0"}
	s.files = os.DirFS(filepath.Join(b.corpus, "bundles", s.name, s.version))
	var floors, times []span
	for range b.slowSamples {
		floor, err := b.loneFloor(ctx, []subject{s})
		if err != nil {
			return err
		}
		floors = append(floors, floor...)
		if err := b.onWarmCluster(ctx, []subject{s}, func(c *cluster) error {
			began, took, err := c.install(ctx, s)
			times = append(times, took)
			if err != nil || !b.listRequests {
				return err
			}
			requests, err := c.audit.since(began)
			printRequests("The install, Ready after "+took.String(), began, requests)
			return err
		}); err != nil {
			return err
		}
	}
	note("installs %v, floors %v", times, floors)
	compare(&b.table, s.name+" "+s.version, median(times), median(floors), "floor", 1.5)
	return nil
}
