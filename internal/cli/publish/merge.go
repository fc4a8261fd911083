package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/declcfg"

	"github.com/waybill-dev/waybill/catalog"
)

// merged is a catalog with bundles added.
type merged struct {
	// files is nil if the catalog had all the bundles already.
	files    fs.FS
	warnings []string
}

// merge adds entries, which are in catalog order, to the catalog in files. Without
// force it fails if the catalog has other content under the name or version of one.
func merge(ctx context.Context, files fs.FS, entries []*entry, force bool) (*merged, error) {
	before, err := catalog.Load(ctx, files, nil)
	if err != nil {
		return nil, unreadableCatalog(err)
	}
	packages := byPackage(entries)
	names := slices.Sorted(maps.Keys(packages))
	documents, err := catalog.Documents(ctx, files, names)
	if err != nil {
		return nil, unreadableCatalog(err)
	}

	result := &merged{}
	edits := newEdits()
	var refusals []error
	for _, name := range names {
		m := &packageMerge{edits: edits, pkg: before.Package(name), entries: packages[name], force: force}
		for _, d := range documents {
			if d.Package == name {
				m.documents = append(m.documents, d)
			}
		}
		refusals = append(refusals, m.run())
		result.warnings = append(result.warnings, m.warnings...)
	}
	if err := errors.Join(refusals...); err != nil || edits.empty() {
		return result, err
	}
	if result.files, err = edits.apply(files); err != nil {
		return nil, unreadableCatalog(err)
	}
	return result, verify(ctx, result.files, before, entries)
}

// verify guards against a layout that swallows an edit, such as an .indexignore that covers the new file.
func verify(ctx context.Context, files fs.FS, before *catalog.Index, entries []*entry) error {
	after, err := catalog.Load(ctx, files, before)
	if err != nil {
		return fmt.Errorf("the catalog could not be read with these bundles in it: %w", err)
	}
	for _, e := range entries {
		pkg := after.Package(e.Package)
		if pkg != nil && !pkg.Broken && pkg.Bundle(e.Name) != nil {
			continue
		}
		cause := "check that no .indexignore in it covers " + packageFile(e.Package)
		if pkg != nil && len(pkg.Problems) > 0 {
			cause = pkg.Problems[0]
		}
		return fmt.Errorf("%s cannot be added to this catalog: %s", e.dir, cause)
	}
	return nil
}

// packageMerge adds the entries of one package.
type packageMerge struct {
	edits *edits
	// pkg is nil, and documents empty, for a package that is new.
	pkg       *catalog.Package
	documents []catalog.Document
	entries   []*entry
	force     bool

	// added are the entries that the catalog lacks, and replaced the names of the bundles that give way to them.
	added    []*entry
	replaced []string
	warnings []string
}

func (m *packageMerge) run() error {
	if m.pkg == nil {
		config, warnings := packageConfig(m.entries)
		m.warnings = warnings
		return m.edits.add(m.entries[0].Package, config)
	}
	if m.pkg.Broken {
		return unreadableCatalog(errors.New(m.pkg.Problems[0]))
	}
	if err := m.findAdded(); err != nil || len(m.added) == 0 {
		return err
	}
	var additions declcfg.DeclarativeConfig
	for _, e := range m.added {
		additions.Bundles = append(additions.Bundles, e.blob())
	}
	var err error
	var channels []string
	if additions.Channels, channels, err = m.mergeChannels(); err != nil {
		return err
	}
	if err := m.updateDefaultChannel(channels); err != nil {
		return err
	}
	return m.edits.add(m.pkg.Name, additions)
}

func (m *packageMerge) findAdded() error {
	var conflicts []error
	for _, e := range m.entries {
		if listed := m.pkg.Bundle(e.Name); listed != nil && digestIn(listed.Image) == digestIn(e.Image) {
			continue
		}
		m.added = append(m.added, e)
		for _, d := range m.documents {
			if d.Schema != declcfg.SchemaBundle || (d.Name != e.Name && !sameVersion(m.pkg.Bundle(d.Name), e.listed)) {
				continue
			}
			conflicts = append(conflicts, fmt.Errorf(
				"%s: the catalog has other content as %s %s; give the bundle a new version, or replace that with --force", e.dir, e.Package, e.Version))
			m.replaced = append(m.replaced, d.Name)
			m.edits.replace(d, nil)
		}
	}
	if m.force {
		return nil
	}
	return errors.Join(conflicts...)
}

func digestIn(ref string) string {
	_, digest, _ := strings.Cut(ref, "@")
	return digest
}

// sameVersion takes a nil a for a bundle that cannot be read.
func sameVersion(a, b *catalog.Bundle) bool {
	if a == nil {
		return false
	}
	renamed := *a
	renamed.Name = b.Name
	return renamed.Compare(b) == 0
}

// updateDefaultChannel lets a new newest bundle name the default. channels are all that the package now has.
func (m *packageMerge) updateDefaultChannel(channels []string) error {
	newest := m.added[len(m.added)-1]
	wanted := m.pkg.DefaultChannel
	if wanted != "" && !slices.Contains(channels, wanted) {
		wanted = newest.Channels[0]
	}
	switch {
	case !m.isNewest(newest) || newest.DefaultChannel == "":
	case slices.Contains(channels, newest.DefaultChannel):
		wanted = newest.DefaultChannel
	default:
		m.warnings = append(m.warnings, unknownDefault(newest, cmp.Or(wanted, "none")))
	}
	if wanted == m.pkg.DefaultChannel {
		return nil
	}
	for _, d := range m.documents {
		if d.Schema != declcfg.SchemaPackage {
			continue
		}
		if err := m.edits.setField(d, "defaultChannel", toJSON(wanted)); err != nil {
			return err
		}
	}
	return nil
}

// isNewest reports whether no channel of the package has a bundle that comes after e.
func (m *packageMerge) isNewest(e *entry) bool {
	entries := declaredEdges(m.added)
	for _, c := range m.pkg.Channels {
		entries = append(entries, m.remaining(c)...)
	}
	order := catalog.NewOrder(entries)
	return !slices.ContainsFunc(entries, func(other catalog.Entry) bool { return order.Compare(other.Bundle, e.listed) > 0 })
}

// object is JSON whose fields stay as they are, whether or not this program knows them.
type object map[string]json.RawMessage

func (o object) text(field string) string {
	var text string
	_ = json.Unmarshal(o[field], &text) // An absent field is empty.
	return text
}

func toJSON[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // Text, and what was decoded from JSON, always encodes.
	return data
}
