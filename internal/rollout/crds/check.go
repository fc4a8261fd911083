package crds

import (
	"context"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Verdict is what applying a CRD would do.
type Verdict struct {
	// Findings is empty if no resource would come to harm. Its order is stable.
	Findings []Finding
	// NeedsMigration says that the API server would reject the CRD until its resources have moved.
	NeedsMigration bool
}

// Check finds the harm that writing wanted would do to the
// resources that exist. It writes nothing. What harms no resource passes, and
// so does whatever was wrong with a resource before.
func (c *Client) Check(ctx context.Context, wanted *apiextensionsv1.CustomResourceDefinition) (Verdict, error) {
	ch, found, err := c.changeTo(ctx, wanted)
	if !found {
		return Verdict{}, err
	}
	return c.check(ctx, ch)
}

func (c *Client) check(ctx context.Context, ch change) (verdict Verdict, err error) {
	if findings := ch.immutable(); len(findings) > 0 {
		return Verdict{Findings: findings}, nil
	}
	verdict = Verdict{NeedsMigration: ch.dropsStored()}
	if verdict.Findings, err = c.stranded(ctx, ch); err != nil || len(verdict.Findings) > 0 {
		return verdict, err
	}
	verdict.Findings, err = c.compare(ctx, ch.live, ch.comparisons())
	return verdict, err
}

// change is the step from the CRD in the cluster to the one in a bundle. Its
// methods look at the two definitions only.
type change struct {
	live, wanted definition
}

// changeTo returns the change to wanted, and whether there is a CRD to change.
func (c *Client) changeTo(ctx context.Context, wanted *apiextensionsv1.CustomResourceDefinition) (change, bool, error) {
	live, found, err := c.get(ctx, wanted.Name)
	ch := change{live: live, wanted: definition{wanted}}
	if found && ch.wanted.storage() == "" {
		return ch, false, fault.Permanent(v1alpha1.ReasonInvalidBundle, "CustomResourceDefinition %s marks no version for storage", wanted.Name)
	}
	return ch, found, err
}

func (ch change) immutable() []Finding {
	found := newFindingSet(ch.live.Name)
	if from, to := ch.live.Spec.Scope, ch.wanted.Spec.Scope; from != to {
		found.add(Immutable, fmt.Sprintf("the scope would change from %s to %s", from, to), "")
	}
	if from, to := ch.live.Spec.Names.Kind, ch.wanted.Spec.Names.Kind; from != to {
		found.add(Immutable, fmt.Sprintf("the kind would change from %s to %s", from, to), "")
	}
	return found.findings()
}

func (ch change) dropsStored() bool {
	return slices.ContainsFunc(ch.live.Status.StoredVersions, func(v string) bool { return !ch.wanted.has(v) })
}

// retires reports whether the resources must leave a stored version first,
// because afterwards they could not be read from it as they are now.
func (ch change) retires(version string) bool {
	switch {
	case !ch.wanted.has(version):
		return true
	case ch.wanted.converts():
		return false
	case ch.live.converts() || ch.live.readable() == "":
		// The webhook is going, or the CRD serves no version. Only one version stays meaningful.
		return version != ch.live.storage()
	default:
		return version != ch.wanted.storage() && ch.live.serves(version) && !ch.wanted.serves(version)
	}
}

func (ch change) migrates() bool {
	return slices.ContainsFunc(ch.live.Status.StoredVersions, ch.retires)
}

// relabels reports whether versions differ in no more than their names and
// schemas, so that a resource can move straight to the new storage version.
func (ch change) relabels() bool {
	return !ch.live.converts() && !ch.wanted.converts()
}

// interim returns the CRD under which resources migrate. It is the live one,
// but with the new storage version where that is possible or necessary.
func (ch change) interim() definition {
	if !ch.relabels() && ch.wanted.has(ch.live.storage()) {
		return ch.live
	}
	interim := definition{ch.live.DeepCopy()}
	interim.version(interim.storage()).Storage = false
	storage := *ch.wanted.version(ch.wanted.storage()).DeepCopy()
	storage.Served = true
	if existing := interim.version(storage.Name); existing != nil {
		*existing = storage
	} else {
		interim.Spec.Versions = append(interim.Spec.Versions, storage)
	}
	return interim
}

// stranded returns a finding if a stored version must go and there is no way to
// move its resources.
func (c *Client) stranded(ctx context.Context, ch change) ([]Finding, error) {
	var problem string
	switch storage := ch.live.storage(); {
	case !ch.migrates():
		return nil, nil
	case ch.live.readable() == "":
		retired := ch.live.Status.StoredVersions[slices.IndexFunc(ch.live.Status.StoredVersions, ch.retires)]
		problem = fmt.Sprintf("resources may be stored in %s, and no version is served through which to move them", retired)
	case !ch.wanted.has(storage) && !ch.relabels():
		problem = fmt.Sprintf("resources are stored in %s, which would be dropped with no way to convert them to %s", storage, ch.wanted.storage())
	default:
		return nil, nil
	}
	if empty, err := c.empty(ctx, ch.live); err != nil || empty {
		return nil, err
	}
	return []Finding{{CRD: ch.live.Name, Harm: Stranded, Problem: excerpt(problem)}}, nil
}

// comparisons lists every way in which a resource would meet another schema.
func (ch change) comparisons() []comparison {
	var all []comparison
	add := func(q comparison) {
		i := slices.IndexFunc(all, func(other comparison) bool { return other.from.version == q.from.version && other.to.equal(q.to) })
		if i < 0 {
			all = append(all, q)
		} else {
			all[i].validate = all[i].validate || q.validate
		}
	}
	for _, version := range ch.live.Spec.Versions {
		if name := version.Name; ch.staysInUse(name) {
			add(comparison{from: ch.live.schema(name), to: ch.wanted.schema(name), validate: ch.wanted.serves(name)})
		}
	}
	if from, to := ch.live.storage(), ch.wanted.storage(); from != to && !ch.wanted.converts() {
		// With no webhook, the next write to a resource prunes it to the new storage version.
		add(comparison{from: ch.live.schema(from), to: ch.wanted.schema(to), validate: ch.wanted.serves(to) && !ch.live.serves(to)})
	}
	if ch.migrates() {
		for _, q := range migrationComparisons(ch.live, ch.interim()) {
			add(q)
		}
	}
	return all
}

// staysInUse reports whether resources will still be stored in a version, or
// shown through it in the same way.
func (ch change) staysInUse(version string) bool {
	if ch.live.stores(version) && !ch.retires(version) {
		return true
	}
	return ch.live.serves(version) && ch.wanted.serves(version) && ch.live.converts() == ch.wanted.converts()
}
