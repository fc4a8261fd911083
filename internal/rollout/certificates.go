package rollout

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/certs"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// Rotate renews the certificates that are due, and brings each object that
// trusts or mounts one up to date with it. It changes nothing else and needs no
// manifest, so it goes on while a rollout is paused or has failed. It returns
// when it is next due.
func (e *Engine) Rotate(ctx context.Context, owner string, inventory *v1alpha1.Inventory) (next time.Time, err error) {
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		if at := locate(en); at.GroupKind == live.Secret && en.Certificate == at.Name {
			due, err := e.rotate(ctx, owner, inventory, en)
			if err != nil {
				return next, fault.API(err, "renewing the certificate in %s", at.Key)
			}
			next = release.Earliest(next, due)
		}
	}
	return next, nil
}

// layoutMark ends the TrustAnnotation of a Secret that has all of today's keys. Only
// metadata is watched, so this tells with no request which Secrets lack olmCAKey.
const layoutMark = "-2"

func (e *Engine) rotate(ctx context.Context, owner string, inventory *v1alpha1.Inventory, en *entry) (time.Time, error) {
	at := locate(en)
	secret, err := e.live.Get(ctx, at.Key, at.Version)
	if err != nil || !secret.OwnedBy(owner) {
		return time.Time{}, err // Apply makes it.
	}
	behind, err := e.behind(ctx, owner, inventory, at.Key)
	complete := strings.HasSuffix(secret.Certificate.Trust, layoutMark)
	if due := secret.Certificate.Due; err != nil || len(behind) == 0 && complete && e.clock.Now().Before(due) {
		return due, err
	}
	w := writer{live: e.live, client: e.metadata, owner: owner}
	state, err := e.renew(ctx, w, en, nil, len(behind) == 0)
	if err != nil {
		return time.Time{}, err
	}
	if behind, err = e.behind(ctx, owner, inventory, at.Key); err != nil {
		return time.Time{}, err
	}
	return state.Due, each(behind, func(user *entry) error {
		if user.Certificate == at.Name {
			return e.restamp(ctx, w, locate(user), state)
		}
		joint, err := e.jointTrust(ctx, at.Namespace, user.Certificate)
		if err != nil {
			return err
		}
		return e.restamp(ctx, w, locate(user), joint)
	})
}

// behind returns the objects that use the certificate in secret, and do not have it as it is now.
func (e *Engine) behind(ctx context.Context, owner string, inventory *v1alpha1.Inventory, secret live.Key) ([]*entry, error) {
	var behind []*entry
	for i := range inventory.Objects {
		en := &inventory.Objects[i]
		at := locate(en)
		if !slices.Contains(bundle.SplitCertificates(en.Certificate), secret.Name) || at.Key == secret || slices.Contains(en.Yielded, bundle.ServiceCAKey) {
			continue
		}
		wanted, err := e.wantedMarks(ctx, secret.Namespace, en.Certificate)
		if err != nil {
			return nil, err
		}
		o, err := e.live.Get(ctx, at.Key, at.Version)
		if err != nil {
			return nil, err
		}
		// An object with neither mark is of an earlier release, and Apply will stamp it.
		if wanted != nil && o.OwnedBy(owner) && (differs(o.Certificate.Trust, wanted.Trust) || differs(o.Certificate.Serving, wanted.Serving)) {
			behind = append(behind, en)
		}
	}
	return behind, nil
}

func differs(mark, wanted string) bool { return mark != "" && mark != wanted }

// wantedMarks are those of an object that is up to date with its certificates. They are nil while a Secret is missing.
func (e *Engine) wantedMarks(ctx context.Context, namespace, certificates string) (*live.Certificate, error) {
	wanted := &live.Certificate{}
	for _, name := range bundle.SplitCertificates(certificates) {
		secret, err := e.live.Get(ctx, live.Key{GroupKind: live.Secret, Namespace: namespace, Name: name}, "v1")
		if secret == nil {
			return nil, err
		}
		wanted.Trust += strings.TrimSuffix(secret.Certificate.Trust, layoutMark)
		wanted.Serving += secret.Certificate.Serving
	}
	return wanted, nil
}

// jointTrust is what an object that trusts several certificates is stamped with.
func (e *Engine) jointTrust(ctx context.Context, namespace, certificates string) (certs.State, error) {
	joint := certs.State{Data: map[string][]byte{}}
	for _, name := range bundle.SplitCertificates(certificates) {
		secret, err := e.core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return joint, err
		}
		joint.Trust += strings.TrimSuffix(secret.Annotations[v1alpha1.TrustAnnotation], layoutMark)
		joint.Data[certs.CAKey] = append(joint.Data[certs.CAKey], secret.Data[certs.CAKey]...)
	}
	return joint, nil
}

// renew takes a certificate's Secret one step on, and returns what it then holds.
func (e *Engine) renew(ctx context.Context, w writer, en *entry, dnsNames []string, trusted bool) (certs.State, error) {
	key := locate(en).Key
	current, err := e.core.Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		current = &corev1.Secret{}
	} else if err != nil {
		return certs.State{}, fault.API(err, "reading %s", key)
	}
	state, err := certs.Advance(current.Data, dnsNames, trusted, e.clock.Now())
	if err != nil {
		return state, err
	}
	content := en.Content
	existing := live.Summarize(live.Secret, current)
	if content == "" {
		content = existing.Claim(w.owner).Content // An earlier release's, in use until it is pruned.
	}
	secret := newSecret(key.Namespace, key.Name)
	body := marked(w.owner, &object{Object: bundle.Object{Unstructured: secret}, key: key, content: content})
	body.SetResourceVersion(current.ResourceVersion)
	annotate(body, v1alpha1.TrustAnnotation, state.Trust+layoutMark)
	annotate(body, v1alpha1.ServingAnnotation, state.Serving)
	annotate(body, v1alpha1.RenewAtAnnotation, state.Due.UTC().Format(time.RFC3339))
	annotate(body, v1alpha1.ExpiresAtAnnotation, state.Expiry.UTC().Format(time.RFC3339))
	foreign, _ := live.KeyWriters(current.ManagedFields)
	for name, value := range state.Data {
		// To apply a key that someone else added would make it ours, and let an uninstall delete it.
		if slices.Contains(foreign, name) && !certs.Uses(name) {
			continue
		}
		_ = unstructured.SetNestedField(body.Object, base64.StdEncoding.EncodeToString(value), "data", name)
	}
	written, err := w.apply(ctx, body)
	if err != nil {
		return state, rejection(nil, key, err)
	}
	en.Fields = written.Claim(w.owner).Fields
	return state, nil
}

func newSecret(namespace, name string) *unstructured.Unstructured {
	secret := blank(live.Versioned{Key: live.Key{GroupKind: live.Secret, Namespace: namespace, Name: name}, Version: "v1"})
	secret.Object["type"] = string(corev1.SecretTypeTLS)
	return secret
}

// stamp makes an object trust the certificate or, for a workload, restart with
// it: many operators read theirs only once.
func stamp(u *unstructured.Unstructured, state certs.State) error {
	if live.IsWorkload(u.GroupVersionKind().GroupKind()) {
		annotate(u, v1alpha1.ServingAnnotation, state.Serving)
		return unstructured.SetNestedField(u.Object, state.Serving, "spec", "template", "metadata", "annotations", v1alpha1.ServingAnnotation)
	}
	annotate(u, v1alpha1.TrustAnnotation, state.Trust)
	return certs.Inject(u, state.Data[corev1.ServiceAccountRootCAKey])
}

// restamp stamps an object as it is in the cluster. The update takes the stamped
// fields from the owner's apply, so they are then handed back: a later apply
// must be able to remove them.
func (e *Engine) restamp(ctx context.Context, w writer, at live.Versioned, state certs.State) error {
	resource, _, err := e.live.AnyVersion(ctx, at.WithVersion(at.Version))
	if err != nil {
		return err
	}
	client := e.dynamic.Resource(resource).Namespace(at.Namespace)
	obj, err := client.Get(ctx, at.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if err := stamp(obj, state); err != nil {
		return err
	}
	manager := live.FieldManager(w.owner)
	if obj, err = client.Update(ctx, obj, metav1.UpdateOptions{FieldManager: manager}); err != nil {
		return err
	}
	e.live.Wrote(live.Summarize(at.GroupKind, obj))
	return handBack(ctx, w, client, at, obj)
}

// handBack merges the owner's updates of obj into its apply.
func handBack(ctx context.Context, w writer, client dynamic.ResourceInterface, at live.Versioned, obj *unstructured.Unstructured) error {
	manager := live.FieldManager(w.owner)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(obj, sets.New(manager), manager)
		if patch == nil {
			return err
		}
		_, err = w.patch(ctx, at, types.JSONPatchType, patch, metav1.PatchOptions{})
		if apierrors.IsConflict(err) {
			// The object's own controller answers the update with a write of its status.
			if fresh, err := client.Get(ctx, at.Name, metav1.GetOptions{}); err == nil {
				obj = fresh
			}
		}
		return err
	})
}
