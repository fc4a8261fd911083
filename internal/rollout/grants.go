package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/access"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// ungrantable names the grants that the release's account could not give. The controller
// does not give them in its place: the account is there to limit what a bundle can do.
func (e *Engine) ungrantable(ctx context.Context, m *Manifest) (names []string, err error) {
	config := e.accountConfig(m.Release)
	if config == nil || len(m.Rendered.Grants) == 0 {
		return nil, nil
	}
	reviewer := access.NewReviewer(kubernetes.NewForConfigOrDie(config))
	for _, grant := range m.Rendered.Grants {
		missing, err := reviewer.Missing(ctx, access.Required(&bundle.Rendered{Objects: grant.Objects}, m.Release.Namespace, nil))
		if apierrors.IsForbidden(err) {
			return nil, nil // Whoever runs `waybill plan` may not act as the account, and Check says so.
		} else if err != nil {
			return nil, fault.API(err, "reviewing the rights of ServiceAccount %s/%s", m.Release.Namespace, m.Release.Spec.Install.ServiceAccountName)
		}
		if len(missing) > 0 {
			names = append(names, grant.Name)
		}
	}
	return names, nil
}

// ungiven names the grants to the operator's accounts that the installation does not have in the cluster.
func (e *Engine) ungiven(ctx context.Context, m *Manifest) (names []string, err error) {
	for _, grant := range m.Rendered.Grants {
		if grant.Tenant {
			continue
		}
		o := newObject(grant.Objects[0])
		existing, err := e.live.Get(ctx, o.key, o.version)
		if err != nil {
			return nil, fault.API(err, "reading %s", o.key)
		}
		if !existing.OwnedBy(m.Owner) {
			names = append(names, grant.Name)
		}
	}
	return names, nil
}

// withhold notes in m's release the grants that it must do without, and reports whether there are any.
func (e *Engine) withhold(ctx context.Context, m *Manifest, recovered bool) (bool, error) {
	var err error
	if m.ungrantable, err = e.ungrantable(ctx, m); err != nil {
		return false, err
	}
	withheld := slices.Clone(m.ungrantable)
	if recovered {
		ungiven, err := e.ungiven(ctx, m)
		if err != nil {
			return false, err
		}
		withheld = append(withheld, ungiven...)
	}
	slices.Sort(withheld)
	m.Release.Rendering.Withheld = slices.Compact(withheld)
	return len(withheld) > 0, nil
}

// confirmUngrantable fails if the account has gained rights since m was rendered. A
// release that waits for the account's roles must not pass between their creation and its check.
func (e *Engine) confirmUngrantable(ctx context.Context, m *Manifest) error {
	if len(m.ungrantable) == 0 {
		return nil
	}
	now, err := e.ungrantable(ctx, m)
	if err == nil && !slices.Equal(now, m.ungrantable) {
		return fault.ErrConflict
	}
	return err
}

func (m *Manifest) warnOfWithheld() {
	withheld, account := m.Release.Rendering.Withheld, m.Release.Spec.Install.ServiceAccountName
	switch {
	case len(withheld) == 0:
	case account == "":
		m.warn(fmt.Sprintf("these rights come with the next upgrade or change of settings: %s", list(withheld)))
	default:
		m.warn(fmt.Sprintf("install.serviceAccountName: these rights are left out: %s. They come with the next upgrade or change of settings, "+
			"if %s then has the roles that `waybill render --rbac` prints", list(withheld), account))
	}
}

// HasTenantRoles reports whether the cluster holds any of the owner's tenant roles.
func (e *Engine) HasTenantRoles(ctx context.Context, owner string) (bool, error) {
	for _, name := range bundle.TenantRoleNames(owner) {
		role, err := e.live.Get(ctx, live.Key{GroupKind: live.ClusterRole, Name: name}, "v1")
		if err != nil || role.OwnedBy(owner) {
			return err == nil, fault.API(err, "reading ClusterRole %s", name)
		}
	}
	return false, nil
}
