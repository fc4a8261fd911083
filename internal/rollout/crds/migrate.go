package crds

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

const (
	// noticeTimeout bounds the wait for discovery to show a new storage version.
	noticeTimeout = 10 * time.Second
	// noticeGrace follows that, for the other API servers and for the writes
	// under way. Kubernetes offers nothing to wait on for either.
	noticeGrace = 2 * time.Second
)

// makeRoom does what must come before wanted is applied. It moves the resources
// out of the stored versions that wanted drops or could not read, and takes the
// dropped versions out of their managedFields. Where there is nothing to do it
// costs one read. It never loses a field, and may be cut off and repeated.
//
// Where the resources cannot be moved, it fails only if the API server would
// reject wanted. Whether to go ahead otherwise is the question that Check answers.
func (c *Client) makeRoom(ctx context.Context, wanted *apiextensionsv1.CustomResourceDefinition) error {
	ch, found, err := c.changeTo(ctx, wanted)
	if !found || len(ch.immutable()) > 0 {
		return err
	}
	if ch.migrates() {
		findings, err := c.obstacles(ctx, ch)
		switch {
		case err != nil:
			return err
		case len(findings) == 0:
			if ch.live, err = c.migrateFor(ctx, ch); err != nil {
				return err
			}
		case ch.dropsStored():
			return wouldLose(findings)
		}
	}
	return c.relabelManagers(ctx, ch)
}

// obstacles returns what keeps the resources from migrating for a change.
func (c *Client) obstacles(ctx context.Context, ch change) ([]Finding, error) {
	if findings, err := c.stranded(ctx, ch); err != nil || len(findings) > 0 {
		return findings, err
	}
	interim := ch.interim()
	comparisons := migrationComparisons(ch.live, interim)
	if storage := interim.storage(); ch.live.stores(storage) {
		comparisons = append(comparisons, comparison{from: ch.live.schema(storage), to: interim.schema(storage)})
	}
	return c.compare(ctx, ch.live, comparisons)
}

func (c *Client) migrateFor(ctx context.Context, ch change) (definition, error) {
	live, interim := ch.live, ch.interim()
	if !equality.Semantic.DeepEqual(live.Spec.Versions, interim.Spec.Versions) {
		var err error
		live, err = c.update(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) { spec.Versions = interim.Spec.Versions })
		if err != nil {
			return definition{}, err
		}
	}
	return c.migrate(ctx, live)
}

// Migrate rewrites every resource of a CRD in its storage version, and then
// leaves only that in status.storedVersions. If a resource would lose a field,
// it writes nothing and returns a fault that says which.
func (c *Client) Migrate(ctx context.Context, name string) error {
	live, found, err := c.get(ctx, name)
	if !found {
		return err
	}
	// migrate checks too, but only after its wait.
	if err := c.losesNothing(ctx, live); err != nil {
		return err
	}
	_, err = c.migrate(ctx, live)
	return err
}

func (c *Client) migrate(ctx context.Context, live definition) (definition, error) {
	if len(live.outdated()) == 0 {
		return live, nil
	}
	via := live.readable()
	if via == "" {
		return live, wouldLose([]Finding{{CRD: live.Name, Harm: Stranded, Problem: "no version is served through which to move the resources"}})
	}
	if err := c.awaitStorage(ctx, live, via); err != nil {
		return live, err
	}
	// From here on no write reaches an outdated version, so the answer stays true.
	if err := c.losesNothing(ctx, live); err != nil {
		return live, err
	}
	err := c.each(ctx, live, via, func(resource *unstructured.Unstructured) error { return c.rewrite(ctx, live, via, resource) })
	if err != nil {
		return live, err
	}
	return c.whileUnchanged(ctx, live, func(crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
		crd.Status.StoredVersions = []string{live.storage()}
		return c.definitions.UpdateStatus(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
	})
}

// migrationComparisons lists the schemas that prune a resource of live when it
// is rewritten under interim: that of the version it is written through, and
// that of the storage version. What a webhook does is its vendor's affair.
func migrationComparisons(live, interim definition) []comparison {
	if live.converts() {
		return nil
	}
	var all []comparison
	for _, to := range slices.Compact([]string{interim.storage(), interim.readable()}) {
		for _, from := range live.Status.StoredVersions {
			if to != "" && from != to {
				all = append(all, comparison{from: live.schema(from), to: interim.schema(to)})
			}
		}
	}
	return all
}

func (c *Client) losesNothing(ctx context.Context, live definition) error {
	if len(live.outdated()) == 0 {
		return nil
	}
	findings, err := c.compare(ctx, live, migrationComparisons(live, live))
	if len(findings) > 0 {
		return wouldLose(findings)
	}
	return err
}

func wouldLose(findings []Finding) error {
	remedy := "Remove those fields from the resources named."
	if findings[0].Harm == Stranded {
		remedy = Stranded.remedy()
	}
	return fault.Blocked(v1alpha1.ReasonUnsafeCRDChange, "resources cannot move to another stored version without loss: %s. %s", list(findings), remedy)
}

// awaitStorage waits until the API server writes in live's storage version. It
// learns of one through a watch, and until then a rewrite would succeed and
// change nothing.
func (c *Client) awaitStorage(ctx context.Context, live definition, via string) error {
	sum := sha256.Sum256([]byte(live.Spec.Group + "/" + live.storage() + "/" + live.Spec.Names.Kind))
	hash := base64.StdEncoding.EncodeToString(sum[:8])
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, noticeTimeout, true, func(ctx context.Context) (bool, error) {
		var served metav1.APIResourceList
		body, err := c.discovery.Get().AbsPath("/apis", live.Spec.Group, via).SetHeader("Accept", "application/json").DoRaw(ctx)
		noticed := err == nil && json.Unmarshal(body, &served) == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == live.Spec.Names.Plural && r.StorageVersionHash == hash
		})
		return noticed || !live.established(), nil
	})
	if err != nil {
		return fault.Transient(v1alpha1.ReasonAPIError, "the API server does not yet store %s in %s", live.Name, live.storage())
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(noticeGrace):
		return nil
	}
}

// rewrite has the API server store a resource again. An empty patch cannot undo
// another's write, and through status it passes by most admission webhooks.
func (c *Client) rewrite(ctx context.Context, live definition, via string, resource *unstructured.Unstructured) error {
	client := c.resources.Resource(live.resource(via)).Namespace(resource.GetNamespace())
	patch := func(subresources ...string) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			_, err := client.Patch(ctx, resource.GetName(), types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: fieldManager}, subresources...)
			return err
		})
	}
	if subresources := live.version(via).Subresources; subresources != nil && subresources.Status != nil {
		// Not found may also mean that the subresource has just gone.
		if err := patch("status"); !apierrors.IsNotFound(err) {
			return writeError(live, resource, err)
		}
	}
	return writeError(live, resource, patch())
}
