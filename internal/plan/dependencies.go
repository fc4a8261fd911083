package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/shorthash"
	"github.com/waybill-dev/waybill/resolver"
)

// firstCatalog names the catalog that op was chosen in as a dependency, while that is one of those selected. Else it is "".
func firstCatalog(op *v1alpha1.Operator, selected []resolver.Catalog) string {
	name := op.Annotations[v1alpha1.FirstCatalogAnnotation]
	if slices.ContainsFunc(selected, func(c resolver.Catalog) bool { return c.Name == name && c.MayHave(op.Spec.PackageName) }) {
		return name
	}
	return ""
}

// limited reports whether op's bundles have only the rights of an account. They
// then bring no dependency, which would be installed with every right: the account
// is of op's namespace, and its rights were chosen for op's bundle alone.
func limited(op *v1alpha1.Operator) bool { return op.Spec.Install.ServiceAccountName != "" }

// Withheld stalls an Operator under an account until a person has created what it
// needs. It is the zero Obstacle for any other, and where nothing is missing.
func Withheld(op *v1alpha1.Operator, needs []resolver.Need) v1alpha1.Obstacle {
	var missing []string
	for _, need := range needs {
		if need.Operator == "" {
			missing = append(missing, need.Bundle.String())
		}
	}
	if !limited(op) || len(missing) == 0 {
		return v1alpha1.Obstacle{}
	}
	return v1alpha1.Obstacle{Reason: v1alpha1.ReasonDependencyMissing, Stalled: true, Message: "it needs what is not installed: " + strings.Join(missing, ", ") +
		". Create an Operator for each. Under install.serviceAccountName none is created, since it would get more rights than the account has"}
}

// provide lists the Operators that the route needs, and describes those that do not
// exist. Where it may not create them, the decision waits for a person to.
func (p *planner) provide(d *Decision, route *resolver.Plan) {
	var dependencies []v1alpha1.Dependency
	wantsMore := !p.request.RequireDependencies && !p.op.Spec.Paused && p.op.DeletionTimestamp == nil
	for _, need := range route.Needs {
		pkg := need.Bundle.Package
		dependency := v1alpha1.Dependency{Name: need.Operator, Package: pkg, Version: need.Bundle.Version.String()}
		if dependency.Name == "" {
			if !wantsMore || limited(p.op) {
				continue
			}
			missing := p.NewDependency(p.op, need)
			dependency.Name, d.Missing = missing.Name, append(d.Missing, missing)
		}
		dependencies = append(dependencies, dependency)
	}
	// Until a rollout is done, another bundle may still run, and has its needs.
	// So may one that was rebuilt from status, with no entry left to say what it needs,
	// and one with a rule that is past a limit. What a hop needed is kept while that hop cannot be seen.
	if b := p.current(); b != nil && (len(route.Path) > 0 || !p.atRest() || route.MayNeedMore || route.Unsure || p.listed(b.Catalog, b.Bundle.Package, b.Bundle.Version.String()) == nil) {
		for _, old := range p.op.Status.Dependencies {
			if !slices.ContainsFunc(dependencies, func(d v1alpha1.Dependency) bool { return d.Package == old.Package }) {
				dependencies = append(dependencies, old)
			}
		}
	}
	slices.SortFunc(dependencies, func(a, b v1alpha1.Dependency) int { return strings.Compare(a.Package, b.Package) })
	d.Dependencies = dependencies
	if wantsMore {
		d.Wait = Withheld(p.op, route.Needs)
	}
}

// atRest reports whether the installed bundle is known to be the only one with objects in the cluster.
func (p *planner) atRest() bool {
	if p.bd == nil || p.rolling != nil {
		return false
	}
	status := &p.bd.Status
	return status.ObservedGeneration == p.bd.Generation && status.Inventory != nil && status.Inventory.Target == nil
}

// freeName is the package's name or, where that is taken or not a valid name, one made from it.
func (w *World) freeName(pkg string) string {
	taken := w.Index.BundleDeployments.Get(pkg) != nil
	if other := w.Index.Operator(pkg); other != nil {
		taken = other.Spec.PackageName != pkg // Another dependent may have just created it.
	}
	if !taken && len(validation.IsDNS1123Label(pkg)) == 0 {
		return pkg
	}
	stem := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '-'
	}, strings.ToLower(pkg))
	return strings.TrimLeft(stem[:min(len(stem), 54)]+"-"+shorthash.Of([]byte(pkg))[:8], "-")
}

// NewDependency returns the Operator that would be created to meet a need of op.
func (w *World) NewDependency(op *v1alpha1.Operator, need resolver.Need) *v1alpha1.Operator {
	dependency := &v1alpha1.Operator{
		ObjectMeta: metav1.ObjectMeta{
			Name:        w.freeName(need.Bundle.Package),
			Labels:      map[string]string{v1alpha1.DependencyLabel: "true"},
			Annotations: map[string]string{v1alpha1.FirstVersionAnnotation: need.Bundle.Version.String(), v1alpha1.FirstCatalogAnnotation: need.Catalog},
		},
		Spec: v1alpha1.OperatorSpec{PackageName: need.Bundle.Package, Channel: need.Channel, CatalogSelector: op.Spec.CatalogSelector.DeepCopy()},
	}
	// A dependency grants no right that its dependent was told not to.
	if roles := op.Spec.Install.TenantRoles; roles != nil && !*roles {
		dependency.Spec.Install.TenantRoles = new(false)
	}
	return dependency
}

// Announced reports whether op's status already shows the decision's path and
// dependencies. Operators that share a dependency act only then, so that of two
// that decide at once, the later always sees what the earlier means to do.
func (d *Decision) Announced(op *v1alpha1.Operator) bool {
	return slices.Equal(op.Status.Dependencies, d.Dependencies) && slices.Equal(op.Status.UpgradePath, d.Resolution.Path)
}

// awaitDependencies says what keeps a hop from starting on account of other Operators.
func (p *planner) awaitDependencies(d *Decision, route *resolver.Plan) v1alpha1.Obstacle {
	var unready []resolver.Need
	for _, need := range route.Needs {
		other := p.Index.Operator(need.Operator)
		if other != nil && (need.Cycle || slices.ContainsFunc(other.Status.Dependencies, func(d v1alpha1.Dependency) bool { return d.Name == p.op.Name })) {
			continue // A cycle: each would wait for the other.
		}
		if stalled := currentCondition(other, v1alpha1.ConditionStalled); stalled != nil {
			return v1alpha1.Obstacle{Reason: v1alpha1.ReasonDependencyFailed, Stalled: true, Message: fmt.Sprintf(
				"it needs Operator %s, which is stalled (%s). See that Operator's status", other.Name, stalled.Reason)}
		}
		gate := v1alpha1.ConditionReady
		if other != nil && other.DeletionTimestamp != nil && p.installed != nil {
			gate = v1alpha1.ConditionHealthy // It is never Ready again, and stays for as long as this one does.
		}
		if ready := currentCondition(other, gate); need.Pending || ready == nil || ready.Status != metav1.ConditionTrue {
			// Providers come first. To wait for a bundle is to wait for those that it needs.
			unready = slices.DeleteFunc(unready, func(earlier resolver.Need) bool { return slices.Contains(need.Uses, earlier.Bundle.Package) })
			unready = append(unready, need)
		}
	}
	var waiting []string
	for _, need := range unready {
		waiting = append(waiting, need.Bundle.Package+" "+need.Bundle.Version.String())
		d.Record.WaitingFor = append(d.Record.WaitingFor, need.Bundle.Package)
	}
	if len(waiting) > 0 {
		slices.Sort(waiting)
		return v1alpha1.Obstacle{Reason: v1alpha1.ReasonWaitingForDependencies, Message: "waiting for these to be Ready: " + strings.Join(waiting, ", ")}
	}
	if related := len(d.Dependencies) > 0 || len(p.Index.Dependents(p.op.Name)) > 0; related && (!d.Announced(p.op) || held(p.op)) {
		return v1alpha1.Obstacle{Reason: v1alpha1.ReasonRollingOut, Message: "about to roll out " + route.Path[0].Bundle.Version.String()}
	}
	return v1alpha1.Obstacle{}
}

// dependenciesAreReady reports whether status lists dependencies, and each says that it is Ready. It takes no catalog.
func (p *planner) dependenciesAreReady() bool {
	for _, dependency := range p.op.Status.Dependencies {
		p.subscribe(PackageTopic(dependency.Package))
		if ready := currentCondition(p.Index.Operator(dependency.Name), v1alpha1.ConditionReady); ready == nil || ready.Status != metav1.ConditionTrue {
			return false
		}
	}
	return len(p.op.Status.Dependencies) > 0
}

// currentCondition returns a condition of op, which may be nil, if it is of the current generation.
func currentCondition(op *v1alpha1.Operator, conditionType string) *metav1.Condition {
	if op == nil || op.Status.ObservedGeneration != op.Generation {
		return nil
	}
	return meta.FindStatusCondition(op.Status.Conditions, conditionType)
}
