package plan

import (
	"encoding/json"
	"strings"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/shorthash"
	"github.com/waybill-dev/waybill/resolver"
)

// placement is a bundle with where it is fetched from.
type placement struct {
	resolver.Choice
	source v1alpha1.BundleSource
	// digest is that of its content, where that is known.
	digest string
	// pinned is set where the BundleDeployment's spec names that digest.
	pinned bool
}

// is reports whether b, which may be nil, is the chosen bundle by the same reference.
func (b *placement) is(choice resolver.Choice) bool {
	return b.hasVersionOf(choice) && b.Bundle.Name == choice.Bundle.Name && b.Bundle.Image == choice.Bundle.Image &&
		(b.Bundle.Image != "" || b.Catalog == choice.Catalog)
}

// same is like is, but tells apart what one tag held at different times. Either may be nil.
func (b *placement) same(other *placement) bool {
	return other != nil && b.is(other.Choice) && (b.digest == "" || other.digest == "" || b.digest == other.digest)
}

func (b *placement) hasVersionOf(choice resolver.Choice) bool {
	return b != nil && b.hasVersion(choice.Bundle.Version)
}

func (b *placement) hasVersion(version semver.Version) bool {
	return b != nil && catalog.Compare(b.Bundle.Version, version) == 0
}

func (w *World) placed(choice resolver.Choice) *placement {
	return &placement{Choice: choice, source: w.SourceOf(choice)}
}

// pin allows only the content with that digest or, given "", any.
func (b *placement) pin(digest string) *placement {
	b.digest, b.pinned = digest, digest != ""
	return b
}

// restored rebuilds a bundle from what was stored of it. It is nil if that is not one.
func restored(facts *v1alpha1.BundleFacts, source v1alpha1.BundleSource) *placement {
	if facts == nil {
		return nil
	}
	properties := make([]catalog.Property, len(facts.Properties))
	for i, property := range facts.Properties {
		properties[i] = catalog.Property(property)
	}
	var image string
	if source.Image != nil {
		image = source.Image.Ref
	}
	b, err := catalog.NewBundle(facts.Package, facts.Name, facts.Version, image, properties)
	if err != nil {
		return nil
	}
	choice := resolver.Choice{Bundle: b, Catalog: facts.Catalog, Channel: facts.Channel}
	return (&placement{Choice: choice, source: source}).pin(facts.Digest)
}

func installedOn(bd *v1alpha1.BundleDeployment) *placement {
	if bd == nil {
		return nil
	}
	return bundleOf(bd.Status.Installed)
}

// bundleOf is nil for a nil release.
func bundleOf(rel *v1alpha1.Release) *placement {
	if rel == nil {
		return nil
	}
	b := restored(rel.Spec.Bundle, rel.Spec.Source)
	if b != nil {
		b.digest = rel.Digest
	}
	return b
}

func requestedOf(bd *v1alpha1.BundleDeployment) *placement {
	if bd == nil || release.EditedByOthers(bd) {
		return nil
	}
	b := restored(bd.Spec.Bundle, bd.Spec.Source)
	if attempt := bd.Status.Attempted; b != nil && !b.pinned && attempt != nil && attempt.Hash == release.SpecHash(&bd.Spec) {
		b.digest = attempt.Digest
	}
	return b
}

// bundlesOf returns what op has installed, and what is being rolled out in its
// place. Either may be nil. Where the BundleDeployment was lost, op's own status
// still knows the first.
func (w *World) bundlesOf(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) (installed, rolling *placement) {
	installed = installedOn(bd)
	if installed == nil {
		installed = w.reported(op)
	}
	rolling = requestedOf(bd)
	if installed.same(rolling) {
		rolling = nil
	}
	return installed, rolling
}

// reported rebuilds the installed bundle from op's status. It is nil if that names none.
func (w *World) reported(op *v1alpha1.Operator) *placement {
	status := &op.Status
	if status.InstalledVersion == "" {
		return nil
	}
	facts := &v1alpha1.BundleFacts{Package: op.Spec.PackageName, Name: status.InstalledBundleName, Version: status.InstalledVersion, Catalog: status.InstalledCatalog}
	if b := w.listed(facts.Catalog, facts.Package, facts.Version); b != nil {
		facts = factsOf(resolver.Choice{Bundle: b, Catalog: facts.Catalog})
	}
	facts.Channel = status.InstalledChannel
	source := v1alpha1.BundleSource{Source: v1alpha1.Source{Image: &v1alpha1.ImageSource{Ref: status.InstalledBundleSource}}}
	if strings.HasPrefix(status.InstalledBundleSource, "catalog:"+facts.Catalog+"/") {
		source = v1alpha1.BundleSource{Catalog: &v1alpha1.CatalogSource{Name: facts.Catalog, Package: facts.Package, Bundle: facts.Name}}
	}
	b := restored(facts, source)
	if b != nil {
		b.digest = status.InstalledDigest
	}
	return b
}

func factsOf(choice resolver.Choice) *v1alpha1.BundleFacts {
	b := choice.Bundle
	facts := &v1alpha1.BundleFacts{Package: b.Package, Name: b.Name, Version: b.Version.String(), Catalog: choice.Catalog, Channel: choice.Channel}
	for _, property := range b.Properties() {
		facts.Properties = append(facts.Properties, v1alpha1.Property(property))
	}
	return facts
}

// BundleDeploymentAt returns the BundleDeployment that op would have at a hop.
func (w *World) BundleDeploymentAt(op *v1alpha1.Operator, hop resolver.Choice) *v1alpha1.BundleDeployment {
	bd := w.Index.BundleDeployment(op)
	defaults, _ := w.defaultsInForce(op, bd)
	return (&planner{World: *w, op: op}).bundleDeploymentOf(w.placed(hop), settingsFor(op, bd, defaults), nil)
}

// bundleDeploymentOf returns the BundleDeployment that installs b, or nil if b is.
// route is what a new hop would be taken for; it may be nil.
func (p *planner) bundleDeploymentOf(b *placement, settings v1alpha1.InstallSettings, route *resolver.Plan) *v1alpha1.BundleDeployment {
	if b == nil {
		return nil
	}
	bd := &v1alpha1.BundleDeployment{Spec: v1alpha1.BundleDeploymentSpec{
		Source:    p.withAccess(b.source, b.Catalog),
		Bundle:    factsOf(b.Choice),
		Paused:    p.op.Spec.Paused,
		Install:   settings,
		Upgrade:   p.op.Spec.Upgrade.RolloutPolicy,
		Uninstall: p.op.Spec.Uninstall,
	}}
	bd.Name = p.op.Name
	bd.OwnerReferences = []metav1.OwnerReference{OwnerReference(p.op)}
	if b.pinned {
		bd.Spec.Bundle.Digest = b.digest
	}
	var inherited string
	if b == p.installed && installedOn(p.bd) == nil {
		inherited = b.digest // This BundleDeployment takes the place of the one that fetched it.
	}
	bd.Annotations = release.Annotations(&bd.Spec, inherited)
	if retry := p.retryValue(); retry != "" {
		bd.Annotations[v1alpha1.RetryAnnotation] = retry
	}
	if p.record != nil {
		bd.Annotations[v1alpha1.ResumedAnnotation] = p.record.String()
	}
	if p.origin != nil {
		origin, _ := json.Marshal(p.origin) // It holds only strings.
		bd.Annotations[v1alpha1.OriginAnnotation] = string(origin)
	}
	if route != nil && (!p.passingOver || b != p.rolling) {
		bd.Annotations[v1alpha1.ScopeAnnotation] = scopeHash(p.op)
	}
	// An edit that leads elsewhere, and must wait, is still an edit at the next decision.
	if route != nil && len(route.Path) > 0 && b.is(route.Path[0]) {
		bd.Annotations[v1alpha1.VersionsAnnotation] = p.op.Spec.Version + ";" + p.op.Spec.Upgrade.ApprovedVersion
		bd.Annotations[v1alpha1.FromAnnotation] = p.installedVersion()
		bd.Annotations[v1alpha1.RequestAnnotation] = requestHash(p.op)
		bd.Annotations[v1alpha1.TargetAnnotation] = route.Target.Bundle.Version.String()
	}
	return bd
}

// OwnerReference is the one that op's BundleDeployment has.
func OwnerReference(op *v1alpha1.Operator) metav1.OwnerReference {
	return *metav1.NewControllerRef(op, v1alpha1.GroupVersion.WithKind("Operator"))
}

// CanAdopt reports whether bd is what an earlier Operator of op's name, package and namespace
// left behind, when it was deleted with --cascade=orphan. One that a person has edited since is theirs.
func (x Index) CanAdopt(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) bool {
	if holder := x.holder(op.Spec.PackageName); holder != nil && holder.Name != op.Name && x.begun(holder) {
		return false // op is told to go, and must not take bd along.
	}
	orphaned := bd.DeletionTimestamp == nil && metav1.GetControllerOf(bd) == nil && bd.Annotations[v1alpha1.SpecHashAnnotation] == release.SpecHash(&bd.Spec)
	fits := bd.Spec.Bundle != nil && bd.Spec.Bundle.Package == op.Spec.PackageName && bd.Spec.Install.Namespace == namespaceFor(op, bd)
	return op.DeletionTimestamp == nil && orphaned && fits
}

// Taken says why op cannot have the BundleDeployment of its name.
func Taken(op *v1alpha1.Operator) string {
	return "a BundleDeployment named " + op.Name + " exists, and this Operator does not own it. Delete it, or give the Operator another name. " +
		"One that an earlier Operator left is taken up if it has not been edited, and has the same packageName and install.namespace"
}

// settingsInForce are those that the BundleDeployment was last given.
func (p *planner) settingsInForce() v1alpha1.InstallSettings {
	switch {
	case p.bd != nil && !release.EditedByOthers(p.bd):
		return p.bd.Spec.Install
	case p.bd != nil && p.bd.Status.Installed != nil:
		return p.bd.Status.Installed.Spec.Install
	}
	return p.settings
}

// scopeHash covers the fields that say where a bundle is looked for.
func scopeHash(op *v1alpha1.Operator) string {
	return hashScope(op.Spec.Channel, op.Spec.CatalogSelector)
}

func hashScope(channel string, selector *metav1.LabelSelector) string {
	return shorthash.Of([]byte(channel + "\n" + metav1.FormatLabelSelector(selector)))
}

// requestHash covers the fields by which a person chooses a bundle.
func requestHash(op *v1alpha1.Operator) string {
	spec := &op.Spec
	return shorthash.Of([]byte(strings.Join([]string{scopeHash(op), spec.Version, string(spec.Upgrade.Edges), spec.Upgrade.ApprovedVersion}, "\n")))
}
