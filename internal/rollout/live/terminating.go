package live

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// terminatingNamespace is no kind of the cluster's. It keys the watch of all
// namespaces that are being deleted, beside the watch of the labelled ones.
var terminatingNamespace = schema.GroupKind{Kind: "Terminating Namespace"}

// Termination is how the deletion of a namespace stands.
type Termination struct {
	Since time.Time
	// Failures are the namespace controller's errors, and Remaining is what it waits for.
	Failures, Remaining string
}

// WaitsFor reports whether key is a CRD whose resources remain, or whose group cannot be converted.
func (t Termination) WaitsFor(key Key) bool {
	_, group, _ := strings.Cut(key.Name, ".")
	return key.GroupKind == CRD && (strings.Contains(t.Remaining, " "+key.Name+" has ") || strings.Contains(t.Failures, "conversion webhook for "+group+"/"))
}

// Terminating returns the namespaces that are being deleted, by name. Events.Owned
// names owner whenever one changes that is among its homes, until that has gone.
func (c *Cluster) Terminating(ctx context.Context, owner string, homes []string) (map[string]Termination, error) {
	w, err := c.currentWatch(ctx, terminatingNamespace.WithVersion("v1"))
	if w == nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	found := make(map[string]Termination, len(w.objects))
	for key, o := range w.objects {
		found[key.Name] = *o.termination
		if slices.Contains(homes, key.Name) {
			c.evicted[key.Name] = c.evicted[key.Name].Union(sets.New(owner))
		}
	}
	return found, nil
}

func termination(namespace *unstructured.Unstructured) *Termination {
	messages := func(conditionTypes ...string) string {
		var found []string
		for _, conditionType := range conditionTypes {
			if c := findCondition(namespace, conditionType, "status", "conditions"); c.Status == "True" {
				found = append(found, c.Message)
			}
		}
		return strings.Join(found, "\n")
	}
	t := &Termination{
		Failures:  messages("NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure"),
		Remaining: messages("NamespaceContentRemaining", "NamespaceFinalizersRemaining"),
	}
	if since := namespace.GetDeletionTimestamp(); since != nil {
		t.Since = since.Time
	}
	return t
}

// concerned returns the owners that have objects in a terminating namespace, or had, or may be what its deletion waits for.
func (c *Cluster) concerned(ch change) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := cmp.Or(ch.before, ch.after).Key.Name
	involves := func(namespace *Object, key Key) bool {
		if namespace == nil {
			return false
		}
		t := namespace.termination
		return key.Namespace == name || t.WaitsFor(key) || t.Failures != "" && (key.GroupKind == APIService || HasWebhooks(key.GroupKind))
	}
	owners := c.evicted[name].Clone()
	if ch.after == nil {
		delete(c.evicted, name)
	}
	for owner, keys := range c.owned {
		for key := range keys {
			if involves(ch.before, key) || involves(ch.after, key) {
				owners.Insert(owner)
			}
		}
	}
	return slices.Collect(maps.Keys(owners))
}
