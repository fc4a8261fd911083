package resolver

import (
	"fmt"
	"slices"

	"github.com/waybill-dev/waybill/catalog"
)

// channelSets names the channels to look for a target in. Each set holds the one
// before it, and is tried only if that one has no target.
func (r *resolution) channelSets(pkg *catalog.Package) [][]string {
	if r.Channel != "" {
		return [][]string{{r.Channel}}
	}
	var sets [][]string
	if pkg.DefaultChannel != "" {
		sets = append(sets, []string{pkg.DefaultChannel})
	}
	followed := r.followed(pkg)
	sets = append(sets, followed)
	if r.mayLeaveChannel(pkg) {
		others := slices.DeleteFunc(allChannels(pkg), func(name string) bool { return slices.Contains(followed, name) })
		sets = append(sets, slices.Concat(followed, others))
	}
	return slices.CompactFunc(sets, slices.Equal)
}

// mayLeaveChannel reports whether any channel may serve: to meet a pin, or a range
// that is not met yet, or for want of a default channel to start in.
func (r *resolution) mayLeaveChannel(pkg *catalog.Package) bool {
	if r.Installed != nil {
		return r.Version.Exact() || !r.matches(r.Installed.Bundle)
	}
	return r.Version.String() != "" || pkg.DefaultChannel == ""
}

// followed names the channels that the Operator takes upgrades from: the named
// one, or else the default channel and the one that the installed bundle came from.
func (r *resolution) followed(pkg *catalog.Package) []string {
	if r.Channel != "" {
		return []string{r.Channel}
	}
	var names []string
	if pkg.DefaultChannel != "" {
		names = append(names, pkg.DefaultChannel)
	}
	if from := r.cameFrom(pkg); from != "" && from != pkg.DefaultChannel {
		names = append(names, from)
	}
	return names
}

// cameFrom names the channel of the installed bundle, or is "". Where none was
// recorded, it is one that lists the bundle and is safe whichever it really was:
// every other such channel has all of its newer bundles too, and none of them
// takes a release to a prerelease.
func (r *resolution) cameFrom(pkg *catalog.Package) string {
	if r.Installed == nil {
		return ""
	}
	if r.Installed.Channel != "" {
		return r.Installed.Channel
	}
	installed := r.Installed.Bundle
	possible := channelsNamed(pkg, channelsListing(pkg, installed))
	listings := map[*catalog.Bundle]int{}
	for _, b := range listedIn(possible) {
		listings[b]++
	}
	order := r.orderOf(possible)
	risky := func(e catalog.Entry) bool {
		unstable := len(e.Bundle.Version.Pre) > 0 && len(installed.Version.Pre) == 0
		return order.Compare(e.Bundle, installed) > 0 && (unstable || listings[e.Bundle] < len(possible))
	}
	for _, c := range possible {
		if !slices.ContainsFunc(c.Entries, risky) {
			return c.Name
		}
	}
	return ""
}

// channelToKeep names the channel that the Operator has come from once it has a
// hop. It is "" where several list the hop and nothing chose among them but the
// order of their names, which must not decide what is followed from then on.
func (r *resolution) channelToKeep(t *target, hop *catalog.Bundle) string {
	found, pkg := t.channelOf(hop), r.packageIn(t.Catalog)
	chosen := found == r.Channel || found == pkg.DefaultChannel || r.Installed != nil && found == r.Installed.Channel
	if chosen || len(channelsListing(pkg, hop)) == 1 {
		return found
	}
	return ""
}

// channelNote says so where an Operator follows none of the channels that list
// its bundle, because it is not known which of them it came from.
func (r *resolution) channelNote(t *target) []string {
	pkg := r.packageIn(t.Catalog)
	if pkg == nil || r.Channel != "" || len(t.path) > 0 || t.channel != nil || r.cameFrom(pkg) != "" {
		return nil
	}
	names := channelsListing(pkg, t.Bundle)
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("It is not known which channel %s came from. Set spec.channel to follow %s.", t.Bundle, sentenceList(names, "or"))}
}

// channelsNamed passes over the names of channels that have no usable bundle.
func channelsNamed(pkg *catalog.Package, names []string) []*catalog.Channel {
	var channels []*catalog.Channel
	for _, name := range names {
		if c := pkg.Channel(name); c != nil {
			channels = append(channels, c)
		}
	}
	return channels
}

// allChannels names those too whose bundles were all left out.
func allChannels(pkg *catalog.Package) []string {
	names := channelNames(pkg.Channels)
	for _, l := range pkg.LeftOut {
		names = append(names, l.Channels...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// channelsListing names the channels that list b, even if its entry was left out.
func channelsListing(pkg *catalog.Package, b *catalog.Bundle) []string {
	if i := slices.IndexFunc(pkg.LeftOut, func(l *catalog.LeftOut) bool { return l.Name == b.Name }); i >= 0 {
		return pkg.LeftOut[i].Channels
	}
	var names []string
	for _, c := range pkg.Channels {
		if lists(c, b) {
			names = append(names, c.Name)
		}
	}
	return names
}
