package resolver

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

func TestCorpusPaths(t *testing.T) {
	corpus := os.Getenv("WAYBILL_CORPUS")
	if corpus == "" {
		t.Skip("WAYBILL_CORPUS does not name a folder of real catalogs")
	}
	folders, err := filepath.Glob(filepath.Join(corpus, "catalogs", "*"))
	require.NoError(t, err)
	outcomes := map[string]int{}
	var x *catalog.Index
	for _, folder := range folders {
		// The catalogs share many documents, which need be parsed only once.
		x, err = catalog.Load(t.Context(), os.DirFS(folder), x)
		require.NoError(t, err)
		for _, pkg := range x.Packages() {
			for _, channel := range pkg.Channels {
				for _, entry := range channel.Entries {
					outcomes[checkWayToHead(t, x, channel, entry.Bundle)]++
				}
				outcomes[checkHeadIsChosen(t, x, channel)]++
			}
		}
	}
	t.Log(outcomes)
	assert.Positive(t, outcomes["path"])
}

// checkHeadIsChosen compares a first install with the head as OLM defines it: the
// one entry that no other replaces or skips.
func checkHeadIsChosen(t *testing.T, x *catalog.Index, channel *catalog.Channel) (outcome string) {
	heads := slices.DeleteFunc(slices.Clone(channel.Entries), func(e catalog.Entry) bool {
		return slices.ContainsFunc(channel.Entries, func(other catalog.Entry) bool {
			return other.Replaces == e.Bundle.Name || slices.Contains(other.Skips, e.Bundle.Name)
		})
	})
	require.Len(t, heads, 1, "channel %s of %s", channel.Name, channel.Head().Package)
	head := heads[0].Bundle
	assert.Same(t, head, channel.Head())

	plan, err := Resolve(t.Context(), Request{Package: head.Package, Channel: channel.Name, Catalogs: []Catalog{{Name: "corpus", Index: x}}})
	switch {
	case err != nil || plan.Target.Bundle != head:
		assert.True(t, head.Deprecation != "" || !requirementsOffered(x, head), "%s is passed over in %s: %s", head, channel.Name, answer(plan, err))
		return "head is deprecated, or lacks a dependency"
	case slices.ContainsFunc(channel.Entries, func(e catalog.Entry) bool { return e.Bundle.Compare(head) > 0 }):
		return "head, below the highest version"
	}
	return "head"
}

func checkWayToHead(t *testing.T, x *catalog.Index, channel *catalog.Channel, from *catalog.Bundle) (outcome string) {
	head := channel.Head()
	pin, err := ParseRange(head.Version.String())
	require.NoError(t, err)
	plan, err := Resolve(t.Context(), Request{
		Package: from.Package, Channel: channel.Name, Version: pin,
		Installed: &Choice{Bundle: from, Catalog: "corpus"}, Catalogs: []Catalog{{Name: "corpus", Index: x}},
	})
	if err == nil {
		at := from
		for _, hop := range plan.Path {
			assert.Contains(t, successors(channel, at), hop.Bundle, "%s has no edge to %s", at, hop.Bundle)
			at = hop.Bundle
		}
		if at == head {
			return "path"
		}
		// The pin also matches rebuilds of the head, and the head may be deprecated.
		assert.True(t, pin.Contains(at.Version))
		assert.NotEmpty(t, plan.Notes, "%s stops short of %s with no explanation", at, head)
		return "path to a rebuild"
	}

	failure, _ := errors.AsType[*Failure](err)
	require.NotNil(t, failure)
	switch failure.Reason {
	case ReasonNoUpgradePath:
		assert.NotContains(t, reachable(channel, from, func(*catalog.Bundle) bool { return true }), head, failure.Message)
	case ReasonDependencyUnsatisfiable:
		offered := func(b *catalog.Bundle) bool { return requirementsOffered(x, b) }
		assert.NotContains(t, reachable(channel, from, offered), head, failure.Message)
	default:
		t.Errorf("from %s in %s: %s", from, channel.Name, failure.Message)
	}
	return failure.Reason
}

func successors(channel *catalog.Channel, from *catalog.Bundle) (next []*catalog.Bundle) {
	for _, e := range channel.Entries {
		if e.EdgeFrom(from) != "" {
			next = append(next, e.Bundle)
		}
	}
	return next
}

func reachable(channel *catalog.Channel, from *catalog.Bundle, usable func(*catalog.Bundle) bool) []*catalog.Bundle {
	found := []*catalog.Bundle{from}
	for i := 0; i < len(found); i++ {
		for _, b := range successors(channel, found[i]) {
			if !slices.Contains(found, b) && usable(b) {
				found = append(found, b)
			}
		}
	}
	return found
}

// requirementsOffered reports whether each requirement has a match somewhere.
func requirementsOffered(x *catalog.Index, b *catalog.Bundle) bool {
	return !slices.ContainsFunc(b.Requires, func(r catalog.Requirement) bool {
		return !slices.ContainsFunc(x.Packages(), func(p *catalog.Package) bool { return slices.ContainsFunc(p.Bundles, r.Matches) })
	})
}
