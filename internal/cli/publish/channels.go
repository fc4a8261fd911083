package publish

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/operator-framework/operator-registry/alpha/declcfg"

	"github.com/waybill-dev/waybill/catalog"
)

// mergeChannels edits the channels that the package has. It returns those that
// must be added, and the names of all that the package then has.
func (m *packageMerge) mergeChannels() (added []declcfg.Channel, names []string, err error) {
	for _, d := range m.documents {
		if d.Schema != declcfg.SchemaChannel {
			continue
		}
		remains, err := m.editChannel(d)
		if err != nil {
			return nil, nil, err
		}
		if remains {
			names = append(names, d.Name)
		}
	}
	for _, channel := range channels(m.added) {
		if !slices.Contains(names, channel.Name) {
			added = append(added, channel)
			names = append(names, channel.Name)
		}
	}
	return added, names, nil
}

// editChannel reports whether the channel still has entries. One that has none is removed.
func (m *packageMerge) editChannel(d catalog.Document) (remains bool, err error) {
	var channel struct{ Entries []object }
	if err := json.Unmarshal(d.JSON, &channel); err != nil {
		return false, err
	}
	joining := slices.DeleteFunc(slices.Clone(m.added), func(e *entry) bool { return !slices.Contains(e.Channels, d.Name) })
	members := slices.DeleteFunc(slices.Clone(channel.Entries), func(member object) bool {
		name := member.text("name")
		// A channel may list a bundle that the catalog has lost.
		return slices.Contains(m.replaced, name) || entryNamed(joining, name) != nil
	})
	if len(joining) == 0 && len(members) == len(channel.Entries) {
		return true, nil
	}

	order := m.oldestFirst(d.Name, joining)
	for i, b := range order {
		previous := ""
		if i > 0 {
			previous = order[i-1].Name
		}
		switch e := entryNamed(m.entries, b.Name); {
		case slices.Contains(joining, e):
			var member object
			if err := json.Unmarshal(toJSON(e.channelEntry(previous)), &member); err != nil {
				return false, err
			}
			members = append(members, member)
		case entryNamed(joining, previous) != nil && e != nil && !e.declaresEdges():
			// Its edge was derived from the order of versions, and a version has come in between.
			members[slices.IndexFunc(members, func(o object) bool { return o.text("name") == b.Name })]["replaces"] = toJSON(previous)
		case entryNamed(joining, previous) != nil && !m.leadsOn(d.Name, order[i-1]):
			m.warnings = append(m.warnings, fmt.Sprintf("in the channel %s, no version that was published earlier upgrades from %s", d.Name, order[i-1]))
		}
	}
	if len(members) == 0 {
		m.edits.replace(d, nil)
		return false, nil
	}
	return true, m.edits.setField(d, "entries", toJSON(members))
}

// oldestFirst returns the bundles that a channel has once some have joined it.
func (m *packageMerge) oldestFirst(channel string, joining []*entry) []*catalog.Bundle {
	entries := append(m.remaining(m.pkg.Channel(channel)), declaredEdges(joining)...)
	bundles := make([]*catalog.Bundle, len(entries))
	for i, e := range entries {
		bundles[i] = e.Bundle
	}
	slices.SortFunc(bundles, catalog.NewOrder(entries).Compare)
	return bundles
}

// remaining returns the entries of a channel, which may be nil, that no added bundle takes the place of.
func (m *packageMerge) remaining(c *catalog.Channel) []catalog.Entry {
	if c == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.Entries), func(e catalog.Entry) bool { return slices.Contains(m.replaced, e.Bundle.Name) })
}

// leadsOn reports whether a channel, as it was, has an edge from b.
func (m *packageMerge) leadsOn(channel string, b *catalog.Bundle) bool {
	c := m.pkg.Channel(channel)
	return c != nil && slices.ContainsFunc(c.Entries, func(e catalog.Entry) bool { return e.EdgeFrom(b) != "" })
}

func entryNamed(entries []*entry, name string) *entry {
	for _, e := range entries {
		if e.Name == name {
			return e
		}
	}
	return nil
}
