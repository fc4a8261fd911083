package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// state is something that a watch can show of one object.
type state string

func installed(operator, version string) state {
	return state("Operator " + operator + " is Ready at " + version)
}
func gone(name string) state               { return state(name + " is gone") }
func ready(catalog string) state           { return state("Catalog " + catalog + " is Ready") }
func serving(catalog, digest string) state { return ready(catalog) + state(" with "+digest) }

// stateWatcher remembers when a watch first showed each state. Every time measured ends at one.
type stateWatcher struct {
	mu    sync.Mutex
	first map[state]time.Time
	// news is closed, and replaced, at each new state.
	news chan struct{}
}

// watchStates returns once it is watching, and watches until ctx ends.
func watchStates(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) (*stateWatcher, error) {
	s := &stateWatcher{first: map[state]time.Time{}, news: make(chan struct{})}
	informers, err := cache.New(config, cache.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	for _, kind := range []client.Object{&v1alpha1.Operator{}, &v1alpha1.Catalog{}} {
		informer, err := informers.GetInformer(ctx, kind)
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    s.changed,
			UpdateFunc: func(_, obj any) { s.changed(obj) },
			DeleteFunc: s.deleted,
		}); err != nil {
			return nil, err
		}
	}
	go func() { _ = informers.Start(ctx) }() // fails only if started twice
	if !informers.WaitForCacheSync(ctx) {
		return nil, fmt.Errorf("watching Operators and Catalogs: %w", ctx.Err())
	}
	return s, nil
}

func (s *stateWatcher) changed(obj any) {
	switch obj := obj.(type) {
	case *v1alpha1.Operator:
		if meta.IsStatusConditionTrue(obj.Status.Conditions, v1alpha1.ConditionReady) {
			s.record(installed(obj.Name, obj.Status.InstalledVersion))
		}
	case *v1alpha1.Catalog:
		if meta.IsStatusConditionTrue(obj.Status.Conditions, v1alpha1.ConditionReady) {
			s.record(ready(obj.Name))
			s.record(serving(obj.Name, obj.Status.Digest))
		}
	}
}

func (s *stateWatcher) deleted(obj any) {
	if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil {
		s.record(gone(name.Name))
	}
}

func (s *stateWatcher) record(st state) {
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.first[st]; !known {
		s.first[st] = now
		close(s.news)
		s.news = make(chan struct{})
	}
}

// await returns the time at which the last of the states was first seen.
func (s *stateWatcher) await(ctx context.Context, states ...state) (last time.Time, err error) {
	for len(states) > 0 {
		s.mu.Lock()
		at, seen := s.first[states[0]]
		news := s.news
		s.mu.Unlock()
		if seen {
			states = states[1:]
			if at.After(last) {
				last = at
			}
			continue
		}
		select {
		case <-news:
		case <-ctx.Done():
			return last, fmt.Errorf("waiting until %s: %w", states[0], ctx.Err())
		}
	}
	return last, nil
}
