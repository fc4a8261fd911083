package resolver

import (
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// explainFailure says why a search that ran to its end found no target.
func (r *resolution) explainFailure() *Failure {
	if len(r.passedOver) > 0 {
		return r.explainRejections()
	}
	packages := r.packages()
	if len(packages) == 0 {
		return r.packageNotFound()
	}
	var all, wanted []*catalog.Channel
	for _, pkg := range packages {
		all = append(all, pkg.Channels...)
	}
	for _, c := range all {
		if r.Channel == "" || c.Name == r.Channel {
			wanted = append(wanted, c)
		}
	}
	if len(wanted) == 0 {
		return r.channelNotFound(all)
	}
	return r.versionNotFound(all, wanted)
}

// explainRejections speaks of the best match, or of the best that edges lead to.
func (r *resolution) explainRejections() *Failure {
	i := slices.IndexFunc(r.passedOver, func(p rejection) bool { return p.Reason != ReasonNoUpgradePath })
	best := r.passedOver[max(i, 0)]
	if gap := r.leftOutOnTheWay(best.bundle); i < 0 && gap != "" {
		return failure(best.Reason, best.causes()+"\n"+gap, "Correct the catalog, or choose another version.")
	}
	if !slices.ContainsFunc(r.passedOver, func(p rejection) bool { return p.bundle.Name != best.bundle.Name }) {
		return best.Failure
	}
	return failure(best.Reason, best.causes()+"\nNo other matching version can be had either.", best.remedy())
}

func (r *resolution) packageNotFound() *Failure {
	var catalogs, names []string
	for _, c := range r.Catalogs {
		catalogs = append(catalogs, c.Name)
		for _, pkg := range c.Index.Packages() {
			names = append(names, pkg.Name)
		}
	}
	lines := []string{fmt.Sprintf("There is no package %q in %s.", r.Package, counted("catalog", catalogs))}
	for _, c := range r.Catalogs {
		if problem := unreadable(c, r.Package); problem != "" {
			lines = append(lines, fmt.Sprintf("Catalog %s has a file that cannot be read: %s", c.Name, problem))
		}
	}
	return failure(ReasonPackageNotFound, strings.Join(lines, "\n"),
		suggest(r.Package, names, "Check the name, or add a catalog that has it."))
}

func (r *resolution) channelNotFound(channels []*catalog.Channel) *Failure {
	names := channelNames(channels)
	return failure(ReasonChannelNotFound,
		fmt.Sprintf("%s has no channel %q%s, only %s.", r.Package, r.Channel, r.ownCatalog(), sentenceList(names, "and")),
		suggest(r.Channel, names, "Choose one of them, or leave the channel out."))
}

func (r *resolution) versionNotFound(all, wanted []*catalog.Channel) *Failure {
	subject := r.Package
	if r.Channel != "" {
		subject = fmt.Sprintf("Channel %s of %s", r.Channel, r.Package)
	}
	causes := fmt.Sprintf("%s has no version that matches %q%s, only %s.", subject, r.Version, r.ownCatalog(), versionList(listedIn(wanted)))
	for _, pkg := range r.packages() {
		if len(pkg.Problems) > 0 {
			causes += "\nPart of the package cannot be read: " + pkg.Problems[0]
			break
		}
	}

	remedy := "Choose one of them."
	elsewhere := slices.DeleteFunc(all, func(c *catalog.Channel) bool { return len(offers("", []*catalog.Channel{c}, c.Order, r.matches)) == 0 })
	wider := r.Version.withPrereleases()
	if prereleases := offers("", wanted, catalog.OrderOf(wanted), func(b *catalog.Bundle) bool { return wider.Contains(b.Version) }); len(prereleases) > 0 {
		v := prereleases[0].Bundle.Version
		remedy = fmt.Sprintf("A range leaves prereleases out unless it names one. To let them in, write \">=%d.%d.%d-0\", or pin %s.", v.Major, v.Minor, v.Patch, v)
	} else if len(elsewhere) > 0 {
		remedy = fmt.Sprintf("Choose one of them, or look in %s.", counted("channel", channelNames(elsewhere)))
	}
	return failure(ReasonVersionNotFound, causes, remedy)
}

// ownCatalog mentions that only the catalog of the installed bundle was searched,
// where there were others.
func (r *resolution) ownCatalog() string {
	if searched := slices.Concat(r.sources()...); len(searched) < len(r.Catalogs) {
		return fmt.Sprintf(" in catalog %s, which it was installed from", searched[0].Name)
	}
	return ""
}

// explainChoice says which better bundles were passed over: the best one for each reason.
func (r *resolution) explainChoice(t *target) (heldBack string, notes []string) {
	told := map[string]bool{}
	for _, p := range r.passedOver {
		if told[p.Reason] || p.bundle.Name == t.Bundle.Name {
			continue
		}
		switch {
		case p.Reason == ReasonNoUpgradePath && t.order.Compare(p.bundle, t.Bundle) <= 0:
			continue
		case p.Reason == ReasonRequiredByDependents:
			heldBack = oneLine(p.causes())
		case p.Reason == ReasonDependencyMissing:
			notes = append(notes, oneLine(p.Message))
		default:
			notes = append(notes, oneLine(p.causes()))
		}
		told[p.Reason] = true
	}
	if f := r.haltedBy(); f != nil {
		notes = append(notes, oneLine(f.Message))
	} else if !slices.ContainsFunc(r.Catalogs, func(c Catalog) bool { return c.Name == t.Catalog }) {
		notes = append(notes, fmt.Sprintf("%s came from catalog %s, which is no longer selected.", t.Bundle, t.Catalog))
	} else if pkg := r.packageIn(t.Catalog); len(t.path) == 0 && (pkg == nil || isPruned(pkg, t.Bundle)) {
		notes = append(notes, fmt.Sprintf("Catalog %s no longer offers %s.", t.Catalog, t.Bundle))
	}
	return heldBack, slices.Concat(notes, r.leftOutNotes(t), r.channelNote(t), r.shunnedNote(t))
}

// shunnedNote explains why the target is not the newest match of its channel.
func (r *resolution) shunnedNote(t *target) []string {
	if t.channel == nil {
		return nil
	}
	for _, e := range slices.Backward(t.channel.Entries) {
		switch {
		case e.Bundle.Name == t.Bundle.Name:
			return nil
		case !r.matches(e.Bundle):
		case e.Bundle.Deprecation != "" && !t.deprecated():
			return []string{fmt.Sprintf("%s is newer, but deprecated.", e.Bundle)}
		case e.Skipped && !t.skipped:
			return []string{fmt.Sprintf("%s is newer, but a later version skips it.", e.Bundle)}
		}
	}
	return nil
}
