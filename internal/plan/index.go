package plan

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

// Index looks up Operators and BundleDeployments by index, so that a decision
// costs the same however many there are. What it returns must not be changed.
type Index struct {
	operators, bundleDeployments cache.Indexer
}

const (
	byPackage    = "package"
	byDependency = "dependency"
	byAPI        = "api"
)

// NewIndex adds its indexes to two stores: the controller's informers, or ones filled from a list.
func NewIndex(operators, bundleDeployments cache.Indexer) (Index, error) {
	return Index{operators, bundleDeployments}, cmp.Or(
		operators.AddIndexers(cache.Indexers{
			byPackage: indexer(func(op *v1alpha1.Operator) []string { return []string{op.Spec.PackageName} }),
			byDependency: indexer(func(op *v1alpha1.Operator) (names []string) {
				for _, dependency := range op.Status.Dependencies {
					names = append(names, dependency.Name)
				}
				return names
			}),
		}),
		bundleDeployments.AddIndexers(cache.Indexers{
			byAPI: indexer(func(bd *v1alpha1.BundleDeployment) (keys []string) {
				for _, api := range providedAPIs(bd) {
					keys = append(keys, apiKey(api.Group, api.Kind))
				}
				return keys
			}),
		}),
	)
}

func indexer[T metav1.Object](keys func(T) []string) cache.IndexFunc {
	return func(item any) ([]string, error) {
		if obj, ok := item.(T); ok {
			return keys(obj), nil
		}
		return nil, nil
	}
}

func named[T metav1.Object](store cache.Indexer, name string) T {
	item, _, _ := store.GetByKey(name)
	obj, _ := item.(T)
	return obj
}

// indexed returns the matches in order of name.
func indexed[T metav1.Object](store cache.Indexer, index, key string) []T {
	items, _ := store.ByIndex(index, key)
	found := make([]T, 0, len(items))
	for _, item := range items {
		if obj, ok := item.(T); ok {
			found = append(found, obj)
		}
	}
	slices.SortFunc(found, func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
	return found
}

func providedAPIs(bd *v1alpha1.BundleDeployment) []catalog.API {
	var apis []catalog.API
	for _, b := range []*placement{installedOn(bd), requestedOf(bd)} {
		if b != nil {
			apis = append(apis, b.Bundle.Provides...)
		}
	}
	return apis
}

// Operator returns the Operator of that name, or nil.
func (r Index) Operator(name string) *v1alpha1.Operator {
	return named[*v1alpha1.Operator](r.operators, name)
}

// BundleDeployment returns the BundleDeployment that op owns, or nil.
func (r Index) BundleDeployment(op *v1alpha1.Operator) *v1alpha1.BundleDeployment {
	if bd := named[*v1alpha1.BundleDeployment](r.bundleDeployments, op.Name); bd != nil && metav1.IsControlledBy(bd, op) {
		return bd
	}
	return nil
}

// holder returns the Operator that has a package: one that has begun to install
// it, or else the oldest. It is nil if none names the package.
func (r Index) holder(pkg string) *v1alpha1.Operator {
	rivals := indexed[*v1alpha1.Operator](r.operators, byPackage, pkg)
	if len(rivals) == 0 {
		return nil
	}
	rank := func(op *v1alpha1.Operator) int {
		if r.begun(op) {
			return 0
		}
		return 1
	}
	return slices.MinFunc(rivals, func(a, b *v1alpha1.Operator) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
}

// begun reports whether anything may have been applied for op.
func (r Index) begun(op *v1alpha1.Operator) bool {
	return op.Status.InstalledVersion != "" || r.BundleDeployment(op) != nil
}

// Dependents returns the Operators that need the named one, directly or through others.
func (r Index) Dependents(name string) []*v1alpha1.Operator {
	return slices.DeleteFunc(indexed[*v1alpha1.Operator](r.operators, byDependency, name), func(op *v1alpha1.Operator) bool { return op.Name == name })
}

// reachesBack reports whether some Operator that depends on name, directly or not, matches.
func (r Index) reachesBack(name string, matches func(*v1alpha1.Operator) bool) bool {
	seen := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		for _, dependent := range r.Dependents(queue[0]) {
			if matches(dependent) {
				return true
			}
			if !seen[dependent.Name] {
				seen[dependent.Name] = true
				queue = append(queue, dependent.Name)
			}
		}
	}
	return false
}

// Blockers names the Operators that the deletion of op must wait for. Those in
// a cycle with op do not count if they are going too, or would go with it. Nor do
// those that have not begun: they wait for op, and get another once it has gone.
func (r Index) Blockers(op *v1alpha1.Operator) []string {
	var names []string
	for _, dependent := range r.Dependents(op.Name) {
		inCycle := r.reachesBack(dependent.Name, func(other *v1alpha1.Operator) bool { return other.Name == op.Name })
		goesToo := dependent.DeletionTimestamp != nil || automatic(dependent) &&
			!r.reachesBack(dependent.Name, func(other *v1alpha1.Operator) bool { return !automatic(other) && other.DeletionTimestamp == nil })
		if r.begun(dependent) && (!inCycle || !goesToo) {
			names = append(names, dependent.Name)
		}
	}
	return names
}

// Unneeded reports whether op was created as a dependency, and no Operator that
// a person asked for needs it any more.
func (r Index) Unneeded(op *v1alpha1.Operator) bool {
	return automatic(op) && !r.reachesBack(op.Name, func(other *v1alpha1.Operator) bool { return !automatic(other) })
}

// automatic reports whether op is a dependency that no person has made their
// own. A restored backup forgets edits, so one that would purge never counts.
func automatic(op *v1alpha1.Operator) bool {
	_, labelled := op.Labels[v1alpha1.DependencyLabel]
	unedited := op.Generation == 1 || op.DeletionTimestamp != nil
	return labelled && unedited && op.Spec.Uninstall != v1alpha1.UninstallPurge
}
