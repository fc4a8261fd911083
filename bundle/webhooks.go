package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

func (r *renderer) addWebhooks() error {
	for _, webhook := range r.csv.Spec.Webhooks {
		to, err := r.expose("webhook "+webhook.GenerateName, webhook.DeploymentName, webhook.ContainerPort, webhook.TargetPort)
		if err != nil {
			return err
		}
		switch webhook.Type {
		case olm.ValidatingAdmissionWebhook, olm.MutatingAdmissionWebhook:
			err = r.addAdmission(webhook, to)
		case olm.ConversionWebhook:
			err = r.addConversion(webhook, to)
		default:
			err = r.csv.errorf("webhook %s has the type %q, which is none of %s, %s and %s", webhook.GenerateName,
				webhook.Type, olm.ValidatingAdmissionWebhook, olm.MutatingAdmissionWebhook, olm.ConversionWebhook)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *renderer) addAdmission(described olm.WebhookDescription, to endpoint) error {
	effects := *cmp.Or(described.SideEffects, new(admissionv1.SideEffectClassNone))
	if effects != admissionv1.SideEffectClassNone && effects != admissionv1.SideEffectClassNoneOnDryRun {
		return r.csv.errorf("webhook %s has sideEffects %q, and Kubernetes takes only None and NoneOnDryRun", described.GenerateName, effects)
	}
	// A mutating webhook has every field of a validating one.
	webhook := admissionv1.MutatingWebhook{
		Name: webhookName(described.GenerateName),
		ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{
			Namespace: r.Namespace, Name: to.service, Port: &to.port, Path: webhookPath(described),
		}},
		Rules:                   described.Rules,
		FailurePolicy:           described.FailurePolicy,
		MatchPolicy:             described.MatchPolicy,
		ObjectSelector:          described.ObjectSelector,
		SideEffects:             &effects,
		TimeoutSeconds:          described.TimeoutSeconds,
		AdmissionReviewVersions: reviewVersions(described),
	}
	if r.targets != nil {
		webhook.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: r.targets},
		}}
	}
	kind := kindValidating
	if described.Type == olm.MutatingAdmissionWebhook {
		kind, webhook.ReinvocationPolicy = kindMutating, described.ReinvocationPolicy
	}
	name := uniqueName(r.Name, described.GenerateName)
	for n := 2; r.objects[identity{kind, "", name}] != nil; n++ {
		name = uniqueName(r.Name, described.GenerateName, fmt.Sprint(n))
	}
	configuration := &admissionv1.MutatingWebhookConfiguration{Webhooks: []admissionv1.MutatingWebhook{webhook}}
	if len(validation.IsValidLabelValue(described.GenerateName)) == 0 {
		// Operators find their own configurations by this label.
		configuration.Labels = map[string]string{"olm.webhook-description-generate-name": described.GenerateName}
	}
	m, err := r.generate(kind.WithVersion("v1"), "", name, configuration)
	if err != nil {
		return err
	}
	m.Certificate = to.secret
	return nil
}

// webhookName is a domain of three parts or more, as the server demands.
func webhookName(generateName string) string {
	name := asSubdomain(strings.TrimRight(generateName, "-."))
	if strings.Count(name, ".") < 2 {
		name += ".webhook.local"
	}
	return name
}

func webhookPath(webhook olm.WebhookDescription) *string {
	if webhook.WebhookPath == nil {
		return nil
	}
	return new("/" + strings.TrimPrefix(*webhook.WebhookPath, "/"))
}

// reviewVersions holds one that the server speaks. Vendors often list their own API's versions here.
func reviewVersions(webhook olm.WebhookDescription) []string {
	var versions []string
	for _, version := range webhook.AdmissionReviewVersions {
		if !slices.Contains(versions, version) {
			versions = append(versions, version)
		}
	}
	if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		versions = append(versions, "v1")
	}
	return versions
}

func (r *renderer) addConversion(webhook olm.WebhookDescription, to endpoint) error {
	for _, name := range webhook.ConversionCRDs {
		crd := r.objects[identity{kindCRD, "", name}]
		switch {
		case crd == nil:
			r.warn(fmt.Sprintf("%s: webhook %s converts %s, a CRD that the bundle does not ship", r.csv.file, webhook.GenerateName, name))
			continue
		case crd.Certificate != "" && crd.Certificate != to.secret:
			return r.csv.errorf("webhooks of two Deployments convert %s, and a CRD can have only one", name)
		}
		var versions []any
		for _, version := range reviewVersions(webhook) {
			versions = append(versions, version)
		}
		crd.Certificate = to.secret
		crd.spec()["conversion"] = tree{"strategy": "Webhook", "webhook": tree{
			"conversionReviewVersions": versions,
			"clientConfig": tree{"service": tree{
				"namespace": r.Namespace, "name": to.service, "port": int64(to.port), "path": *cmp.Or(webhookPath(webhook), new("/")),
			}},
		}}
	}
	return nil
}

// addAPIServices adds one APIService for each group and version that the operator serves itself.
func (r *renderer) addAPIServices() error {
	servers := map[string]string{}
	for _, api := range r.csv.Spec.APIServices.Owned {
		name := api.Version + "." + api.Group
		if server, seen := servers[name]; seen && server == api.DeploymentName {
			continue
		} else if seen {
			return r.csv.errorf("Deployments %s and %s both serve the API %s, which can have only one", server, api.DeploymentName, name)
		}
		servers[name] = api.DeploymentName
		to, err := r.expose("the API "+name, api.DeploymentName, api.ContainerPort, nil)
		if err != nil {
			return err
		}
		m, err := r.generate(kindAPIService.WithVersion("v1"), "", name, &apiService{Spec: apiServiceSpec{
			Group: api.Group, Version: api.Version, GroupPriorityMinimum: 2000, VersionPriority: 15,
			Service: &apiextensionsv1.ServiceReference{Namespace: r.Namespace, Name: to.service, Port: &to.port},
		}})
		if err != nil {
			return err
		}
		m.Certificate = to.secret
		if err := r.delegateAuth(accountOf(r.local(kindDeployment, api.DeploymentName))); err != nil {
			return err
		}
	}
	return nil
}

// These roles let a server ask the cluster who a caller is and what they may do.
const (
	authDelegator = "system:auth-delegator"
	authReader    = "extension-apiserver-authentication-reader"
)

// delegateAuth gives both to an extension API server, which cannot work without them.
func (r *renderer) delegateAuth(account string) error {
	if r.objects[identity{kindClusterRoleBinding, "", r.authBindingName(account)}] != nil {
		return nil
	}
	if err := r.bindAuthDelegator(account); err != nil {
		return err
	}
	return r.bindAuthReader(account)
}

func (r *renderer) authBindingName(account string) string {
	return uniqueName(r.Name, account, "delegated-auth")
}

func (r *renderer) bindAuthDelegator(account string) error {
	return r.bind("", r.authBindingName(account), rbacv1.RoleRef{APIGroup: rbacGroup, Kind: kindClusterRole.Kind, Name: authDelegator}, account)
}

func (r *renderer) bindAuthReader(account string) error {
	return r.bind(metav1.NamespaceSystem, r.authBindingName(account), rbacv1.RoleRef{APIGroup: rbacGroup, Kind: kindRole.Kind, Name: authReader}, account)
}
