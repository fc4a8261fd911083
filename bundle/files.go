package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// The limits on the manifests of one bundle. Those on one file are yamldoc's.
const (
	maxFiles = 5000
	maxBytes = 64 << 20
)

// manifestFile is what one file holds.
type manifestFile struct {
	name      string
	manifests []*manifest
	warnings  []string
	// err says why the file cannot be read, and refusal what it holds that would be lost.
	err, refusal error
}

// readManifests parses the files under manifests/, or with no such folder, under the root.
func readManifests(fsys fs.FS, budget *yamldoc.Budget) ([]*manifestFile, error) {
	root := "manifests"
	if info, err := fs.Stat(fsys, root); err != nil || !info.IsDir() {
		root = "."
	}
	files, strays, err := walk(fsys, root)
	if err != nil {
		return nil, err
	}
	var (
		group  errgroup.Group
		failed atomic.Bool
	)
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	// Files start in order, so the first that fails is always among those read.
	for _, file := range files {
		if failed.Load() {
			break
		}
		group.Go(func() error {
			file.err = file.read(fsys, budget)
			if file.err != nil {
				failed.Store(true)
			}
			return file.err
		})
	}
	if group.Wait() != nil {
		return nil, files[slices.IndexFunc(files, func(f *manifestFile) bool { return f.err != nil })].err
	}
	return append(files, checkStrays(fsys, strays)...), nil
}

func readDocuments(fsys fs.FS, name string, budget *yamldoc.Budget) ([]any, error) {
	data, err := readFile(fsys, name)
	if err != nil {
		return nil, err
	}
	return parseDocuments(name, data, budget)
}

// readFile reads no more than it takes to see that a file is too large, in any encoding.
func readFile(fsys fs.FS, name string) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(yamldoc.Text(file), yamldoc.MaxSize+1))
}

func parseDocuments(name string, data []byte, budget *yamldoc.Budget) ([]any, error) {
	documents, err := budget.Read(bytes.NewReader(data))
	// Which file ends the budget depends on timing, and a message must not.
	if err != nil && !errors.Is(err, yamldoc.ErrBudget) {
		err = fmt.Errorf("%s: %w", name, withoutAlias(err, data))
	}
	return documents, err
}

// read takes any file that holds objects, and insists only where the name promises them.
func (f *manifestFile) read(fsys fs.FS, budget *yamldoc.Budget) error {
	data, err := readFile(fsys, f.name)
	if err != nil {
		return err
	}
	promised := promisesObjects(f.name)
	documents, err := parseDocuments(f.name, data, budget)
	switch {
	case err != nil && (promised || errors.Is(err, yamldoc.ErrBudget)):
		return err
	case err != nil:
		f.warnings = append(f.warnings, fmt.Sprintf("skipped %v", err))
		if countObjects(data) > 0 {
			f.refusal = err
		}
	case len(documents) == 0:
		f.warnings = append(f.warnings, fmt.Sprintf("skipped %s: it is empty", f.name))
	case countObjects(data) > len(documents):
		f.refusal = fmt.Errorf("%s: one document holds several objects, and only the last would count: put a line of --- between them", f.name)
	default:
		if err := checkNextLine(data); err != nil {
			f.refusal = fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return f.add(documents, promised)
}

func promisesObjects(name string) bool {
	return slices.Contains([]string{".json", ".yaml", ".yml"}, strings.ToLower(path.Ext(name)))
}

// countObjects says how many objects a person would see in YAML, whether or not it parses. A script has none.
func countObjects(data []byte) int {
	if bytes.HasPrefix(data, []byte("#!")) {
		return 0
	}
	var kinds, metadata int
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte("kind:")) {
			kinds++
		} else if bytes.HasPrefix(line, []byte("metadata:")) {
			metadata++
		}
	}
	return min(kinds, metadata)
}

// checkNextLine refuses a bare U+0085 in YAML, which parsers turn into a space or a line feed.
func checkNextLine(data []byte) error {
	before, _, found := bytes.Cut(data, []byte("\u0085"))
	if !found || yamldoc.IsJSON(data) {
		return nil
	}
	return fmt.Errorf(`line %d holds the character U+0085, which YAML takes for a line break: write it as \u0085, within double quotes`,
		bytes.Count(before, []byte("\n"))+1)
}

func (f *manifestFile) add(documents []any, promised bool) error {
	for _, document := range documents {
		if items, ok := document.([]any); ok {
			document = tree{"kind": "List", "items": items}
		}
		t, isMapping := document.(tree)
		kind, _ := t["kind"].(string)
		var err error
		switch {
		case strings.HasSuffix(kind, "List") && (kind == "List" || list(t, "items") != nil):
			err = f.addList(t, promised)
		case kind == "" && (t["apiVersion"] != nil || t["metadata"] != nil):
			err = fmt.Errorf("%s: an object has no kind", f.name)
		case !isMapping && promised:
			err = fmt.Errorf("%s: holds bare text where a Kubernetes object belongs", f.name)
		case kind == "" || strings.HasPrefix(text(t, "apiVersion"), "kustomize.config.k8s.io/"):
			f.warnings = append(f.warnings, fmt.Sprintf("skipped %s: not a Kubernetes object", f.name))
		default:
			err = f.addObject(newManifest(f.name, t))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *manifestFile) addList(t tree, promised bool) error {
	for key, value := range t {
		_, isList := value.([]any)
		expected := key == "apiVersion" || key == "kind" || key == "metadata" || key == "items" && isList
		if !expected && !isEmpty(value) && len(list(t, "items")) == 0 {
			f.refusal = fmt.Errorf("%s: a List must hold its objects in a list under the key items", f.name)
		}
	}
	return f.add(list(t, "items"), promised)
}

func (f *manifestFile) addObject(m *manifest) error {
	f.manifests = append(f.manifests, m)
	if isCSV(m) {
		return nil
	}
	warnings, err := m.prepare()
	f.warnings = append(f.warnings, warnings...)
	return err
}
