// Package rollout brings the cluster's objects to what a bundle renders, keeps
// them there, and removes them.
//
// No method waits. Each does what can be done now and says what is left; the
// caller is woken when that changes, and calls again. All state that must
// survive a restart is in the Inventory, which the caller stores.
package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"k8s.io/client-go/dynamic"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/rollout/ownerrefs"
)

// Options are an Engine's surroundings.
type Options struct {
	Config *rest.Config
	Live   *live.Cluster
	Clock  clock.PassiveClock
	// Image rewrites the images of workloads. It may be nil.
	Image func(ref string) string
}

// Engine does the work for any number of owners. Calls that write one owner's objects must not overlap.
type Engine struct {
	config   *rest.Config
	live     *live.Cluster
	clock    clock.PassiveClock
	image    func(string) string
	metadata metadata.Interface
	dynamic  dynamic.Interface
	core     corev1.CoreV1Interface
	apps     appsv1.AppsV1Interface
	crds     *crds.Client
	owners   *ownerrefs.Client

	repairs  repairs
	reserved reservations
}

// New returns an Engine.
func New(options Options) (*Engine, error) {
	config := rest.CopyConfig(options.Config)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	definitions, err := crds.New(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	// The others fail only for a config that the client above would have refused.
	client := metadata.NewForConfigOrDie(config)
	return &Engine{
		config:   config,
		live:     options.Live,
		clock:    options.Clock,
		image:    options.Image,
		metadata: client,
		dynamic:  dynamic.NewForConfigOrDie(config),
		core:     corev1.NewForConfigOrDie(config),
		apps:     appsv1.NewForConfigOrDie(config),
		crds:     definitions,
		owners:   ownerrefs.NewClient(client, options.Live),
	}, nil
}

// Forget drops what is held in memory for an owner that is gone.
func (e *Engine) Forget(owner string) {
	e.Unreserve(owner)
	e.repairs.forget(owner)
}

// parallelism bounds the requests that one owner has in flight.
const parallelism = 8

// each calls do for every item, several at a time. It returns the error of the
// earliest item that has one, so that a message is the same on every try.
func each[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, parallelism)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			errs[i] = background.Recover(func() error { return do(item) })
			<-slots
		})
	}
	group.Wait()
	return firstFailure(errs...)
}

// firstFailure returns the first error. It prefers a real one to background.ErrRunning.
func firstFailure(errs ...error) (first error) {
	for _, err := range errs {
		if err != nil && !errors.Is(err, background.ErrRunning) {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}
