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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

const (
	// discoveryTimeout bounds the wait for discovery to show a new storage version.
	discoveryTimeout = 10 * time.Second
	// storageGrace follows that, for the other API servers and for the writes
	// under way. Kubernetes offers nothing to wait on for either.
	storageGrace = 2 * time.Second
)

// prepare does what must come before a change is applied. It moves the resources
// out of the stored versions that the change drops or could not read, and takes
// the dropped versions out of their managedFields. It never loses a field, and
// may be cut off and repeated. It returns the CRD as it has left it.
//
// Where the resources cannot be moved, it fails only if the API server would
// reject the change. Whether to go ahead otherwise is the question that Check answers.
func (c *Client) prepare(ctx context.Context, ch change) (definition, error) {
	if len(ch.immutable()) > 0 {
		return ch.live, nil
	}
	if ch.migrates() {
		findings, err := c.obstacles(ctx, ch)
		switch {
		case err != nil:
			return definition{}, err
		case len(findings) == 0:
			if ch.live, err = c.migrateFor(ctx, ch); err != nil {
				return definition{}, err
			}
		case ch.dropsStored():
			return definition{}, wouldLose(findings)
		}
	}
	return ch.live, c.relabelManagers(ctx, ch)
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
		live, err = c.updateSpec(ctx, live, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) { spec.Versions = interim.Spec.Versions })
		if err != nil {
			return definition{}, err
		}
	}
	return c.migrate(ctx, live)
}

// Migrate rewrites every resource of a CRD in its storage version, and then
// leaves only that in status.storedVersions. If a resource would lose a field,
// it writes nothing and returns a fault that says which. After a failure or a
// cancellation, the next call goes on from where this one was.
func (c *Client) Migrate(ctx context.Context, name string) error {
	live, found, err := c.get(ctx, name)
	if !found {
		return err
	}
	if _, begun := c.migrations.Load(name); !begun {
		// migrate checks too, but only after its wait.
		if err := c.checkLossless(ctx, live); err != nil {
			return err
		}
	}
	_, err = c.migrate(ctx, live)
	return err
}

func (c *Client) migrate(ctx context.Context, live definition) (definition, error) {
	if len(live.outdated()) == 0 {
		return live, nil
	}
	p, err := c.resume(ctx, live)
	if err == nil && p == nil {
		p, err = c.begin(ctx, live)
	}
	if err != nil {
		return live, err
	}
	migrated, err := c.finish(ctx, live, p)
	if err != nil {
		c.migrations.Store(live.Name, p)
		return live, err
	}
	return migrated, nil
}

// begin returns once it is safe to rewrite the resources.
func (c *Client) begin(ctx context.Context, live definition) (*progress, error) {
	via := live.readable()
	if via == "" {
		return nil, wouldLose([]Finding{{CRD: live.Name, Harm: Stranded, Problem: "no version is served through which to move the resources"}})
	}
	if err := c.awaitStorage(ctx, live, via); err != nil {
		return nil, err
	}
	// From here on no write reaches an outdated version, so the answer stays true.
	if err := c.checkLossless(ctx, live); err != nil {
		return nil, err
	}
	return newProgress(live), nil
}

// finish rewrites the resources that remain, and then trims status.storedVersions.
func (c *Client) finish(ctx context.Context, live definition, p *progress) (definition, error) {
	if err := c.rewriteAll(ctx, live, p); err != nil {
		return definition{}, err
	}
	return c.writeIfUnchanged(ctx, live, func(ctx context.Context, crd *apiextensionsv1.CustomResourceDefinition) (*apiextensionsv1.CustomResourceDefinition, error) {
		crd.Status.StoredVersions = []string{live.storage()}
		return c.definitions.UpdateStatus(ctx, crd, metav1.UpdateOptions{FieldManager: fieldManager})
	})
}

// migrationComparisons lists the schemas that prune a resource of live when it
// is rewritten under interim: that of the version it is written through, and
// that of the storage version. A webhook's conversion cannot be checked.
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

func (c *Client) checkLossless(ctx context.Context, live definition) error {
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
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, discoveryTimeout, true, func(ctx context.Context) (bool, error) {
		var served metav1.APIResourceList
		body, err := c.rest.Get().AbsPath("/apis", live.Spec.Group, via).SetHeader("Accept", "application/json").DoRaw(ctx)
		noticed := err == nil && json.Unmarshal(body, &served) == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == live.Spec.Names.Plural && r.StorageVersionHash == hash
		})
		return noticed || !live.established(), nil
	})
	if err != nil && ctx.Err() == nil {
		return fault.Transient(v1alpha1.ReasonAPIError, "the API server does not yet store %s in %s", live.Name, live.storage())
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(storageGrace):
		return nil
	}
}
