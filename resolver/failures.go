package resolver

import (
	"fmt"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/waybill-dev/waybill/catalog"
)

// failure makes a message whose last line is the remedy.
func failure(reason, causes, remedy string) *Failure {
	return &Failure{Reason: reason, Message: causes + "\n" + remedy}
}

// causes returns the message without its remedy.
func (f *Failure) causes() string {
	if end := strings.LastIndex(f.Message, "\n"); end >= 0 {
		return f.Message[:end]
	}
	return f.Message
}

func (f *Failure) remedy() string {
	return f.Message[strings.LastIndex(f.Message, "\n")+1:]
}

func waiting(f *Failure) *Failure {
	f.Waiting = true
	return f
}

func noCatalogs() *Failure {
	return waiting(failure(ReasonCatalogUnavailable, "No catalog is selected.", "Create a Catalog, or change spec.catalogSelector."))
}

func catalogLoading(name string) *Failure {
	return waiting(&Failure{Reason: ReasonLoading, Message: fmt.Sprintf("Waiting for catalog %s to load.", name)})
}

func catalogDown(name, wanted string) *Failure {
	return waiting(failure(ReasonCatalogUnavailable,
		fmt.Sprintf("Catalog %s cannot be loaded, and may have the best match for %s.", name, wanted),
		fmt.Sprintf("See the status of Catalog %s, or leave it out with spec.catalogSelector.", name)))
}

func waitingFor(o *Operator) *Failure {
	return waiting(&Failure{
		Reason:  ReasonWaitingForDependencies,
		Message: fmt.Sprintf("Waiting for Operator %s to resolve a version of %s.", o.Name, o.Package),
	})
}

func brokenPackage(source string, pkg *catalog.Package) *Failure {
	const maxProblems = 3
	problems := pkg.Problems[:min(maxProblems, len(pkg.Problems))]
	return failure(ReasonInvalidCatalog,
		fmt.Sprintf("Catalog %s has the package %s, but it cannot be read:\n%s", source, pkg.Name, strings.Join(problems, "\n")),
		"Correct the catalog, or leave it out with spec.catalogSelector.")
}

func entryLeftOut(source, pkg string, l *catalog.LeftOut) *Failure {
	return failure(ReasonInvalidCatalog, describeLeftOut(source, pkg, l), "Correct the catalog, or choose another version.")
}

func unreadableFile(source, pkg, problem string) *Failure {
	return failure(ReasonInvalidCatalog,
		fmt.Sprintf("Catalog %s may have the package %s in a file that cannot be read: %s", source, pkg, problem),
		"Correct the catalog, or leave it out with spec.catalogSelector.")
}

func ambiguous(a, b Choice) *Failure {
	offered := fmt.Sprintf("%s offers %s and %s offers %s", a.Catalog, a.Bundle, b.Catalog, b.Bundle)
	if a.Bundle.String() == b.Bundle.String() {
		offered = fmt.Sprintf("they offer different bundles as %s", a.Bundle)
	}
	return failure(ReasonAmbiguousCatalogs,
		fmt.Sprintf("Catalogs %s and %s have the same priority, but %s.", a.Catalog, b.Catalog, offered),
		"Give one of them a higher spec.priority, or choose one with spec.catalogSelector.")
}

func searchLimit(pkg string) *Failure {
	return failure(ReasonSearchLimit,
		fmt.Sprintf("The search for a way to install %s reached its limit of %d steps. There may still be one.", pkg, maxSteps),
		"Narrow spec.version, or install some of its dependencies first.")
}

func costlyRule(err error) *Failure {
	return failure(ReasonSearchLimit, "The search stopped, because "+err.Error()+".",
		"Choose a version without that constraint, or ask its vendor for a simpler one.")
}

func kubernetesTooOld(b *catalog.Bundle, cluster semver.Version) *Failure {
	return failure(ReasonKubernetesTooOld,
		fmt.Sprintf("%s needs Kubernetes %s or newer, but the cluster runs %s.", b, b.MinKubeVersion, cluster),
		fmt.Sprintf("Upgrade the cluster, or choose an older version of %s.", b.Package))
}

// withdrawn has the reason of a version that is not there, since it can no more be had than that.
func withdrawn(b *catalog.Bundle) *Failure {
	return failure(ReasonVersionNotFound, isWithdrawn(b)+".", fmt.Sprintf("Choose another version of %s.", b.Package))
}

func isWithdrawn(b *catalog.Bundle) string {
	return fmt.Sprintf("%s is deprecated by its property olm.deprecated, which forbids installing it", b)
}

func apiTaken(b *catalog.Bundle, kind groupKind, o *Operator) *Failure {
	return failure(ReasonAPITaken,
		fmt.Sprintf("%s provides the API %s, which belongs to Operator %s (package %s).", b, kind, o.Name, o.Package),
		fmt.Sprintf("An API has one provider: delete Operator %s, or do without %s.", o.Name, b))
}

func breaksDependents(b *catalog.Bundle, broken []promise) *Failure {
	const maxShown = 5
	var lines, names []string
	for i, p := range broken {
		names = append(names, p.operator.Name)
		if i < maxShown {
			lines = append(lines, fmt.Sprintf("%s would break Operator %s: %s needs %s.", b, p.operator.Name, p.bundle, p.requirement))
		}
	}
	return failure(ReasonRequiredByDependents, strings.Join(lines, "\n"),
		fmt.Sprintf("Upgrade or delete %s first, or choose another version of %s.", counted("Operator", names), b.Package))
}

func dependenciesMissing(b *catalog.Bundle, missing []Need) *Failure {
	names := make([]string, len(missing))
	for i, need := range missing {
		names[i] = need.Bundle.String()
		if need.Channel != "" {
			names[i] += " (channel " + need.Channel + ")"
		}
	}
	return failure(ReasonDependencyMissing,
		fmt.Sprintf("%s needs what is not installed: %s.", b, sentenceList(names, "and")),
		"Create an Operator for each, or set spec.install.dependencies to Install.")
}

func noPath(installed *catalog.Bundle, o offer, order catalog.Order) *Failure {
	causes := fmt.Sprintf("No upgrade edges lead from %s to %s in channel %s.", installed, o.Bundle.Version, o.Channel)
	if newer(order, installed, o.Bundle) {
		causes = fmt.Sprintf("%s is installed, and going to %s would be a downgrade.", installed, o.Bundle.Version)
	}
	return failure(ReasonNoUpgradePath, causes, "Choose another version or channel, or set spec.upgrade.edges to Ignore to go there anyway.")
}

func blockedPath(end, hop *catalog.Bundle, why *Failure) *Failure {
	reason := why.Reason
	if hop.Withdrawn {
		reason = ReasonNoUpgradePath
	}
	return failure(reason, fmt.Sprintf("The way to %s leads through %s.\n%s", end, hop.Version, why.causes()), why.remedy())
}
