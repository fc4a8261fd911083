package plan

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
)

// Index looks up Operators and BundleDeployments by key, so that a decision
// costs the same however many there are. What it returns must not be changed.
type Index struct {
	Operators         Store[*v1alpha1.Operator]
	BundleDeployments Store[*v1alpha1.BundleDeployment]
}

// Store holds the objects of one kind: an informer's cache, or a list.
type Store[T metav1.Object] interface {
	// Get returns the object of that name, or nil.
	Get(name string) T
	// ByKey returns, in any order, those for which OperatorKeys or BundleDeploymentKeys gives the key.
	ByKey(key string) []T
}

// OperatorKeys are those that a Store finds op by.
func OperatorKeys(op *v1alpha1.Operator) []string {
	keys := []string{packageKey + op.Spec.PackageName}
	for _, dependency := range op.Status.Dependencies {
		keys = append(keys, dependencyKey+dependency.Name)
	}
	if decision := op.Status.Decision; decision != nil && decision.Defaults.Turn {
		keys = append(keys, turnKey)
	}
	return keys
}

// The prefixes of an Operator's keys.
const (
	packageKey    = "package "
	dependencyKey = "dependency "
)

// BundleDeploymentKeys are those that a Store finds bd by.
func BundleDeploymentKeys(bd *v1alpha1.BundleDeployment) []string {
	var keys []string
	for _, api := range providedAPIs(bd) {
		keys = append(keys, apiKey(api.Group, api.Kind))
	}
	if bd.Annotations[v1alpha1.DefaultsTurnAnnotation] != "" {
		keys = append(keys, turnKey)
	}
	return keys
}

// NewIndex returns the Index of two lists. Make a new one after an object has changed.
func NewIndex(operators []*v1alpha1.Operator, bundleDeployments []*v1alpha1.BundleDeployment) Index {
	return Index{newListStore(operators, OperatorKeys), newListStore(bundleDeployments, BundleDeploymentKeys)}
}

type listStore[T metav1.Object] struct {
	byName map[string]T
	byKey  map[string][]T
}

func newListStore[T metav1.Object](objects []T, keys func(T) []string) listStore[T] {
	s := listStore[T]{map[string]T{}, map[string][]T{}}
	for _, obj := range objects {
		s.byName[obj.GetName()] = obj
		for key := range sets.New(keys(obj)...) {
			s.byKey[key] = append(s.byKey[key], obj)
		}
	}
	return s
}

func (s listStore[T]) Get(name string) T    { return s.byName[name] }
func (s listStore[T]) ByKey(key string) []T { return s.byKey[key] }

// find returns the matches in order of name.
func find[T metav1.Object](store Store[T], key string) []T {
	return slices.SortedFunc(slices.Values(store.ByKey(key)), func(a, b T) int { return strings.Compare(a.GetName(), b.GetName()) })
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
func (x Index) Operator(name string) *v1alpha1.Operator {
	return x.Operators.Get(name)
}

// BundleDeployment returns the BundleDeployment that op owns, or nil.
func (x Index) BundleDeployment(op *v1alpha1.Operator) *v1alpha1.BundleDeployment {
	if bd := x.BundleDeployments.Get(op.Name); bd != nil && metav1.IsControlledBy(bd, op) {
		return bd
	}
	return nil
}

// holder returns the Operator that has a package: one that has begun to install
// it, or else the oldest. It is nil if none names the package.
func (x Index) holder(pkg string) *v1alpha1.Operator {
	rivals := find(x.Operators, packageKey+pkg)
	if len(rivals) == 0 {
		return nil
	}
	rank := func(op *v1alpha1.Operator) int {
		if x.begun(op) {
			return 0
		}
		return 1
	}
	return slices.MinFunc(rivals, func(a, b *v1alpha1.Operator) int {
		return cmp.Or(rank(a)-rank(b), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
}

// begun reports whether anything may have been applied for op.
func (x Index) begun(op *v1alpha1.Operator) bool {
	return op.Status.InstalledVersion != "" || x.BundleDeployment(op) != nil
}

// Dependents returns the Operators that need the named one, directly or through others.
func (x Index) Dependents(name string) []*v1alpha1.Operator {
	return slices.DeleteFunc(find(x.Operators, dependencyKey+name), func(op *v1alpha1.Operator) bool { return op.Name == name })
}

// reachesBack reports whether some Operator that depends on name, directly or not, matches.
func (x Index) reachesBack(name string, matches func(*v1alpha1.Operator) bool) bool {
	seen := map[string]bool{name: true}
	for queue := []string{name}; len(queue) > 0; queue = queue[1:] {
		for _, dependent := range x.Dependents(queue[0]) {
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
func (x Index) Blockers(op *v1alpha1.Operator) []string {
	var names []string
	for _, dependent := range x.Dependents(op.Name) {
		inCycle := x.reachesBack(dependent.Name, func(other *v1alpha1.Operator) bool { return other.Name == op.Name })
		goesToo := dependent.DeletionTimestamp != nil || automatic(dependent) &&
			!x.reachesBack(dependent.Name, func(other *v1alpha1.Operator) bool { return !automatic(other) && other.DeletionTimestamp == nil })
		if x.begun(dependent) && (!inCycle || !goesToo) {
			names = append(names, dependent.Name)
		}
	}
	return names
}

// Unneeded reports whether op was created as a dependency, and no Operator that
// a person asked for needs it any more.
func (x Index) Unneeded(op *v1alpha1.Operator) bool {
	return automatic(op) && !x.reachesBack(op.Name, func(other *v1alpha1.Operator) bool { return !automatic(other) })
}

// automatic reports whether op is a dependency that no person has made their
// own. A restored backup forgets edits, so one that would purge never counts.
func automatic(op *v1alpha1.Operator) bool {
	_, labelled := op.Labels[v1alpha1.DependencyLabel]
	unedited := op.Generation == 1 || op.DeletionTimestamp != nil
	return labelled && unedited && op.Spec.Uninstall != v1alpha1.UninstallPurge
}
