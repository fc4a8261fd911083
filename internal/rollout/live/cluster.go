// Package live is the controller's view of the cluster: which kinds it serves,
// and the ownership and health of the objects that Waybill applied.
//
// It watches only labelled objects, and all CRDs and APIServices, and keeps a
// small summary of each. So drift and health are known with no request, and
// memory does not grow with what is not Waybill's.
package live

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/internal/release"
)

// Events are called, on a watch's goroutine, when something has changed. Each may be nil.
type Events struct {
	// Owned names an owner of an object that changed.
	Owned func(owner string)
	// Served names an API group whose kinds, or their owners, changed.
	Served func(group string)
	// Failing is called when the watch of a kind begins to fail, and when it works again.
	Failing func()
}

// Cluster is a view that includes the writes reported to it, so that a
// reconcile never acts on a state older than its own last write.
type Cluster struct {
	lifetime  context.Context // Watches start on demand, and outlive the call that starts them.
	events    Events
	metadata  metadata.Interface
	dynamic   dynamic.Interface
	crds      apiextensions.CustomResourceDefinitionInterface
	discovery *discovery.DiscoveryClient

	mu          sync.RWMutex
	watches     map[schema.GroupKind]*kindWatch
	owned       index // by owner
	recorded    index // by the annotation of a record
	definitions map[schema.GroupKind]*Object
	discovered  map[schema.GroupVersion]*discovered
	// evicted has, for a terminating namespace, the owners that wait for it to go.
	evicted map[string]sets.Set[string]

	versionMu   sync.Mutex
	version     string
	versionRead time.Time
}

// New returns a view whose watches start on demand and end with lifetime.
func New(lifetime context.Context, config *rest.Config, events Events) (*Cluster, error) {
	c := &Cluster{
		lifetime:    lifetime,
		events:      events,
		watches:     map[schema.GroupKind]*kindWatch{},
		owned:       index{},
		recorded:    index{},
		definitions: map[schema.GroupKind]*Object{},
		discovered:  map[schema.GroupVersion]*discovered{},
		evicted:     map[string]sets.Set[string]{},
	}
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = "application/vnd.kubernetes.protobuf"
	extensions, err := apiextensions.NewForConfig(protobuf)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	c.crds = extensions.CustomResourceDefinitions()
	// These fail only for a config that the client above would have refused.
	c.metadata = metadata.NewForConfigOrDie(config)
	c.dynamic = dynamic.NewForConfigOrDie(config)
	c.discovery = discovery.NewDiscoveryClientForConfigOrDie(config)
	return c, nil
}

// Get returns the object, or nil if there is none with Waybill's label. CRDs and
// APIServices need no label. The first call for a kind starts to watch it.
// While that watch is failing, the answer is an error.
func (c *Cluster) Get(ctx context.Context, key Key, version string) (*Object, error) {
	w, err := c.currentWatch(ctx, key.WithVersion(version))
	if w == nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	return w.objects[key], nil
}

// OwnedBy returns the objects that owner has applied, among the kinds that are
// being watched, with the version that each is watched in. A copy that someone
// made of one, marks and all, is not among them: owner manages no field of it.
func (c *Cluster) OwnedBy(owner string) []Versioned {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var found []Versioned
	for key := range c.owned[owner] {
		if w := c.watches[key.GroupKind]; w.objects[key].Claim(owner).Fields != "" {
			found = append(found, Versioned{key, w.resource.Version})
		}
	}
	slices.SortFunc(found, func(a, b Versioned) int { return strings.Compare(a.String(), b.String()) })
	return found
}

// Owned is OwnedBy for some kinds, and returns the objects themselves.
func (c *Cluster) Owned(owner string, selected func(schema.GroupKind) bool) []*Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var found []*Object
	for key := range c.owned[owner] {
		if o := c.watches[key.GroupKind].objects[key]; selected(key.GroupKind) && o.Claim(owner).Fields != "" {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b *Object) int { return strings.Compare(a.Key.String(), b.Key.String()) })
	return found
}

// Versioned is a Key with a version that its object is served in.
type Versioned struct {
	Key
	Version string
}

// Wrote adds the answer to a write, unless the watch has already gone past it.
func (c *Cluster) Wrote(o *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[o.Key.GroupKind]
	if w == nil || !newer(o.ResourceVersion, w.seen) {
		return
	}
	old := w.objects[o.Key]
	if old != nil && !newer(o.ResourceVersion, old.ResourceVersion) {
		return
	}
	if old == nil && !o.Managed {
		return // No watch would tell when it changes or goes.
	}
	// The answer is metadata alone. The rest stays as it was until the watch brings it.
	merged := *o
	if old != nil && old.UID == o.UID {
		merged.Definition, merged.NotUpgradeable = old.Definition, old.NotUpgradeable
		if old.Generation == o.Generation {
			merged.Health = old.Health
		}
	}
	c.put(w, o.Key, &merged)
}

// put stores o, or forgets the key if o is nil, and keeps the indexes in step.
func (c *Cluster) put(w *kindWatch, key Key, o *Object) {
	if old := w.objects[key]; old != nil {
		for _, claim := range old.Claims {
			c.owned.remove(claim.Owner, key)
		}
		for record := range old.Records {
			c.recorded.remove(record, key)
		}
		if old.Definition != nil && c.definitions[old.Definition.Kind] == old {
			delete(c.definitions, old.Definition.Kind)
		}
		delete(w.objects, key)
	}
	if o == nil {
		return
	}
	w.objects[key] = o
	for _, claim := range o.Claims {
		c.owned.add(claim.Owner, key)
	}
	for record := range o.Records {
		c.recorded.add(record, key)
	}
	// A second CRD for a kind is never established, and must not hide the first.
	if d := o.Definition; d != nil && (c.definitions[d.Kind] == nil || len(d.Served) > 0) {
		c.definitions[d.Kind] = o
	}
}

// change is an object before and after an event. Either may be nil.
type change struct{ before, after *Object }

// announce tells of the changes that matter. It is called without the lock.
func (c *Cluster) announce(changes []change) {
	for _, ch := range changes {
		if sameButForVersion(ch.before, ch.after) {
			continue
		}
		if cmp.Or(ch.before, ch.after).termination != nil && c.events.Owned != nil {
			for _, owner := range c.concerned(ch) {
				c.events.Owned(owner)
			}
		}
		for _, o := range []*Object{ch.before, ch.after} {
			if o == nil {
				continue
			}
			for _, claim := range o.Claims {
				if c.events.Owned != nil {
					c.events.Owned(claim.Owner)
				}
			}
			if o.KeptBy != "" && c.events.Owned != nil {
				c.events.Owned(o.KeptBy)
			}
			// Both are named <something>.<group>.
			if kind := o.Key.GroupKind; (kind == CRD || kind == APIService) && c.events.Served != nil {
				_, group, _ := strings.Cut(o.Key.Name, ".")
				c.events.Served(group)
			}
		}
	}
}

func sameButForVersion(a, b *Object) bool {
	if a == nil || b == nil {
		return a == b
	}
	aligned := *a
	aligned.ResourceVersion = b.ResourceVersion
	return reflect.DeepEqual(&aligned, b)
}

// newer reports whether resource version a is later than b, which may be empty.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err != nil || order > 0
}

// Recorded returns the objects of a kind that have a record of the package.
func (c *Cluster) Recorded(ctx context.Context, kind schema.GroupKind, pkg string) ([]*Object, error) {
	w, err := c.currentWatch(ctx, kind.WithVersion("v1"))
	if w == nil {
		return nil, err
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	var found []*Object
	for key := range c.recorded[release.RecordAnnotation(pkg)] {
		if o := w.objects[key]; o != nil {
			found = append(found, o)
		}
	}
	return found, nil
}
