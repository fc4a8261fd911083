package release

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// InventoryFormat is the newest format of Inventory that this release of Waybill reads, and the one it writes.
const InventoryFormat = 1

// Mode says whether a BundleDeployment may act.
type Mode string

// The modes.
const (
	Running Mode = "Running"
	// Paused keeps up only status, certificates and what is stored.
	Paused       Mode = "Paused"
	Uninstalling Mode = "Uninstalling"
	// Abandoned goes and leaves its objects, for another BundleDeployment to take up.
	Abandoned Mode = "Abandoned"
	// Standby waits for the BundleDeployment that has its installation to go.
	Standby Mode = "Standby"
	// LaterFormat only reports, because a later release of Waybill wrote it.
	LaterFormat Mode = "LaterFormat"
)

// Relatives are the other objects that a BundleDeployment's Mode depends on.
type Relatives struct {
	// Operator is the one that its owner reference names, whatever the UID, or nil.
	Operator *v1alpha1.Operator
	// Rivals are the other BundleDeployments of its installation.
	Rivals []v1alpha1.BundleDeployment
	// DeletedWithCRD is set if it is deleted because its CRD is.
	DeletedWithCRD bool
}

// ModeOf uninstalls only where someone has asked for that: by deleting the
// Operator, or a BundleDeployment that has none.
func ModeOf(bd *v1alpha1.BundleDeployment, relatives Relatives) Mode {
	op, deleting := relatives.Operator, bd.DeletionTimestamp != nil
	hasOwner := OperatorReference(bd) != nil
	standby := Holder(bd, relatives.Rivals) != bd.Name
	succeeded := slices.ContainsFunc(relatives.Rivals, func(rival v1alpha1.BundleDeployment) bool { return rival.DeletionTimestamp == nil })
	switch {
	case deleting && (relatives.DeletedWithCRD || !slices.Contains(bd.Finalizers, v1alpha1.UninstallFinalizer)):
		return Abandoned
	case CheckFormat(bd) != nil:
		return LaterFormat
	case deleting && (standby || succeeded):
		return Abandoned
	case deleting && (!hasOwner || bd.Annotations[v1alpha1.DismissedAnnotation] != ""):
		return Uninstalling
	case hasOwner && (op == nil || !metav1.IsControlledBy(bd, op)):
		// The garbage collector would delete it, but cannot while the Operator CRD
		// is gone. Until then it is in the way of a new Operator of its name.
		return Abandoned
	case deleting && (op.DeletionTimestamp == nil || !slices.Contains(op.Finalizers, v1alpha1.UninstallFinalizer)):
		return Abandoned // Its Operator will never dismiss it.
	case standby:
		return Standby
	case bd.Spec.Paused:
		return Paused
	}
	return Running
}

// Installation is the name that bd's objects, field manager and stored releases go by.
func Installation(bd *v1alpha1.BundleDeployment) string {
	return cmp.Or(bd.Spec.InstallationName, bd.Name)
}

// Holder names the BundleDeployment that acts for bd's installation: one that has begun to, or else the oldest.
func Holder(bd *v1alpha1.BundleDeployment, rivals []v1alpha1.BundleDeployment) string {
	holder := bd
	for i := range rivals {
		rival := &rivals[i]
		if began := rival.Status.Inventory != nil; began != (holder.Status.Inventory != nil) {
			if began {
				holder = rival
			}
		} else if cmp.Or(rival.CreationTimestamp.Compare(holder.CreationTimestamp.Time), strings.Compare(rival.Name, holder.Name)) < 0 {
			holder = rival
		}
	}
	return holder.Name
}

// OperatorReference returns the reference to the Operator that made bd, or nil.
func OperatorReference(bd metav1.Object) *metav1.OwnerReference {
	owner := metav1.GetControllerOf(bd)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind) != v1alpha1.GroupVersion.WithKind("Operator") {
		return nil
	}
	return owner
}

// CheckFormat fails for a BundleDeployment whose inventory this release of Waybill cannot read.
func CheckFormat(bd *v1alpha1.BundleDeployment) error {
	inventory := bd.Status.Inventory
	if inventory == nil || inventory.Format <= InventoryFormat {
		return nil
	}
	return fault.Permanent(v1alpha1.ReasonUnknownFormat,
		"its inventory has format %d, which a later release of Waybill wrote. Run that release", inventory.Format)
}
