package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/source/store"
	"github.com/waybill-dev/waybill/test/harness"
)

// kinds are all that a story makes, by API version.
var kinds = map[string][]string{
	"v1":                              {"Namespace", "ServiceAccount", "Service", "ConfigMap", "Secret"},
	"apps/v1":                         {"Deployment"},
	"rbac.authorization.k8s.io/v1":    {"Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"},
	"apiextensions.k8s.io/v1":         {"CustomResourceDefinition"},
	"admissionregistration.k8s.io/v1": {"ValidatingWebhookConfiguration"},

	"operators.operatorframework.io/v1alpha1": {"Operator", "BundleDeployment"},
}

// snapshot returns, for each member, the text of its objects and stored bundles
// by kind and name, with nothing in it that tells one member from another.
func (f *fleet) snapshot(ctx context.Context) (map[string]map[string]string, error) {
	found := map[string][]unstructured.Unstructured{}
	for apiVersion, kinds := range kinds {
		for _, kind := range kinds {
			list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
			if err := env.Client.List(ctx, list); err != nil {
				return nil, err
			}
			for _, obj := range list.Items {
				pkg := packageName.FindString(fmt.Sprint(obj.GetNamespace(), obj.GetName(), obj.GetAnnotations()))
				found[pkg] = append(found[pkg], obj)
			}
		}
	}
	snapshot := map[string]map[string]string{}
	for _, m := range f.members {
		texts, err := f.texts(ctx, m.pkg, found[m.pkg])
		if err != nil {
			return nil, err
		}
		snapshot[m.pkg] = texts
	}
	return snapshot, nil
}

func (f *fleet) texts(ctx context.Context, pkg string, objects []unstructured.Unstructured) (map[string]string, error) {
	aliases := f.aliases(pkg, objects)
	normal := func(text string) string { return hashOrTime.ReplaceAllString(aliases.Replace(text), "*") }
	texts := map[string]string{}
	for _, obj := range objects {
		name, digest := obj.GetKind()+" "+obj.GetName(), obj.GetAnnotations()["store.waybill.dev/digest"]
		if digest != "" {
			files, err := storedFiles(ctx, pkg, digest)
			if err != nil {
				return nil, fmt.Errorf("%s of %s: %w", name, pkg, err)
			}
			texts[normal("stored "+digest)] = normal(files)
			name += " of " + digest
			delete(obj.Object, "data")
		}
		strip(&obj)
		text, err := json.MarshalIndent(obj.Object, "", " ")
		if err != nil {
			return nil, err
		}
		texts[normal(name)] += normal(string(text))
	}
	return texts, nil
}

var hashOrTime = regexp.MustCompile(`\b[0-9a-f]{8,}\b|\d{4}-\d\d-\d\dT[\d:]{8}Z`)

// aliases name the values that are a member's own. A value that should agree
// with another, as a webhook's CA with its Secret's, gets its alias only if it does.
func (f *fleet) aliases(pkg string, objects []unstructured.Unstructured) *strings.Replacer {
	pairs := []string{pkg, "PKG", f.catalog.Name, "CATALOG"}
	alias := func(value, name string) {
		if value != "" {
			pairs = append(pairs, value, name)
		}
	}
	for _, b := range f.published {
		if _, digest, _ := strings.Cut(b.Image, "@"); b.Package == pkg {
			alias(digest, b.Version)
		}
	}
	for _, obj := range objects {
		if obj.GetKind() == "Operator" {
			alias(string(obj.GetUID()), "OPERATOR")
		}
		alias(obj.GetAnnotations()[live.OwnerAnnotation(pkg)], "CONTENT OF "+obj.GetKind())
		if obj.Object["type"] == "kubernetes.io/tls" {
			trust, _, _ := strings.Cut(obj.GetAnnotations()[v1alpha1.TrustAnnotation], "-") // The rest marks the Secret's layout.
			alias(trust, "TRUST")
			alias(obj.GetAnnotations()[v1alpha1.ServingAnnotation], "SERVING")
			for _, key := range []string{"ca.crt", "tls.crt", "tls.key"} {
				value, _, _ := unstructured.NestedString(obj.Object, "data", key)
				alias(value, key)
			}
		}
	}
	return strings.NewReplacer(pairs...)
}

// strip takes out what the cluster chooses. Generations stay, so that a workload
// that was restarted once too often shows, and so do the fields that each apply owns.
func strip(obj *unstructured.Unstructured) {
	obj.SetUID("")
	obj.SetResourceVersion("")
	unstructured.RemoveNestedField(obj.Object, "spec", "clusterIP")
	unstructured.RemoveNestedField(obj.Object, "spec", "clusterIPs")
	managers := obj.GetManagedFields()
	obj.SetManagedFields(nil)
	for _, manager := range managers {
		if manager.Operation == "Apply" {
			obj.Object["applied by "+manager.Manager] = manager.FieldsV1
		}
	}
	if obj.GetKind() != "Operator" && obj.GetKind() != "BundleDeployment" {
		delete(obj.Object, "status")
	}
}

// storedFiles reads a bundle back as the controller would.
func storedFiles(ctx context.Context, pkg, digest string) (string, error) {
	archive, err := store.New(env.Client, harness.Namespace).Get(ctx, pkg, digest)
	if err != nil {
		return "", err
	}
	files, err := archive.Files()
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		fmt.Fprintf(&text, "%s, %d bytes:\n%.4096s\n", path, len(data), data)
		return err
	})
	return text.String(), err
}

// compare says where each object first differs from the undisturbed run's.
func compare(want, got map[string]string) error {
	both := maps.Clone(want)
	maps.Copy(both, got)
	var differences []error
	for _, name := range slices.Sorted(maps.Keys(both)) {
		a, b := want[name], got[name]
		if a == b {
			continue
		}
		var at int
		for at < min(len(a), len(b)) && a[at] == b[at] {
			at++
		}
		from := max(at-200, 0)
		differences = append(differences, fmt.Errorf("%s should have:\n%.400s\nand has:\n%.400s", name, a[from:], b[from:]))
	}
	return errors.Join(differences...)
}
