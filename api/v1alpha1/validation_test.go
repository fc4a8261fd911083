package v1alpha1_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
)

var server client.Client

func TestMain(m *testing.M) {
	cluster, err := controlplane.Start(context.Background(), controlplane.Options{})
	if err != nil {
		log.Fatal(err)
	}
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	if server, err = client.New(cluster.Config, client.Options{Scheme: scheme, FieldValidation: metav1.FieldValidationStrict}); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := cluster.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// object makes an object of a kind from the fields of its spec, in YAML's flow style.
func object(t *testing.T, kind, spec string) *unstructured.Unstructured {
	t.Helper()
	var u unstructured.Unstructured
	text := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {generateName: test-}, spec: {%s}}", v1alpha1.GroupVersion, kind, spec)
	require.NoError(t, yaml.Unmarshal(text, &u))
	return &u
}

// assertVerdict wants no error where refusal is empty, and else one with those words.
func assertVerdict(t *testing.T, err error, refusal, input string) {
	t.Helper()
	if refusal == "" {
		assert.NoError(t, err, input)
	} else if assert.ErrorContains(t, err, refusal, input) {
		assert.True(t, apierrors.IsInvalid(err), "%s: %v", input, err)
	}
}

// try creates an object. One that is accepted must also fit the Go type, or it
// would break the controller's list of all of them.
func try(t *testing.T, kind, spec, refusal string) {
	t.Helper()
	u := object(t, kind, spec)
	err := server.Create(t.Context(), u, client.DryRunAll)
	assertVerdict(t, err, refusal, spec)
	if err == nil {
		typed, err := server.Scheme().New(u.GroupVersionKind())
		require.NoError(t, err)
		assert.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, typed), spec)
	}
}

const (
	accepted = ""
	anImage  = "source: {image: {ref: registry.example/a}}"
)

func TestVersions(t *testing.T) {
	for _, version := range []string{
		"1.2.3", "v1.2.3", "1.2", "1", "1.x", "1.2.X", "*", "~1.2", "~>1.2", "^1", "=1.2.3", "!=1.2.3",
		">=1, <2", ">=1,<2", ">=2.4 <3", ">= 1.2.3 < 2", " 1.2.3 ", "1.x || 2.x", "<1||>=2 <3", "1.2 - 1.4",
		">=1.0.0-0 <2.0.0", "1.15.1+x7095b76", "1.1.3-v2.6.4.final", "4.15.0-2024-10-16-184240", "3.14.1+0.1725401504.p",
	} {
		try(t, "Operator", fmt.Sprintf("packageName: a, version: %q", version), accepted)
		_, err := semver.NewConstraint(version)
		assert.NoError(t, err, "the resolver's grammar must know what the API server accepts")
	}
	try(t, "Operator", `packageName: a, version: ""`, accepted)

	for _, version := range []string{
		"1.2.3.4", "1..2.3", "1.2.3-beta!", "1.", ".1", "1.2.3-", "1.2.3+", "latest", "v", ">", ">>1", "<>1",
		"1 ||", "|| 1", "1 | 2", ">=1,", ">=1 && <2", "1.2.3\n", "“1.2.3”",
	} {
		try(t, "Operator", fmt.Sprintf("packageName: a, version: %q", version), "must be a version such as 1.2.3, or a range")
	}
	try(t, "Operator", "packageName: a, version: 1.10", "must be of type string")
}

func TestOperatorSpec(t *testing.T) {
	for spec, refusal := range map[string]string{
		"":                   "spec.packageName: Required value",
		"channel: stable":    "spec.packageName: Required value",
		`packageName: ""`:    "must be a package name",
		`packageName: "a b"`: "must be a package name",
		`packageName: a/b`:   "must be a package name",
		"packageName: " + strings.Repeat("a", 53): accepted,
		"packageName: Node_feature.v2":            accepted,
	} {
		try(t, "Operator", spec, refusal)
	}
	for spec, refusal := range map[string]string{
		"channel: Stable":                           accepted,
		`channel: "4.15"`:                           accepted,
		"catalogSelector: {matchLabels: {a: b}}":    accepted,
		"install: {namespace: Ops}":                 "must be a namespace name",
		"install: {watchNamespaces: [a, b]}":        accepted,
		`install: {watchNamespaces: [""]}`:          "leave the list out to watch all namespaces",
		"install: {dependencies: Never}":            `supported values: "Install", "Require"`,
		"install: {workloads: {replicas: -1}}":      "greater than or equal to 0",
		"install: {patches: [{target: {kind: A}}]}": "patch: Required value",
		"upgrade: {approvedVersion: 1.2.3+4}":       accepted,
		"upgrade: {approvedVersion: 1.x}":           "must be an exact version",
		"upgrade: {approval: manual}":               `supported values: "Automatic", "Manual"`,
		"upgrade: {onFailure: Retry}":               `supported values: "Hold", "Rollback"`,
		"upgrade: {edges: Skip}":                    `supported values: "Enforce", "Ignore"`,
		"upgrade: {windows: [{duration: 1h}]}":      "schedule: Required value",
		"uninstall: Delete":                         `supported values: "KeepData", "Purge"`,
	} {
		try(t, "Operator", "packageName: a, "+spec, refusal)
	}
}

func TestWorkloads(t *testing.T) {
	for spec, refusal := range map[string]string{
		"resources: {limits: {memory: 1Gi, cpu: 1}}":         accepted,
		"resources: {limits: {memory: 1GB}}":                 "should match",
		"tolerations: [{key: a, tolerationSeconds: 3}]":      accepted,
		"env: [{name: A, value: b}], imagePullSecrets: [{}]": accepted,
	} {
		try(t, "Operator", "packageName: a, install: {workloads: {"+spec+"}}", refusal)
	}
}

func TestDurations(t *testing.T) {
	const refusal = "must be a duration of at least 1s"
	for duration, refusal := range map[string]string{
		"1s": accepted, "10m": accepted, "1.5h": accepted, "1h0m0s": accepted, "1500ms": accepted,
		"0s": refusal, "999ms": refusal, "-1h": refusal, "1d": refusal, "10": refusal, "10 m": refusal, "": refusal,
		"9999999999h": refusal,
	} {
		try(t, "Catalog", fmt.Sprintf("%s, pollInterval: %q", anImage, duration), refusal)
		try(t, "BundleDeployment", fmt.Sprintf("%s, install: {timeout: %q}", anImage, duration), refusal)
		try(t, "Operator", fmt.Sprintf("packageName: a, install: {timeout: %q}", duration), refusal)
		try(t, "Operator", fmt.Sprintf(`packageName: a, upgrade: {windows: [{schedule: "0 2 * * 6", duration: %q}]}`, duration), refusal)
	}
}

func TestSources(t *testing.T) {
	const one, url = "set exactly one of image, http", "must be an http:// or https:// URL"
	for source, refusal := range map[string]string{
		"image: {ref: a, pullSecret: b, insecure: true}": accepted,
		`http: {url: "https://a.example/b.tgz?by=c@d"}`:  accepted,
		"configMaps: [{name: a, path: manifests}]":       accepted,
		"": one,
		"image: {ref: a}, configMaps: [{name: a}]": one,
		"configMaps: []":                           "at least 1 items",
		`image: {ref: ""}`:                         "at least 1 chars",
		`http: {url: "ftp://a.example/b"}`:         url,
		`http: {url: "a.example/b"}`:               url,
		`http: {url: "https://me:pw@a.example/b"}`: url,
	} {
		try(t, "Catalog", "source: {"+source+"}", refusal)
		try(t, "BundleDeployment", "source: {"+source+"}", refusal)
	}
	const entry = "catalog: {name: a, package: b, bundle: c}"
	try(t, "BundleDeployment", "source: {"+entry+"}", accepted)
	try(t, "BundleDeployment", "source: {image: {ref: a}, "+entry+"}", one)
}

func TestNameLength(t *testing.T) {
	for kind, spec := range map[string]string{"Operator": "packageName: a", "BundleDeployment": anImage} {
		for length, refusal := range map[int]string{63: accepted, 64: "at most 63 characters"} {
			u := object(t, kind, spec)
			u.SetName(strings.Repeat("a", length))
			assertVerdict(t, server.Create(t.Context(), u, client.DryRunAll), refusal, u.GetName())
		}
	}
}

func TestImmutableFields(t *testing.T) {
	edit := func(kind, spec, change, refusal string) {
		t.Helper()
		u := object(t, kind, spec)
		require.NoError(t, server.Create(t.Context(), u))
		patch, err := yaml.YAMLToJSON([]byte("spec: {" + change + "}"))
		require.NoError(t, err)
		assertVerdict(t, server.Patch(t.Context(), u, client.RawPatch(types.MergePatchType, patch)), refusal, spec+" -> "+change)
	}
	edit("Operator", "packageName: a", "packageName: b", "packageName is immutable")
	edit("Operator", "packageName: a", "version: 2.x, channel: fast", accepted)

	const fixed = "namespace is immutable"
	for kind, spec := range map[string]string{"Operator": "packageName: a", "BundleDeployment": anImage} {
		edit(kind, spec, "install: {namespace: a}", fixed)
		edit(kind, spec, `install: {namespace: ""}`, accepted)
		spec += ", install: {namespace: a}"
		edit(kind, spec, "install: {namespace: b}", fixed)
		edit(kind, spec, "install: {namespace: null}", fixed)
		edit(kind, spec, "install: null", fixed)
		edit(kind, spec, "install: {timeout: 1h}", accepted)
	}
}

func TestNamespaceInUseMayBeNamed(t *testing.T) {
	const fixed = "namespace is immutable"
	u := object(t, "Operator", "packageName: a")
	require.NoError(t, server.Create(t.Context(), u))
	require.NoError(t, server.Status().Patch(t.Context(), u, client.RawPatch(types.MergePatchType, []byte(`{"status": {"defaultNamespace": "used"}}`))))
	for _, edit := range []struct{ namespace, refusal string }{
		{`"other"`, fixed}, {`"used"`, accepted}, {`"other"`, fixed}, {`""`, accepted}, {`"used"`, accepted}, {"null", accepted},
	} {
		patch := fmt.Appendf(nil, `{"spec": {"install": {"namespace": %s}}, "status": {"defaultNamespace": "other"}}`, edit.namespace)
		assertVerdict(t, server.Patch(t.Context(), u, client.RawPatch(types.MergePatchType, patch)), edit.refusal, edit.namespace)
	}
}

func TestDefaults(t *testing.T) {
	u := object(t, "Operator", "packageName: a")
	require.NoError(t, server.Create(t.Context(), u, client.DryRunAll))
	assert.Equal(t, object(t, "Operator", `packageName: a, uninstall: KeepData,
		install: {dependencies: Install, timeout: 10m},
		upgrade: {edges: Enforce, approval: Automatic, onFailure: Hold, crdSafety: Enforce}`).Object["spec"], u.Object["spec"])
}

func TestAnUnseenObjectIsInProgress(t *testing.T) {
	for kind, spec := range map[string]string{"Operator": "packageName: a", "BundleDeployment": anImage, "Catalog": anImage} {
		u := object(t, kind, spec)
		u.Object["status"] = map[string]any{"observedGeneration": int64(1)} // as in a restored backup
		require.NoError(t, server.Create(t.Context(), u))
		assert.Equal(t, map[string]any{"observedGeneration": int64(-1)}, u.Object["status"], kind)
		result, err := status.Compute(u)
		require.NoError(t, err)
		assert.Equal(t, status.InProgressStatus, result.Status, kind)
	}
}
