package publish

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"testing/fstest"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/catalog"
)

// fallbackChannel takes the bundles that name no channel.
const fallbackChannel = "stable"

func byPackage(entries []*entry) map[string][]*entry {
	packages := map[string][]*entry{}
	for _, entry := range entries {
		packages[entry.Package] = append(packages[entry.Package], entry)
	}
	return packages
}

// catalogFiles returns a catalog with one file a package. Entries are oldest first.
func catalogFiles(entries []*entry) (_ fs.FS, warnings []string, _ error) {
	packages := byPackage(entries)
	edits := newEdits()
	for _, name := range slices.Sorted(maps.Keys(packages)) {
		config, more := packageConfig(packages[name])
		warnings = append(warnings, more...)
		if err := edits.add(name, config); err != nil {
			return nil, nil, err
		}
	}
	files, err := edits.apply(fstest.MapFS{})
	return files, warnings, err
}

// checkEntry reads e back as a Catalog would, and fails for what that would leave out.
func checkEntry(ctx context.Context, e *entry) error {
	files, _, err := catalogFiles([]*entry{e})
	if err != nil {
		return err
	}
	index, err := catalog.Load(ctx, files, nil)
	if err != nil {
		return err
	}
	pkg := index.Package(e.Package)
	if pkg == nil || pkg.Broken || pkg.Bundle(e.Name) == nil {
		return fmt.Errorf("no Catalog could use it: %s", index.Problems()[0])
	}
	e.listed = pkg.Bundle(e.Name)
	e.warnings = append(e.warnings, index.Problems()...)
	return nil
}

func packageConfig(entries []*entry) (_ declcfg.DeclarativeConfig, warnings []string) {
	newest := entries[len(entries)-1]
	channel, warning := defaultChannel(entries)
	if warning != "" {
		warnings = append(warnings, warning)
	}
	config := declcfg.DeclarativeConfig{
		Packages: []declcfg.Package{{
			Schema: declcfg.SchemaPackage, Name: newest.Package, DefaultChannel: channel, Description: newest.Description,
		}},
		Channels: channels(entries),
	}
	for _, entry := range entries {
		config.Bundles = append(config.Bundles, entry.blob())
	}
	return config, warnings
}

func (e *entry) blob() declcfg.Bundle {
	properties := make([]property.Property, len(e.Properties))
	for i, p := range e.Properties {
		properties[i] = property.Property(p)
	}
	return declcfg.Bundle{Schema: declcfg.SchemaBundle, Package: e.Package, Name: e.Name, Image: e.Image, Properties: properties}
}

func (e *entry) declaresEdges() bool {
	return e.Replaces != "" || e.SkipRange != "" || len(e.Skips) > 0
}

// declaredEdges has only those of the bundles' own files, which decide the order that other edges are derived from.
func declaredEdges(entries []*entry) []catalog.Entry {
	edges := make([]catalog.Entry, len(entries))
	for i, e := range entries {
		edges[i] = catalog.Entry{Bundle: e.listed, Replaces: e.Replaces, Skips: e.Skips}
	}
	return edges
}

// channelEntry has the edges that the bundle declares. One that declares none
// replaces previous, the version before it, or nothing could ever upgrade to it.
func (e *entry) channelEntry(previous string) declcfg.ChannelEntry {
	if !e.declaresEdges() {
		return declcfg.ChannelEntry{Name: e.Name, Replaces: previous}
	}
	return declcfg.ChannelEntry{Name: e.Name, Replaces: e.Replaces, Skips: e.Skips, SkipRange: e.SkipRange}
}

func channels(entries []*entry) []declcfg.Channel {
	members := map[string][]declcfg.ChannelEntry{}
	for _, entry := range entries {
		for _, name := range entry.Channels {
			previous := ""
			if earlier := members[name]; len(earlier) > 0 {
				previous = earlier[len(earlier)-1].Name
			}
			members[name] = append(members[name], entry.channelEntry(previous))
		}
	}
	var channels []declcfg.Channel
	for _, name := range slices.Sorted(maps.Keys(members)) {
		channels = append(channels, declcfg.Channel{Schema: declcfg.SchemaChannel, Package: entries[0].Package, Name: name, Entries: members[name]})
	}
	return channels
}

// defaultChannel is the one that the newest bundle to name any names. Failing
// that, it is the newest bundle's first channel.
func defaultChannel(entries []*entry) (channel, warning string) {
	fallback := entries[len(entries)-1].Channels[0]
	for _, naming := range slices.Backward(entries) {
		if naming.DefaultChannel == "" {
			continue
		}
		if slices.ContainsFunc(entries, func(e *entry) bool { return slices.Contains(e.Channels, naming.DefaultChannel) }) {
			return naming.DefaultChannel, ""
		}
		return fallback, unknownDefault(naming, fallback)
	}
	return fallback, ""
}

func unknownDefault(naming *entry, instead string) string {
	return fmt.Sprintf("%s names the default channel %q, which no bundle is in; the default is %q instead", naming.dir, naming.DefaultChannel, instead)
}
