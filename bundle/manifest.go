package bundle

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/internal/printable"
)

// manifest is an object and the file that it comes from.
type manifest struct {
	Object
	file string
	// private is set where the object holds the user's values, which no message may quote.
	private bool
	// unasked is set on the objects of a Grant.
	unasked bool
	// refusal says what prepare left out and the object cannot do without, or is nil.
	refusal error
}

func newManifest(file string, t tree) *manifest {
	return &manifest{file: file, Object: Object{Unstructured: &unstructured.Unstructured{Object: t}}}
}

func (m *manifest) tree() tree             { return m.Unstructured.Object }
func (m *manifest) spec() tree             { return at(m.tree(), "spec") }
func (m *manifest) kind() schema.GroupKind { return m.GroupVersionKind().GroupKind() }

// pod returns the pod template of a workload, or nil.
func (m *manifest) pod() tree {
	if path, ok := podPaths[m.kind()]; ok {
		return at(m.tree(), path...)
	}
	return nil
}

// sayf words a warning or an error about the object.
func (m *manifest) sayf(format string, args ...any) string {
	return fmt.Sprintf("%s: %s %s: %s", m.file, m.GetKind(), text(at(m.tree(), "metadata"), "name"), fmt.Sprintf(format, args...))
}

func (m *manifest) errorf(format string, args ...any) error {
	return errors.New(m.sayf(format, args...))
}

// prepare makes an object as its vendor wrote it fit for a current API server.
func (m *manifest) prepare() (warnings []string, err error) {
	if text(m.tree(), "apiVersion") == "" {
		version, ok := soleVersionOf(m.GetKind())
		if !ok {
			return nil, m.errorf("apiVersion is missing")
		}
		m.SetAPIVersion(version.String())
		warnings = append(warnings, m.sayf("apiVersion is missing, and taken to be %s", version))
	}
	if m.GroupVersionKind().Version == "" {
		return nil, m.errorf("apiVersion %q is not of the form group/version", m.GetAPIVersion())
	}
	conversion, err := modernize(m)
	if err != nil {
		return nil, m.errorf("%v", err)
	}
	if conversion != "" {
		warnings = append(warnings, m.sayf("%s", conversion))
	}
	changes, err := m.normalize()
	if err != nil {
		return nil, m.errorf("%v", err)
	}
	if len(changes.unknown) > 0 {
		warnings = append(warnings, m.sayf("left out unknown fields: %s", some(paths(changes.unknown))))
	}
	if limits := m.droppedLimits(changes.unknown); len(limits) > 0 {
		m.refusal = m.errorf("%s", describeDropped(limits))
	}
	for _, name := range []string{m.GetAPIVersion(), m.GetKind(), m.GetNamespace(), m.GetName()} {
		if printable.Line(name) != name {
			m.refusal = fmt.Errorf("%s: %.253q holds a line break or a control character, and cannot name an object or its kind", m.file, name)
		}
	}
	if len(changes.repeated) > 0 {
		warnings = append(warnings, m.sayf("kept the last of repeated entries: %s", some(changes.repeated)))
	}
	return warnings, nil
}

// serverMetadata are the fields of metadata that make sense only in one cluster.
var serverMetadata = []string{
	"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generateName",
	"generation", "managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid",
}

// normalize leaves the fields that an applier may own, each of the right type.
func (m *manifest) normalize() (*conformer, error) {
	t := m.tree()
	delete(t, "status")
	for _, key := range serverMetadata {
		delete(at(t, "metadata"), key)
	}
	delete(at(t, "metadata", "annotations"), "kubectl.kubernetes.io/last-applied-configuration")

	goType := builtInTypes()[m.GroupVersionKind()]
	target := t
	if goType == nil {
		goType, target = reflect.TypeFor[metav1.PartialObjectMetadata](), tree{"metadata": t["metadata"]}
	}
	changes, err := (&conformer{private: m.private || m.kind() == kindSecret}).run(target, goType)
	if err != nil {
		return nil, err
	}
	if builtInTypes()[m.GroupVersionKind()] == nil {
		plain(t)
	}
	m.dropForeignFields()
	return changes, m.validate()
}

// scaffoldRoles are the ClusterRoles that kubebuilder writes alike for every
// project. Where a vendor gives them no prefix, only the labels that name the
// project would keep two bundles from sharing one.
var scaffoldRoles = []string{"metrics-auth-role", "metrics-reader", "proxy-role"}

// dropForeignFields removes placeholders for what the server or another controller fills in.
func (m *manifest) dropForeignFields() {
	t := m.tree()
	for _, config := range clientConfigs(m) {
		if ca, _ := base64.StdEncoding.DecodeString(text(config, "caBundle")); !bytes.Contains(ca, []byte("BEGIN CERTIFICATE")) {
			delete(config, "caBundle")
		}
	}
	switch m.kind() {
	case kindClusterRole:
		if t["aggregationRule"] != nil {
			delete(t, "rules")
		}
		if slices.Contains(scaffoldRoles, m.GetName()) {
			maps.DeleteFunc(at(t, "metadata", "labels"), func(key string, _ any) bool { return strings.HasPrefix(key, "app.kubernetes.io/") })
			if len(m.GetLabels()) == 0 {
				m.SetLabels(nil)
			}
		}
	case kindSecret:
		// The server never returns stringData, so nothing could tell that it is applied.
		values := at(t, "stringData")
		for key := range values {
			ensure(t, "data")[key] = base64.StdEncoding.EncodeToString([]byte(text(values, key)))
		}
		delete(t, "stringData")
	}
}

func podLabels(m *manifest) labels.Set { return labelSet(at(m.pod(), "metadata", "labels")) }

func labelSet(t tree) labels.Set {
	set := labels.Set{}
	for key := range t {
		set[key] = text(t, key)
	}
	return set
}

// clientConfigs returns the mappings in which an object names a Service and the CA to trust it by.
func clientConfigs(m *manifest) []tree {
	var configs []tree
	switch m.kind() {
	case kindValidating, kindMutating:
		for _, webhook := range each(m.tree(), "webhooks") {
			configs = append(configs, at(webhook, "clientConfig"))
		}
	case kindCRD:
		configs = append(configs, at(m.spec(), "conversion", "webhook", "clientConfig"))
	case kindAPIService:
		configs = append(configs, m.spec())
	}
	return slices.DeleteFunc(configs, func(config tree) bool { return config == nil })
}

// some lists the first few items, and counts the rest.
func some(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}
