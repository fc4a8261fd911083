// Package bundle turns the files of an operator bundle into Kubernetes
// objects. It reads the registry+v1 and plain+v0 formats, and needs no cluster.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// Bundle is a loaded bundle. It is safe for concurrent use.
type Bundle struct {
	// Package is from metadata/annotations.yaml, and Name and Version are from
	// the ClusterServiceVersion. Each is empty where the bundle does not say.
	Package, Name, Version string
	// MinKubeVersion is as the ClusterServiceVersion spells it, or empty.
	MinKubeVersion string

	// suggestedNamespace is empty if the vendor suggests none that can be used.
	suggestedNamespace string
	// csv is nil for plain+v0.
	csv       *csv
	manifests []*manifest
	declared  declarations
	warnings  []string
	// refusal is the first thing that the bundle asks for and would not get, or nil.
	refusal error
}

// Load reads the bundle at the root of fsys. It is registry+v1 if its manifests
// include a ClusterServiceVersion, and otherwise plain+v0. The manifests are in
// manifests/ or, with no such folder, at the root; metadata/ is optional.
// An error names the file and the cause.
func Load(fsys fs.FS) (*Bundle, error) {
	b, err := LoadLenient(fsys)
	if err != nil {
		return nil, err
	}
	if b.refusal != nil {
		return nil, b.refusal
	}
	return b, nil
}

// LoadLenient is Load for content that may be installed already. A fault that
// only makes the bundle get less than it asks for is left for Render to report,
// which it does unless Options.Accepted is set.
func LoadLenient(fsys fs.FS) (*Bundle, error) {
	b, err := load(fsys)
	if err != nil {
		return nil, oneLine(err)
	}
	b.refusal = oneLine(b.refusal)
	return b, nil
}

// lineError keeps the names and keys of a bundle from starting a line of their own in a message.
type lineError struct{ error }

func (e lineError) Error() string { return printable.Line(e.error.Error()) }
func (e lineError) Unwrap() error { return e.error }

func oneLine(err error) error {
	if err == nil {
		return nil
	}
	return lineError{err}
}

func load(fsys fs.FS) (*Bundle, error) {
	var budget yamldoc.Budget
	declared, err := readDeclarations(fsys, &budget)
	if err != nil {
		return nil, err
	}
	format := declared.annotation("mediatype")
	if format != "" && format != "registry+v1" && !strings.HasPrefix(format, "plain") {
		return nil, fmt.Errorf("%s: the format is %q, and only registry+v1 and plain+v0 can be installed", declared.annotationsFile, format)
	}
	files, err := readManifests(fsys, &budget)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Package: declared.annotation("package"), declared: declared}
	for _, file := range files {
		b.warnings = append(b.warnings, file.warnings...)
		b.refusal = cmp.Or(b.refusal, file.refusal)
		for _, m := range file.manifests {
			if err := b.add(m); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case b.csv == nil && format == "registry+v1":
		return nil, fmt.Errorf("%s says registry+v1, but no file in manifests/ holds a ClusterServiceVersion", declared.annotationsFile)
	case b.csv == nil && len(b.manifests) == 0:
		return nil, errors.New("found no Kubernetes objects: a bundle keeps them in manifests/, as YAML or JSON")
	}
	return b, nil
}

func (b *Bundle) add(m *manifest) error {
	if !isCSV(m) {
		b.manifests = append(b.manifests, m)
		b.refusal = cmp.Or(b.refusal, m.refusal)
		return nil
	}
	if b.csv != nil {
		return fmt.Errorf("%s: a bundle has one ClusterServiceVersion, and %s holds another", m.file, b.csv.file)
	}
	c, warnings, err := parseCSV(m)
	if err != nil {
		return err
	}
	b.csv, b.Name, b.Version = c, c.Metadata.Name, strings.TrimSpace(c.Spec.Version)
	b.MinKubeVersion = strings.TrimSpace(c.Spec.MinKubeVersion)
	b.refusal = cmp.Or(b.refusal, c.refusal)
	b.suggestedNamespace, _ = c.suggestion()
	b.warnings = append(b.warnings, warnings...)
	return nil
}

// DefaultNamespace is where the bundle is installed unless told otherwise: its
// suggestion, or else <package>-system, with fallbackName for a missing package.
func (b *Bundle) DefaultNamespace(fallbackName string) string {
	if b.suggestedNamespace != "" {
		return b.suggestedNamespace
	}
	name := asLabel(cmp.Or(b.Package, fallbackName, "bundle"), "-system")
	if strings.HasPrefix(name, "kube-") {
		// Kubernetes reserves the prefix, and a package called kube must not land in kube-system.
		return asLabel("operator-"+strings.TrimSuffix(name, "-system"), "-system")
	}
	return name
}
