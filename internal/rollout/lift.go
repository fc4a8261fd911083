package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// LiftWebhooks lifts those of bd's webhooks that are in the way and have no ready pod, and restores all others.
//
// A lifted webhook is still called, but a request passes if it does not answer. So it
// is in force again with its first pod, also while Waybill is down. The configuration
// itself says what is lifted, and any apply of it restores that.
func (e *Engine) LiftWebhooks(ctx context.Context, bd *v1alpha1.BundleDeployment, lifting release.Lifting, notify Notify) error {
	owner := release.Installation(bd)
	var errs []error
	for _, o := range e.webhookConfigurations(owner) {
		wanted := lifting
		if !ownedAlone(owner, o.Object) {
			wanted = release.Lifting{} // It is someone else's too.
		}
		wrote, err := e.lift(ctx, owner, o, wanted, notify)
		errs = append(errs, fault.API(client.IgnoreNotFound(err), "lifting or restoring the webhooks of %s", o.Key))
		if wrote && bd.Status.Inventory != nil {
			e.followOwnWrite(ctx, owner, byKey(bd.Status.Inventory)[o.Key], o)
		}
	}
	return firstFailure(errs...)
}

func (e *Engine) webhookConfigurations(owner string) (found []held) {
	for _, o := range e.live.Owned(owner, live.HasWebhooks) {
		found = append(found, held{o, admissionv1.SchemeGroupVersion.Version})
	}
	return found
}

// lifted names the owner's webhooks that are lifted, also those of a configuration that no inventory lists.
func (e *Engine) lifted(owner string) (names []string) {
	for _, o := range e.webhookConfigurations(owner) {
		names = append(names, o.Lifted...)
	}
	return names
}

func (e *Engine) lift(ctx context.Context, owner string, o held, lifting release.Lifting, notify Notify) (wrote bool, _ error) {
	resource, _, err := e.live.AnyVersion(ctx, o.Key.WithVersion(o.version))
	if err != nil {
		return false, err
	}
	configurations := e.dynamic.Resource(resource)
	configuration, err := configurations.Get(ctx, o.Key.Name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if configuration.GetResourceVersion() != o.ResourceVersion { // Its claims may have changed.
		return false, fault.ErrConflict
	}
	lifted, restored, err := setFailurePolicies(configuration, lifting, func(service live.Key) (bool, error) { return e.hasReadyPod(ctx, service) })
	if err != nil || len(lifted)+len(restored) == 0 {
		return false, err
	}
	if configuration, err = configurations.Update(ctx, configuration, metav1.UpdateOptions{FieldManager: live.FieldManager(owner)}); err != nil {
		return false, err
	}
	e.live.Wrote(live.Summarize(o.Key.GroupKind, configuration))
	if len(lifted) > 0 {
		notify(v1alpha1.ReasonWebhookLifted, o.Key, fmt.Sprintf(
			"webhook %s of %s is lifted: it has no ready pod, and is in the way. Requests pass while it does not answer", list(lifted), o.Key))
	}
	if len(restored) > 0 {
		notify(v1alpha1.ReasonWebhookRestored, o.Key, fmt.Sprintf("webhook %s of %s is restored", list(restored), o.Key))
	}
	return true, handBack(ctx, writer{live: e.live, client: e.metadata, owner: owner}, configurations, o.at(), configuration)
}

// setFailurePolicies edits a webhook configuration, and returns the webhooks that it has changed.
func setFailurePolicies(
	configuration *unstructured.Unstructured, lifting release.Lifting, hasReadyPod func(service live.Key) (bool, error),
) (lifted, restored []string, err error) {
	before := live.LiftedWebhooks(configuration)
	var after []string
	webhooks, _ := configuration.Object["webhooks"].([]any)
	for _, item := range webhooks {
		webhook, _ := item.(map[string]any)
		name, _ := webhook["name"].(string)
		service := serviceOf(webhook, "clientConfig")
		was, ignores := slices.Contains(before, name), webhook["failurePolicy"] == string(admissionv1.Ignore)
		// Nothing is known of the pods behind a URL.
		lift := (was || !ignores) && service.Name != "" && lifting.Wants(name, was)
		if lift {
			ready, err := hasReadyPod(service)
			if err != nil {
				return nil, nil, err
			}
			lift = !ready
		}
		switch {
		case lift && !ignores:
			webhook["failurePolicy"], lifted = string(admissionv1.Ignore), append(lifted, name)
		case !lift && was:
			webhook["failurePolicy"] = string(admissionv1.Fail)
		}
		if lift {
			after = append(after, name)
		}
	}
	unstructured.RemoveNestedField(configuration.Object, "metadata", "annotations", v1alpha1.LiftedAnnotation)
	if len(after) > 0 {
		annotate(configuration, v1alpha1.LiftedAnnotation, strings.Join(after, ","))
	}
	return lifted, slices.DeleteFunc(before, func(name string) bool { return slices.Contains(after, name) }), nil
}

// followOwnWrite keeps a write of ours that is no apply from counting as drift. en may be nil.
func (e *Engine) followOwnWrite(ctx context.Context, owner string, en *entry, before held) {
	after, _ := e.live.Get(ctx, before.Key, before.version)
	if en != nil && en.Fields != "" && en.Fields == before.Claim(owner).Fields && after.OwnedBy(owner) && after.UID == before.UID {
		en.Fields = after.Claim(owner).Fields
	}
}
