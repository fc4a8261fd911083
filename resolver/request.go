// Package resolver decides what one Operator should run: the target bundle, the
// hops that lead there and the dependencies that must come first. Where there is
// no plan, it explains why. It does no I/O, and the same request always gets the
// same plan and the same words.
package resolver

import "github.com/waybill-dev/waybill/catalog"

// Request asks for one package, given what the other Operators have.
type Request struct {
	Package string
	Version Range
	// Channel is empty for the default channel and the one that Installed came
	// from. Any other then serves only to meet an explicit Version.
	Channel string
	// Installed is nil for a first install. Its bundle need not be in a catalog.
	Installed *Choice
	// Origin, if set, names the only one of Catalogs that the package may come
	// from. Dependencies may come from any.
	Origin string
	// IgnoreEdges allows any jump from Installed, downgrades too.
	IgnoreEdges bool
	// RequireDependencies refuses a plan that needs a new Operator.
	RequireDependencies bool
	// Catalogs are the selected ones, in any order.
	Catalogs []Catalog
	// KubeVersion is the cluster's, as the server spells it, or empty if unknown.
	KubeVersion string
	// Cluster may be nil, for one with nothing in it.
	Cluster Cluster
}

// Catalog is a source of bundles.
type Catalog struct {
	Name     string
	Priority int32
	// Index is nil when there is no content, not even from an earlier load.
	Index *catalog.Index
	// Loading is set while the first load of the catalog's source is under way.
	Loading bool
}

// MayHave reports whether the catalog has a package, or cannot tell yet.
func (c Catalog) MayHave(pkg string) bool {
	return c.Loading || c.Index == nil || c.Index.Package(pkg) != nil
}

// Choice is a bundle, and the names of the catalog and the channel that it comes from.
type Choice struct {
	Bundle  *catalog.Bundle
	Catalog string
	// Channel is empty where it is not known.
	Channel string
}

// Plan is the answer to a Request.
type Plan struct {
	// Target has no Channel if it is an installed bundle that none of the channels it follows lists.
	Target Choice
	// Path holds the hops still to go, the target last. It is empty when the
	// installed bundle is the target.
	Path []Choice
	// Needs are the direct and indirect dependencies of the first hop, or of the
	// installed bundle when Path is empty, providers first.
	Needs []Need
	// MayNeedMore is set where Needs may lack an Operator that the installed bundle relies
	// on, as when a limit kept its requirements from being evaluated.
	MayNeedMore bool
	// Unsure is set where the installed bundle stays because what may follow it could not be read.
	Unsure bool
	// HeldBack says which better bundle was passed over for a dependent's sake.
	HeldBack string
	// Notes say which other better bundles were passed over, and why.
	Notes []string
	// Deprecations are the vendor's messages for the package, the channel, and
	// the installed and target bundles.
	Deprecations []string
}

// Need is a bundle that meets a requirement.
type Need struct {
	// Choice has no Catalog where an existing Operator meets the need, and no
	// Channel where that is the package's default.
	Choice
	// Operator names the existing one, or is empty if one must be created.
	Operator string
	// Pending is set when that Operator has yet to install the bundle.
	Pending bool
	// Cycle is set when the bundle in turn needs the requested package, directly
	// or not, so that neither can wait for the other to be ready.
	Cycle bool
	// Uses names the packages that the bundle needs directly.
	Uses []string
}

// Failure explains why there is no plan.
type Failure struct {
	Reason string
	// Message gives the chain of causes, then a remedy, in a few lines.
	Message string
	// Waiting is set when this is no verdict: a catalog or another Operator has
	// to settle first.
	Waiting bool
}

func (f *Failure) Error() string { return f.Message }

// The values of Failure.Reason.
const (
	ReasonLoading                 = "Loading"
	ReasonCatalogUnavailable      = "CatalogUnavailable"
	ReasonWaitingForDependencies  = "WaitingForDependencies"
	ReasonInvalidCatalog          = "InvalidCatalog"
	ReasonPackageNotFound         = "PackageNotFound"
	ReasonChannelNotFound         = "ChannelNotFound"
	ReasonVersionNotFound         = "VersionNotFound"
	ReasonNoUpgradePath           = "NoUpgradePath"
	ReasonAmbiguousCatalogs       = "AmbiguousCatalogs"
	ReasonKubernetesTooOld        = "KubernetesTooOld"
	ReasonDependencyUnsatisfiable = "DependencyUnsatisfiable"
	ReasonDependencyMissing       = "DependencyMissing"
	ReasonRequiredByDependents    = "RequiredByDependents"
	ReasonAPITaken                = "APITaken"
	ReasonSearchLimit             = "SearchLimit"
)
