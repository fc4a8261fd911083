package rollout

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/rollout/ownerrefs"
)

// cause is why an owner no longer wants an object as it is.
type cause int

const (
	pruning cause = iota
	recreating
	keepingData
	purging
)

// disposal is what becomes of such an object.
type disposal int

const (
	// untouched is for an object that the owner has no say over.
	untouched disposal = iota
	// kept takes the owner's claim off an object that holds data, and leaves its content.
	kept
	// withdrawn gives up the owner's fields of an object that others still need.
	withdrawn
	deleted
)

// retention decides what is data, and so what may be deleted. It is pure, and
// every deletion by an uninstall, a prune or a recreation is its decision.
type retention struct {
	owner string
	cause cause
	// recordKey is the annotation of the owner's package, or "".
	recordKey string
	// adopted is set where the owner was told to take over other installers' objects.
	adopted bool
	// definition returns the CRD of a kind, or nil.
	definition func(schema.GroupKind) *live.Object
}

// NeverPruned reports whether deleting an object of the kind takes users' data
// with it. Only a purge deletes CRDs, and nothing deletes the others.
func NeverPruned(kind schema.GroupKind) bool {
	return kind == live.CRD || kind == live.Namespace || kind == live.PersistentVolume || kind == live.PersistentVolumeClaim
}

// companions are the custom kinds that describe an operator, and are no one's data.
var companions = map[string][]string{
	"monitoring.coreos.com": {"ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe"},
	"operators.coreos.com":  {"OperatorCondition"},
	"autoscaling.k8s.io":    {"VerticalPodAutoscaler"},
}

func isCompanion(kind schema.GroupKind) bool {
	return kind.Group == "console.openshift.io" || slices.Contains(companions[kind.Group], kind.Kind)
}

func (r retention) dispose(o *live.Object) disposal {
	mine := o.OwnedBy(r.owner)
	switch {
	case r.cause == recreating && r.holdsData(o):
		return untouched
	case r.cause == recreating:
		return deleted // The owner is about to apply it, so it has passed the check for collisions.
	case !mine && remembered(r.owner, o) && !r.holdsData(o) && r.cause == purging:
		return deleted
	case !mine:
		return untouched
	case r.holdsData(o):
		return kept
	case len(o.Claims) > 1, o.Key.GroupKind == live.ReplicaSet && o.Controlled: // A Deployment has taken a retired one back.
		return withdrawn
	}
	return deleted
}

// holdsData reports whether deleting an applied object would lose what the cause does not allow to be lost.
func (r retention) holdsData(o *live.Object) bool {
	kind := o.Key.GroupKind
	if r.cause == purging {
		if kind == live.CRD {
			return len(o.Claims) > 1 || r.takenOver(o) || r.keptForAnother(o)
		}
		return NeverPruned(kind) || (live.HasKeys(kind) || r.isCustomData(kind)) && r.takenOver(o)
	}
	switch {
	case NeverPruned(kind):
		return true
	case live.HasKeys(kind):
		// Where managedFields have been cleared, no one can tell who wrote what.
		return len(o.ForeignKeys) > 0 && !o.AccountToken || o.Claim(r.owner).Fields == ""
	case r.cause == pruning:
		return r.isCustomData(kind) && o.LastWriter != "" // Until someone writes to it, it holds only what the bundle did.
	}
	return r.isCustomData(kind)
}

// takenOver reports whether an object that was the owner's is someone else's by now.
func (r retention) takenOver(o *live.Object) bool {
	if o.OwnedBy(r.owner) {
		return o.OtherInstaller && !r.adopted
	}
	return o.WrittenSinceKept || o.OtherInstaller && !r.adopted
}

// keptForAnother reports whether another package that had o was uninstalled with its data kept.
func (r retention) keptForAnother(o *live.Object) bool {
	for key := range o.Records {
		if key != r.recordKey {
			return true
		}
	}
	return false
}

// isCustomData reports whether the resources of a kind are custom ones that count as data.
func (r retention) isCustomData(kind schema.GroupKind) bool {
	crd := r.definition(kind)
	return crd != nil && (r.defines(crd) || !isCompanion(kind))
}

// defines reports whether crd is, or was, one of the owner's.
func (r retention) defines(crd *live.Object) bool {
	return crd.OwnedBy(r.owner) || remembered(r.owner, crd)
}

// controls reports whether crd is the owner's alone, or was left behind by it or by its package and is no one else's since.
func (r retention) controls(crd *live.Object) bool {
	leftBehind := crd.Managed && len(crd.Claims) == 0 && (crd.KeptBy == r.owner || crd.Records[r.recordKey] != "")
	return (ownedAlone(r.owner, crd) || leftBehind) && (!crd.OtherInstaller || r.adopted)
}

// purges reports whether the resources of a kind go with their CRD.
func (r retention) purges(kind schema.GroupKind) bool {
	crd := r.definition(kind)
	return crd != nil && r.dispose(crd) == deleted
}

// spares reports whether the garbage collector must not take a dependent on
// account of that owner.
func (r retention) spares(dependent *ownerrefs.Dependent, owner metav1.OwnerReference) bool {
	switch kind := dependent.GroupKind; {
	case kind == live.PersistentVolumeClaim && owner.Kind == "Pod" && owner.Controller != nil && *owner.Controller:
		return false // An ephemeral volume, which goes whenever its pod does.
	case NeverPruned(kind), dependent.Managed && live.HasKeys(kind):
		return true
	case kind == live.Secret:
		// It may hold the only copy of a key that the kept data needs. Those of these three are tokens and certificates.
		return r.cause != purging && !slices.Contains([]string{"Pod", "Service", "ServiceAccount"}, owner.Kind)
	default:
		return r.isCustomData(kind) && !r.purges(kind)
	}
}

// remembered reports whether o is an object that owner has let go of, and that
// stays in its inventory so that status names it and a purge finds it.
func remembered(owner string, o *live.Object) bool {
	return o != nil && (o.Key.GroupKind == live.CRD || live.HasKeys(o.Key.GroupKind)) && o.Managed && len(o.Claims) == 0 && o.KeptBy == owner
}
