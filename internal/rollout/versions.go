package rollout

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// versionsOf returns the versions that a rendered CRD lists, and the one it stores.
func versionsOf(crd *object) (names []string, storage string) {
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object.Object, "spec", "versions")
	versions, _ := field.([]any)
	for _, item := range versions {
		version, _ := item.(map[string]any)
		name, _ := version["name"].(string)
		names = append(names, name)
		if version["storage"] == true {
			storage = name
		}
	}
	return names, storage
}

func dropsStoredVersion(crd *object, existing *live.Object) bool {
	if existing == nil || existing.Definition == nil {
		return false
	}
	kept, _ := versionsOf(crd)
	return slices.ContainsFunc(existing.Definition.Stored, func(stored string) bool { return !slices.Contains(kept, stored) })
}

// CheckCRD says what applying a rendered CRD would do to existing resources.
func (e *Engine) CheckCRD(ctx context.Context, rendered bundle.Object) (crds.Verdict, error) {
	crd, err := typedCRD(rendered)
	if err != nil {
		return crds.Verdict{}, err
	}
	verdict, err := e.crds.Check(ctx, crd)
	return verdict, fault.API(err, "checking the resources of %s", crd.Name)
}

// applyCRD writes a new CRD at once. One that exists may have many resources to check or migrate first.
func (a *application) applyCRD(ctx context.Context, w *write, body *unstructured.Unstructured) (*live.Object, error) {
	if err := a.freeNames(ctx, w); err != nil {
		return nil, err
	}
	if w.keepsConverter {
		if err := a.keepConverter(ctx, w, body); err != nil {
			return nil, err
		}
	}
	client, writer, safety, rendered := a.crds, a.writer, a.crdSafety, w.Object
	work := func(ctx context.Context) (written *live.Object, err error) {
		crd, err := typedCRD(rendered)
		if err != nil {
			return nil, err
		}
		err = client.Write(ctx, crd, safety, func(resourceVersion string) (err error) {
			body.SetResourceVersion(resourceVersion)
			written, err = writer.apply(ctx, body)
			return err
		})
		return written, err
	}
	if w.existing == nil {
		return work(ctx)
	}
	return background.Run(ctx, a.jobs, background.Job[*live.Object]{
		Pool: background.CRDWrites, Name: "write " + w.key.Name, Key: fmt.Sprint(a.Release.Manifest, w.content, safety, w.keepsConverter), Work: work,
	})
}

func typedCRD(rendered bundle.Object) (*apiextensionsv1.CustomResourceDefinition, error) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(rendered.Object, crd); err != nil {
		return nil, fault.Permanent(v1alpha1.ReasonInvalidBundle, "CustomResourceDefinition %s is malformed: %v", rendered.GetName(), err)
	}
	return crd, nil
}

// CheckRollback refuses a return to a manifest whose operator expects another
// storage version than its CRDs now have, or cannot convert for them.
func (e *Engine) CheckRollback(ctx context.Context, m *Manifest) error {
	for _, o := range m.objects {
		if o.key.GroupKind != live.CRD {
			continue
		}
		existing, err := e.lookUp(ctx, o)
		if err != nil {
			return err
		}
		if existing == nil || existing.Definition == nil {
			continue
		}
		now := existing.Definition
		if _, storage := versionsOf(o); now.Storage != storage {
			return fault.Permanent(v1alpha1.ReasonRollbackRefused, "the storage version of %s has moved on from %s to %s", o.key.Name, storage, now.Storage)
		}
		if now.Converter.Name != "" && now.Converter.Name != o.text("spec", "conversion", "webhook", "clientConfig", "service", "name") {
			return fault.Permanent(v1alpha1.ReasonRollbackRefused, "%s now has a conversion webhook that the earlier version does not serve", o.key.Name)
		}
	}
	return nil
}

// MigrateStorage rewrites the resources of each CRD that has more than one
// stored version, so that a later bundle can drop the old ones. It is for when
// the release is healthy, since conversion may need its webhook.
func (e *Engine) MigrateStorage(ctx context.Context, jobs *background.Scope, owner string, inventory *v1alpha1.Inventory) error {
	definitions, err := e.find(ctx, inventory, func(en *entry) bool { return locate(en).GroupKind == live.CRD })
	if err != nil {
		return err
	}
	return each(definitions, func(crd held) error {
		if !unmigrated(owner, crd.Object) {
			return nil
		}
		_, err := background.Run(ctx, jobs, background.Job[struct{}]{
			Pool: background.Migrations, Name: "migrate " + crd.Key.Name, Key: fmt.Sprint(crd.UID, crd.Definition.Storage),
			Work: func(ctx context.Context) (struct{}, error) {
				return struct{}{}, fault.API(e.crds.Migrate(ctx, crd.Key.Name), "moving the resources of %s to its storage version", crd.Key.Name)
			},
		})
		return err
	})
}

// unmigrated reports whether o is a CRD of the owner's with more than one stored version. o may be nil.
func unmigrated(owner string, o *live.Object) bool {
	return o.OwnedBy(owner) && o.Definition != nil && len(o.Definition.Stored) > 1
}
