package access

import (
	"cmp"
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/waybill-dev/waybill/internal/policy"
)

// noNamespace cannot be a namespace's name, so the rules that hold in it are the cluster-wide ones.
const noNamespace = "cluster.wide"

// Missing returns all of grants that the account lacks, compacted. Under RBAC
// alone it takes one request a namespace.
func Missing(ctx context.Context, asAccount kubernetes.Interface, grants []Grant) ([]Grant, error) {
	return NewReviewer(asAccount).Missing(ctx, grants)
}

// Missing is the function of that name, for a caller with many questions about one account.
func (r *Reviewer) Missing(ctx context.Context, grants []Grant) ([]Grant, error) {
	var missing []Grant
	for _, grant := range grants {
		if grant.alternative != nil {
			lacking, err := r.lacking(ctx, grant.Namespace, *grant.alternative, true)
			if err != nil {
				return nil, err
			}
			if len(lacking) == 0 {
				continue
			}
		}
		// The check against escalation counts only what RBAC grants.
		lacking, err := r.lacking(ctx, grant.Namespace, grant.Rule, grant.alternative == nil)
		if err != nil {
			return nil, err
		}
		for _, rule := range lacking {
			missing = append(missing, Grant{Namespace: grant.Namespace, Rule: rule})
		}
	}
	return Compact(missing), nil
}

// Reviewer asks the API server what its client may do, and asks nothing twice.
type Reviewer struct {
	client  kubernetes.Interface
	held    map[string]heldRules
	answers map[accessRequest]bool
}

// NewReviewer returns one that has asked nothing yet.
func NewReviewer(asAccount kubernetes.Interface) *Reviewer {
	return &Reviewer{client: asAccount, held: map[string]heldRules{}, answers: map[accessRequest]bool{}}
}

type heldRules struct {
	rules []rbacv1.PolicyRule
	// incomplete is set where another authorizer, which cannot list its rules, may allow more.
	incomplete bool
}

type accessRequest struct{ namespace, verb, group, resource, name string }

func (r *Reviewer) lacking(ctx context.Context, namespace string, rule rbacv1.PolicyRule, anyAuthorizer bool) ([]rbacv1.PolicyRule, error) {
	held, err := r.rulesIn(ctx, namespace)
	if err != nil {
		return nil, err
	}
	uncovered := policy.Uncovered(held.rules, []rbacv1.PolicyRule{rule})
	if !held.incomplete || !anyAuthorizer {
		return uncovered, nil
	}
	var denied []rbacv1.PolicyRule
	for _, one := range uncovered {
		allowed, err := r.allowed(ctx, accessRequest{namespace, one.Verbs[0], one.APIGroups[0], one.Resources[0], strings.Join(one.ResourceNames, "")})
		if err != nil {
			return nil, err
		}
		if !allowed {
			denied = append(denied, one)
		}
	}
	return denied, nil
}

func (r *Reviewer) rulesIn(ctx context.Context, namespace string) (heldRules, error) {
	if held, known := r.held[namespace]; known {
		return held, nil
	}
	review, err := r.client.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, &authorizationv1.SelfSubjectRulesReview{
		Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: cmp.Or(namespace, noNamespace)},
	}, metav1.CreateOptions{})
	if err != nil {
		return heldRules{}, err
	}
	held := heldRules{incomplete: review.Status.Incomplete}
	for _, rule := range review.Status.ResourceRules {
		held.rules = append(held.rules, rbacv1.PolicyRule{
			Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
		})
	}
	for _, rule := range review.Status.NonResourceRules {
		held.rules = append(held.rules, rbacv1.PolicyRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
	}
	r.held[namespace] = held
	return held, nil
}

func (r *Reviewer) allowed(ctx context.Context, q accessRequest) (bool, error) {
	if allowed, known := r.answers[q]; known {
		return allowed, nil
	}
	review, err := r.client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: q.namespace, Verb: q.verb, Group: q.group, Resource: q.resource, Name: q.name,
		}},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	r.answers[q] = review.Status.Allowed
	return review.Status.Allowed, nil
}
