package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// Metadata is what a catalog says of a bundle, besides the Bundle's own
// Package, Name and Version.
type Metadata struct {
	// Channels are in the bundle's order. DefaultChannel may be empty.
	Channels       []string
	DefaultChannel string
	// The upgrade edges that lead to the bundle.
	Replaces  string
	Skips     []string
	SkipRange string

	MinKubeVersion string
	DisplayName    string
	Description    string

	// Properties hold olm.package, olm.gvk, olm.gvk.required,
	// olm.package.required, olm.csv.metadata and whatever the bundle declares,
	// each once, in order of type and value.
	Properties []Property
	// Warnings name the declarations that could not be read. Properties lacks them, so the bundle must not be published.
	Warnings []string
}

// Property is a typed fact about a bundle.
type Property struct {
	Type  string          `json:"type"`
	Value json.RawMessage `json:"value"`
}

// declarations is what metadata/ holds.
type declarations struct {
	annotations              tree
	annotationsFile          string
	dependencies, properties []tree
	warnings                 []string
}

// readDeclarations knows a file by its content, as opm does.
func readDeclarations(fsys fs.FS, budget *yamldoc.Budget) (declarations, error) {
	var d declarations
	if _, err := fs.Lstat(fsys, "metadata"); errors.Is(err, fs.ErrNotExist) {
		return d, nil // The folder is optional.
	}
	if info, err := fs.Stat(fsys, "metadata"); err != nil || !info.IsDir() {
		return d, err
	}
	files, err := listFiles(fsys, "metadata")
	if err != nil {
		return d, err
	}
	for _, file := range files {
		isAnnotations := strings.HasPrefix(path.Base(file.name), "annotations.y")
		documents, err := readDocuments(fsys, file.name, budget)
		if err != nil && isAnnotations || errors.Is(err, yamldoc.ErrBudget) {
			return d, err
		} else if err != nil && mayDeclare(file.name) {
			d.warnings = append(d.warnings, err.Error())
		}
		declaredBefore := len(d.dependencies) + len(d.properties)
		for _, document := range documents {
			t, _ := document.(tree)
			if found := at(t, "annotations"); found != nil && (d.annotations == nil || isAnnotations && d.annotationsFile != file.name) {
				d.annotations, d.annotationsFile = found, file.name
			}
			d.dependencies = append(d.dependencies, d.readList(file.name, t, "dependencies")...)
			d.properties = append(d.properties, d.readList(file.name, t, "properties")...)
		}
		if len(d.dependencies)+len(d.properties) > declaredBefore || err == nil && namesDeclarations(file.name) {
			d.checkRepeatedKeys(fsys, file.name)
		}
		if isAnnotations && d.annotations == nil {
			return d, fmt.Errorf("%s: must hold a mapping under the key annotations", file.name)
		}
	}
	return d, nil
}

// mayDeclare is false for a licence, a Dockerfile and whatever else nobody takes for YAML.
func mayDeclare(file string) bool { return promisesObjects(file) || namesDeclarations(file) }

func namesDeclarations(file string) bool {
	name := strings.ToLower(path.Base(file))
	return strings.HasPrefix(name, "dependenc") || strings.HasPrefix(name, "propert")
}

// checkRepeatedKeys finds the missing dash that makes one dependency of two.
func (d *declarations) checkRepeatedKeys(fsys fs.FS, file string) {
	data, err := readFile(fsys, file)
	if err == nil {
		err = yamldoc.CheckRepeatedKeys(data)
	}
	if err != nil {
		d.warnings = append(d.warnings, fmt.Sprintf("%s: %v", file, err))
	}
}

// readList returns the mappings under key, and warns if the file means to declare something else there.
func (d *declarations) readList(file string, document tree, key string) []tree {
	value := document[key]
	items, isList := value.([]any)
	mappings := each(document, key)
	_, hasDependencies := document["dependencies"]
	_, hasProperties := document["properties"]
	declaresNothing := strings.HasPrefix(path.Base(file), key+".") && !hasDependencies && !hasProperties
	if declaresNothing || (value != nil && !isList) || len(mappings) < len(items) {
		d.warnings = append(d.warnings, fmt.Sprintf("%s: must hold a list under the key %s, each item with a type and a value", file, key))
	}
	return mappings
}

func (d *declarations) annotation(name string) string {
	return strings.TrimSpace(text(d.annotations, "operators.operatorframework.io.bundle."+name+".v1"))
}

// Metadata derives the bundle's catalog entry, as opm does. It fails for a
// bundle that lacks a ClusterServiceVersion, a package or a version.
func (b *Bundle) Metadata() (*Metadata, error) {
	switch {
	case b.csv == nil:
		return nil, errors.New("manifests/ holds no ClusterServiceVersion, so the bundle has no name and version for a catalog")
	case b.Package == "":
		return nil, errors.New("metadata/annotations.yaml must name the package, in operators.operatorframework.io.bundle.package.v1")
	case b.Version == "":
		return nil, b.csv.errorf("spec.version is missing")
	}
	spec := &b.csv.Spec
	m := &Metadata{
		DefaultChannel: b.declared.annotation("channel.default"),
		Replaces:       spec.Replaces,
		Skips:          slices.Clone(spec.Skips),
		SkipRange:      b.csv.Metadata.Annotations["olm.skipRange"],
		MinKubeVersion: spec.MinKubeVersion,
		DisplayName:    spec.DisplayName,
		Description:    spec.Description,
		Warnings:       slices.Clone(b.declared.warnings),
	}
	for channel := range strings.SplitSeq(b.declared.annotation("channels"), ",") {
		channel = strings.TrimSpace(channel)
		if channel != "" && !slices.Contains(m.Channels, channel) {
			m.Channels = append(m.Channels, channel)
		}
	}
	m.add("olm.package", packageValue{PackageName: b.Package, Version: b.Version, Release: spec.Release})
	summary := csvValue{
		Description: spec.Description, DisplayName: spec.DisplayName, InstallModes: spec.InstallModes, MinKubeVersion: spec.MinKubeVersion,
	}
	summary.Annotations.Description = b.csv.Metadata.Annotations["description"]
	m.add("olm.csv.metadata", summary)
	m.addAPIs(b)
	m.addDeclared(b)
	compare := func(a, b Property) int { return cmp.Or(cmp.Compare(a.Type, b.Type), bytes.Compare(a.Value, b.Value)) }
	slices.SortFunc(m.Properties, compare)
	m.Properties = slices.CompactFunc(m.Properties, func(a, b Property) bool { return compare(a, b) == 0 })
	return m, nil
}

type packageValue struct {
	PackageName  string `json:"packageName"`
	Version      string `json:"version,omitempty"`
	Release      string `json:"release,omitempty"`
	VersionRange string `json:"versionRange,omitempty"`
}

type gvkValue struct {
	Group   string `json:"group"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
}

func gvkOf(t tree) gvkValue { return gvkValue{text(t, "group"), text(t, "kind"), text(t, "version")} }

type csvValue struct {
	Annotations struct {
		Description string `json:"description,omitempty"`
	} `json:"annotations,omitzero"`
	Description    string            `json:"description,omitempty"`
	DisplayName    string            `json:"displayName,omitempty"`
	InstallModes   []olm.InstallMode `json:"installModes,omitempty"`
	MinKubeVersion string            `json:"minKubeVersion,omitempty"`
}

func (m *Metadata) add(propertyType string, value any) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil || propertyType == "" || value == nil {
		m.Warnings = append(m.Warnings, fmt.Sprintf("a property or dependency of type %q lacks a type or a value", propertyType))
		return
	}
	m.Properties = append(m.Properties, Property{Type: propertyType, Value: bytes.TrimSpace(data.Bytes())})
}

func (m *Metadata) addAPIs(b *Bundle) {
	for _, crd := range b.manifests {
		if crd.kind() != kindCRD {
			continue
		}
		for _, version := range each(crd.spec(), "versions") {
			m.add("olm.gvk", gvkValue{text(crd.spec(), "group"), text(at(crd.spec(), "names"), "kind"), text(version, "name")})
		}
	}
	for _, api := range b.csv.Spec.APIServices.Owned {
		m.add("olm.gvk", gvkValue{api.Group, api.Kind, api.Version})
	}
	for _, api := range b.csv.Spec.APIServices.Required {
		m.add("olm.gvk.required", gvkValue{api.Group, api.Kind, api.Version})
	}
	for _, api := range b.csv.Spec.CRDs.Required {
		_, group, _ := strings.Cut(api.Name, ".")
		m.add("olm.gvk.required", gvkValue{group, api.Kind, api.Version})
	}
}

// declaredProperties are those of metadata/ and of the ClusterServiceVersion's annotation, as far as that can be read.
func (b *Bundle) declaredProperties() ([]tree, error) {
	written := b.csv.Metadata.Annotations["olm.properties"]
	if written == "" {
		return b.declared.properties, nil
	}
	var annotated []tree
	decoder := json.NewDecoder(strings.NewReader(written))
	decoder.UseNumber()
	err := decoder.Decode(&annotated)
	return slices.Concat(b.declared.properties, annotated), err
}

func (m *Metadata) addDeclared(b *Bundle) {
	properties, err := b.declaredProperties()
	if err != nil {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s: the annotation olm.properties is not a JSON list of properties", b.csv.file))
	}
	for _, property := range properties {
		switch propertyType := text(property, "type"); propertyType {
		case "olm.package", "olm.csv.metadata":
			// A bundle has one of each, and its own files decide them.
		case "olm.gvk", "olm.gvk.required":
			m.add(propertyType, gvkOf(at(property, "value")))
		default:
			m.add(propertyType, property["value"])
		}
	}
	for _, dependency := range b.declared.dependencies {
		value := at(dependency, "value")
		switch dependencyType := text(dependency, "type"); dependencyType {
		case "olm.package":
			if value["version"] == nil && len(value) > 1 {
				m.Warnings = append(m.Warnings, fmt.Sprintf("the dependency on %q must give its range under the key version", text(value, "packageName")))
			}
			m.add("olm.package.required", packageValue{PackageName: text(value, "packageName"), VersionRange: text(value, "version")})
		case "olm.gvk":
			m.add("olm.gvk.required", gvkOf(value))
		case "olm.label":
			m.add("olm.label.required", dependency["value"])
		case "", "olm.constraint", "olm.package.required", "olm.gvk.required", "olm.label.required":
			m.add(dependencyType, dependency["value"])
		default:
			m.Warnings = append(m.Warnings, fmt.Sprintf("a dependency has the type %q, and not olm.package, olm.gvk, olm.label or olm.constraint", dependencyType))
		}
	}
}
