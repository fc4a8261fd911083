package crds_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/test/controlplane"
)

const (
	patience = time.Minute
	tick     = 25 * time.Millisecond
)

var (
	admin  *rest.Config
	groups atomic.Int32
)

func TestMain(m *testing.M) {
	// The tests mostly wait for the API server, so many can share a core.
	_ = flag.Set("test.parallel", "16")
	plane, err := controlplane.Start(context.Background(), controlplane.Options{NoCRDs: true})
	if err != nil {
		log.Fatal(err)
	}
	admin = plane.Config
	code := m.Run()
	if err := plane.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// widgets is a test's own CRD, in a group of its own.
type widgets struct {
	*crds.Client
	t           *testing.T
	group, name string
	extensions  clientset.Interface
	resources   dynamic.Interface
	// intercept sees each request of Client first, and may fail it.
	intercept func(*http.Request) error
	// onReply sees each reply to Client first, and may change or lose it.
	onReply func(*http.Response) error
	marks   int
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newWidgets(t *testing.T) *widgets {
	t.Parallel()
	return widgetsOn(t, admin)
}

func widgetsOn(t *testing.T, admin *rest.Config) *widgets {
	group := fmt.Sprintf("g%d.example.com", groups.Add(1))
	w := &widgets{
		t: t, group: group, name: "widgets." + group,
		extensions: clientset.NewForConfigOrDie(admin), resources: dynamic.NewForConfigOrDie(admin),
	}
	config := rest.CopyConfig(admin)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if w.intercept != nil {
				if err := w.intercept(r); err != nil {
					return nil, err
				}
			}
			reply, err := next.RoundTrip(r)
			if err != nil || w.onReply == nil {
				return reply, err
			}
			if err := w.onReply(reply); err != nil {
				reply.Body.Close()
				return nil, err
			}
			return reply, nil
		})
	})
	var err error
	w.Client, err = crds.New(config)
	require.NoError(t, err)
	return w
}

// crd makes a definition from versions such as "v1 stored: <schema of spec>".
// The other words before the colon are "unserved" and "status".
func (w *widgets) crd(versions ...string) *apiextensionsv1.CustomResourceDefinition {
	crd := &apiextensionsv1.CustomResourceDefinition{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"},
		ObjectMeta: metav1.ObjectMeta{Name: w.name},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: w.group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
		},
	}
	for _, text := range versions {
		words, spec, _ := strings.Cut(text, ": ")
		version := apiextensionsv1.CustomResourceDefinitionVersion{
			Name:    strings.Fields(words)[0],
			Served:  !strings.Contains(words, "unserved"),
			Storage: strings.Contains(words, "stored") || len(versions) == 1,
			Schema:  &apiextensionsv1.CustomResourceValidation{},
		}
		if strings.Contains(words, "status") {
			version.Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
		}
		require.NoError(w.t, yaml.UnmarshalStrict([]byte("{type: object, properties: {spec: {type: object, "+spec+"}}}"), &version.Schema.OpenAPIV3Schema))
		crd.Spec.Versions = append(crd.Spec.Versions, version)
	}
	return crd
}

// apply applies crd as a rollout does, and waits until the API server uses it.
// It tells by a printer column, which the same handler serves as the schema.
func (w *widgets) apply(crd *apiextensionsv1.CustomResourceDefinition) {
	w.t.Helper()
	w.marks++
	crd, mark, served := crd.DeepCopy(), fmt.Sprintf("mark-%d", w.marks), ""
	for i, version := range crd.Spec.Versions {
		crd.Spec.Versions[i].AdditionalPrinterColumns = []apiextensionsv1.CustomResourceColumnDefinition{{Name: mark, Type: "string", JSONPath: ".kind"}}
		if version.Served {
			served = version.Name
		}
	}
	body, err := json.Marshal(crd)
	require.NoError(w.t, err)
	_, err = w.extensions.ApiextensionsV1().CustomResourceDefinitions().Patch(w.t.Context(), w.name, types.ApplyPatchType, body,
		metav1.PatchOptions{FieldManager: "bundle", Force: new(true)})
	require.NoError(w.t, err)
	w.eventually(func(t *assert.CollectT) {
		table, err := w.extensions.ApiextensionsV1().RESTClient().Get().AbsPath("/apis", w.group, served, "namespaces/kube-public/widgets").
			Param("limit", "1").SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(w.t.Context())
		require.NoError(t, err)
		require.Contains(t, string(table), mark)
	})
}

func (w *widgets) eventually(condition func(*assert.CollectT)) {
	w.t.Helper()
	require.EventuallyWithT(w.t, condition, patience, tick)
}

func (w *widgets) live() *apiextensionsv1.CustomResourceDefinition {
	crd, err := w.extensions.ApiextensionsV1().CustomResourceDefinitions().Get(w.t.Context(), w.name, metav1.GetOptions{})
	require.NoError(w.t, err)
	return crd
}

func (w *widgets) at(version string) dynamic.ResourceInterface {
	return w.resources.Resource(schema.GroupVersionResource{Group: w.group, Version: version, Resource: "widgets"}).Namespace("default")
}

// put applies a resource, as a user's pipeline does.
func (w *widgets) put(version, name, spec string) {
	w.t.Helper()
	resource := &unstructured.Unstructured{}
	require.NoError(w.t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s/%s, kind: Widget, spec: %s}", w.group, version, spec), resource))
	resource.SetName(name)
	_, err := w.at(version).Apply(w.t.Context(), name, resource, metav1.ApplyOptions{FieldManager: "user-of-" + version, Force: true})
	require.NoError(w.t, err)
}

func (w *widgets) requireSpec(version, name, want string) {
	w.t.Helper()
	resource, err := w.at(version).Get(w.t.Context(), name, metav1.GetOptions{})
	require.NoError(w.t, err)
	spec, err := json.Marshal(resource.Object["spec"])
	require.NoError(w.t, err)
	require.YAMLEq(w.t, want, string(spec))
}

// check returns Check's findings, without the CRD's name, and requires that it only reads.
func (w *widgets) check(wanted *apiextensionsv1.CustomResourceDefinition) (findings []string, needsMigration bool) {
	w.t.Helper()
	defer w.readOnly()()
	verdict, err := w.Check(w.t.Context(), wanted)
	require.NoError(w.t, err)
	for _, finding := range verdict.Findings {
		findings = append(findings, strings.TrimPrefix(finding.String(), w.name+": "))
	}
	return findings, verdict.NeedsMigration
}

func (w *widgets) readOnly() (end func()) {
	w.intercept = func(r *http.Request) error {
		assert.Equal(w.t, http.MethodGet, r.Method, r.URL.Path)
		return nil
	}
	return func() { w.intercept = nil }
}

// upgrade takes the steps of a rollout, each of which must pass.
func (w *widgets) upgrade(wanted *apiextensionsv1.CustomResourceDefinition) {
	w.t.Helper()
	findings, _ := w.check(wanted)
	require.Empty(w.t, findings)
	require.NoError(w.t, w.Write(w.t.Context(), wanted, v1alpha1.Enforce, func(string) error {
		w.apply(wanted)
		return nil
	}))
}

// converter is a conversion webhook: v1 calls spec.size what v2 calls spec.count.
type converter struct {
	server *httptest.Server
	down   atomic.Bool
}

func newConverter(t *testing.T) *converter {
	c := &converter{}
	c.server = httptest.NewTLSServer(c)
	t.Cleanup(c.server.Close)
	return c
}

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || c.down.Load() {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	from, to := "size", "count"
	if strings.HasSuffix(review.Request.DesiredAPIVersion, "/v1") {
		from, to = to, from
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		resource := &unstructured.Unstructured{}
		_ = resource.UnmarshalJSON(raw.Raw)
		resource.SetAPIVersion(review.Request.DesiredAPIVersion)
		if spec, _ := resource.Object["spec"].(map[string]any); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, runtime.RawExtension{Object: resource})
	}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

func (c *converter) serving(crd *apiextensionsv1.CustomResourceDefinition) *apiextensionsv1.CustomResourceDefinition {
	crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook: &apiextensionsv1.WebhookConversion{
			ConversionReviewVersions: []string{"v1"},
			ClientConfig: &apiextensionsv1.WebhookClientConfig{
				URL:      &c.server.URL,
				CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.server.Certificate().Raw}),
			},
		},
	}
	return crd
}

// Schemas of spec.
const (
	size          = "properties: {size: {type: integer}}"
	count         = "properties: {count: {type: integer}}"
	sizeAndColour = "properties: {size: {type: integer}, colour: {type: string}}"
)

// converted sets up a CRD with a webhook that stores v2, and whose resource
// "old" is still stored in v1.
func converted(t *testing.T) (*widgets, *converter, *apiextensionsv1.CustomResourceDefinition) {
	w := newWidgets(t)
	webhook := newConverter(t)
	w.apply(w.crd("v1: " + size))
	w.put("v1", "old", "{size: 1}")
	crd := webhook.serving(w.crd("v1: "+size, "v2 stored: "+count))
	w.upgrade(crd)
	w.put("v2", "new", "{count: 2}")
	return w, webhook, crd
}

// cutOff stops the webhook, and has the API server forget what it has converted.
func (w *widgets) cutOff(webhook *converter, crd *apiextensionsv1.CustomResourceDefinition) {
	webhook.down.Store(true)
	w.apply(crd)
}

// writeUnchecked does all that Write does under crdSafety: Ignore, short of applying.
func (w *widgets) writeUnchecked(wanted *apiextensionsv1.CustomResourceDefinition) error {
	return w.Write(w.t.Context(), wanted, v1alpha1.Ignore, func(string) error { return nil })
}
