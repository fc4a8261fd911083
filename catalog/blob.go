package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"github.com/operator-framework/operator-registry/alpha/property"

	"github.com/waybill-dev/waybill/internal/printable"
)

// Limits on the prose that the index keeps.
const (
	// maxProseBytes is how much of a text is looked at to find its start.
	maxProseBytes   = 64 << 10
	maxSummaryBytes = 300
	maxMessageBytes = 1000
)

// Limits on what takes far more memory once it is parsed.
const (
	maxSkipRangeBytes = 4 << 10
	// maxStoredBytes bounds the APIs and requirements of a bundle. Its BundleDeployment holds them several times.
	maxStoredBytes = 256 << 10
)

type digest = [sha256.Size]byte

// blob is what the index keeps of one document. It does not depend on where the
// document is, or on any other, so that the next load can use it again.
type blob struct {
	schema, pkg, name string
	// content is the same for documents that differ only in layout.
	content digest
	// err says why the blob is unusable, and warnings which parts of it are.
	err      error
	warnings []string

	defaultChannel string
	description    string
	entries        []blobEntry
	bundle         *Bundle
	deprecations   []declcfg.DeprecationEntry
}

// blobEntry is an Entry whose bundle is known only by name.
type blobEntry struct {
	name string
	Entry
}

// parseBlob also returns the document as JSON, which is nil if the blob is unusable.
func parseBlob(document []byte) (b *blob, data []byte) {
	err := readDocument(document, func(meta *declcfg.Meta) error {
		b, data = newBlob(meta), meta.Blob
		return b.decode(meta.Blob)
	})
	if b == nil {
		b = newBlob(guessMeta(document))
	}
	if err != nil {
		b.err, data = err, nil
	}
	if checkName("", b.pkg, maxNameBytes) != nil {
		b.pkg = "" // The index must not list a package of that name.
	}
	return b, data
}

func newBlob(meta *declcfg.Meta) *blob {
	b := &blob{schema: meta.Schema, pkg: meta.Package, name: meta.Name, content: sha256.Sum256(meta.Blob)}
	if b.schema == declcfg.SchemaPackage {
		b.pkg = b.name
	}
	return b
}

func (b *blob) decode(data []byte) error {
	var decode func([]byte) error
	switch b.schema {
	case "":
		return errors.New("it has no schema; list other files in .indexignore")
	case declcfg.SchemaPackage:
		decode = b.decodePackage
	case declcfg.SchemaChannel:
		decode = b.decodeChannel
	case declcfg.SchemaBundle:
		decode = b.decodeBundle
	case declcfg.SchemaDeprecation:
		decode = b.decodeDeprecations
	default: // anyone may add schemas of their own
		b.pkg = ""
		return nil
	}
	switch {
	case b.name == "" && b.schema != declcfg.SchemaDeprecation:
		return errors.New("it has no name")
	case b.pkg == "":
		return errors.New("it names no package")
	}
	if err := checkName("its package's name", b.pkg, maxNameBytes); err != nil {
		return err
	}
	if !packageName.MatchString(b.pkg) {
		return errPackageName
	}
	if err := decode(data); err != nil {
		return err
	}
	return checkName("its name", b.name, maxNameBytes)
}

func (b *blob) decodePackage(data []byte) error {
	var p struct {
		DefaultChannel string `json:"defaultChannel"`
		Description    string `json:"description"`
	}
	if err := unmarshal(data, &p); err != nil {
		return err
	}
	b.defaultChannel = p.DefaultChannel
	b.description = shorten(heading.ReplaceAllString(printable.Truncate(p.Description, maxProseBytes), ""), maxSummaryBytes)
	return nil
}

func (b *blob) decodeChannel(data []byte) error {
	var c declcfg.Channel
	if err := unmarshal(data, &c); err != nil {
		return err
	}
	for _, e := range c.Entries {
		entry := Entry{Replaces: e.Replaces, Skips: e.Skips}
		if len(e.SkipRange) > maxSkipRangeBytes {
			return fmt.Errorf("the skipRange of %s is longer than %d KiB", e.Name, maxSkipRangeBytes>>10)
		}
		if e.SkipRange != "" {
			if inRange, err := parseRange(e.SkipRange); err != nil {
				b.warnings = append(b.warnings, fmt.Sprintf("the skipRange of %s is ignored: %v", e.Name, err))
			} else {
				entry.SkipRange, entry.inSkipRange = e.SkipRange, inRange
			}
		}
		b.entries = append(b.entries, blobEntry{e.Name, entry})
	}
	return nil
}

func (b *blob) decodeDeprecations(data []byte) error {
	var d declcfg.Deprecation
	if err := unmarshal(data, &d); err != nil {
		return err
	}
	for _, entry := range d.Entries {
		entry.Message = cmp.Or(shorten(entry.Message, maxMessageBytes), "The vendor gives no reason.")
		b.deprecations = append(b.deprecations, entry)
	}
	return nil
}

func (b *blob) decodeBundle(data []byte) error {
	var raw declcfg.Bundle
	if err := unmarshal(data, &raw); err != nil {
		return err
	}
	b.bundle = &Bundle{Package: b.pkg, Name: b.name, Image: raw.Image}
	var rest []Property
	var csv csvFacts
	count := map[string]int{}
	storedBytes := 0
	for _, p := range raw.Properties {
		count[p.Type]++
		if isStored(p.Type) {
			storedBytes += len(p.Value)
		}
		var err error
		switch p.Type {
		case property.TypePackage:
			err = b.bundle.setVersion(p.Value)
		case property.TypeCSVMetadata:
			err = unmarshal(p.Value, &csv)
		case property.TypeBundleObject:
			err = csv.readObject(p.Value)
		default:
			rest = append(rest, Property{Type: p.Type, Value: string(p.Value)})
		}
		if err != nil {
			return fmt.Errorf("property %s: %w", p.Type, err)
		}
	}
	switch {
	case count[property.TypePackage] != 1:
		return errors.New("it needs exactly one olm.package property, to give its version")
	case raw.Image == "" && count[property.TypeBundleObject] == 0:
		return errors.New("it has neither an image nor olm.bundle.object properties")
	case storedBytes > maxStoredBytes:
		return fmt.Errorf("its APIs and requirements are larger than %d KiB in all", maxStoredBytes>>10)
	}
	b.description = shorten(cmp.Or(csv.Annotations.Description, csv.DisplayName), maxSummaryBytes)
	if csv.MinKubeVersion != "" {
		var err error
		if b.bundle.MinKubeVersion, err = ParseKubeVersion(csv.MinKubeVersion); err != nil {
			b.warnings = append(b.warnings, fmt.Sprintf("its minKubeVersion is ignored: %v", err))
		}
	}
	if err := b.bundle.setProperties(rest); err != nil {
		return err
	}
	warnings, err := validateRules(rulesOf(b.bundle.Requires))
	if err != nil {
		return fmt.Errorf("property %s: %w", property.TypeConstraint, err)
	}
	b.warnings = append(b.warnings, warnings...)
	return b.bundle.checkNames()
}

func (b *Bundle) setVersion(value json.RawMessage) (err error) {
	var p property.Package
	if err := unmarshal(value, &p); err != nil {
		return err
	}
	if p.PackageName != "" && p.PackageName != b.Package {
		return fmt.Errorf("it names another package, %s", p.PackageName)
	}
	if len(p.Version)+len(p.Release) > maxNameBytes {
		return fmt.Errorf("its version and release are longer than %d bytes", maxNameBytes)
	}
	if p.Release != "" {
		b.release = strings.Split(p.Release, ".")
	}
	b.Version, err = parseVersion(p.Version)
	return err
}

// subject names the blob in a problem.
func (b *blob) subject() string {
	known := []string{declcfg.SchemaPackage, declcfg.SchemaChannel, declcfg.SchemaBundle}
	switch {
	case b.schema == declcfg.SchemaDeprecation:
		return "the list of deprecations"
	case b.name == "" || !slices.Contains(known, b.schema):
		return "a document"
	}
	return strings.TrimPrefix(b.schema, "olm.") + " " + shorten(b.name, maxNameBytes)
}

// heading matches a Markdown heading, which says nothing of the package.
var heading = regexp.MustCompile(`(?m)^#.*$`)

// shorten returns the start of text on one line, safe to print, and in memory of its own.
func shorten(text string, limit int) string {
	words := strings.Fields(printable.Truncate(text, maxProseBytes))
	return strings.Clone(printable.Truncate(printable.Line(strings.Join(words, " ")), limit))
}
