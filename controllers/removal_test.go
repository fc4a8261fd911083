package controllers

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/rollout"
)

func TestDeletedWithCRD(t *testing.T) {
	// lived is an object's metadata by the seconds of its creation and deletion. 0 is never.
	lived := func(created, deleted int64) *metav1.ObjectMeta {
		meta := &metav1.ObjectMeta{CreationTimestamp: metav1.Unix(created, 0)}
		if deleted != 0 {
			meta.DeletionTimestamp = new(metav1.Unix(deleted, 0))
		}
		return meta
	}
	for name, c := range map[string]struct {
		obj, crd *metav1.ObjectMeta
		want     bool
	}{
		"not deleted":                            {lived(2, 0), lived(1, 3), false},
		"deleted alone":                          {lived(2, 3), lived(1, 0), false},
		"all within a second":                    {lived(1, 1), lived(1, 0), false},
		"the CRD is being deleted":               {lived(2, 3), lived(1, 3), true},
		"the CRD was deleted afterwards":         {lived(2, 3), lived(1, 4), true},
		"the CRD is gone":                        {lived(2, 3), nil, true},
		"deleted under an earlier CRD":           {lived(2, 3), lived(4, 0), true},
		"the CRD was replaced within the second": {lived(2, 3), lived(3, 0), true},
		"older than the CRD, and deleted since":  {lived(2, 5), lived(4, 0), false},
	} {
		assert.Equal(t, c.want, deletedWithCRD(c.obj, c.crd), name)
	}
}

func TestFateOf(t *testing.T) {
	now := metav1.Now()
	living := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", Finalizers: []string{v1alpha1.UninstallFinalizer}}}
	going := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", Finalizers: []string{v1alpha1.UninstallFinalizer}, DeletionTimestamp: &now}}
	released := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", DeletionTimestamp: &now}}
	namesake := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "2"}}

	type trait = func(*v1alpha1.BundleDeployment)
	owned := func(d *v1alpha1.BundleDeployment) {
		d.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(living, v1alpha1.GroupVersion.WithKind("Operator"))}
	}
	ownedByOther := func(d *v1alpha1.BundleDeployment) {
		d.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Operator", Controller: new(true)}}
	}
	deleted := func(d *v1alpha1.BundleDeployment) { d.DeletionTimestamp = &now }
	finalized := func(d *v1alpha1.BundleDeployment) { d.Finalizers = nil }
	dismissed := func(d *v1alpha1.BundleDeployment) {
		d.Annotations = map[string]string{v1alpha1.DismissedAnnotation: "true"}
	}
	later := func(d *v1alpha1.BundleDeployment) {
		d.Status.Inventory = &v1alpha1.Inventory{Format: rollout.InventoryFormat + 1}
	}

	for name, c := range map[string]struct {
		traits  []trait
		op      *v1alpha1.Operator
		withCRD bool
		want    fate
	}{
		"alone":                              {nil, nil, false, run},
		"alone, deleted":                     {[]trait{deleted}, nil, false, uninstall},
		"alone, deleted with the CRD":        {[]trait{deleted}, nil, true, abandon},
		"alone, finalized":                   {[]trait{deleted, finalized}, nil, false, abandon},
		"another kind's":                     {[]trait{ownedByOther}, nil, false, run},
		"another kind's, deleted":            {[]trait{ownedByOther, deleted}, nil, false, uninstall},
		"owned":                              {[]trait{owned}, living, false, run},
		"owned, deleted":                     {[]trait{owned, deleted}, living, false, abandon},
		"deleted before it is dismissed":     {[]trait{owned, deleted}, going, false, run},
		"deleted, and never to be dismissed": {[]trait{owned, deleted}, released, false, abandon},
		"dismissed":                          {[]trait{owned, deleted, dismissed}, going, false, uninstall},
		"dismissed, its Operator gone":       {[]trait{owned, deleted, dismissed}, nil, false, uninstall},
		"dismissed, then the CRD is deleted": {[]trait{owned, deleted, dismissed}, going, true, abandon},
		"its Operator gone":                  {[]trait{owned}, nil, false, abandon},
		"its Operator gone, collected":       {[]trait{owned, deleted}, nil, false, abandon},
		"its Operator replaced":              {[]trait{owned}, namesake, false, abandon},
		"its Operator replaced, collected":   {[]trait{owned, deleted}, namesake, false, abandon},
		"later":                              {[]trait{later}, nil, false, leaveAlone},
		"later, deleted":                     {[]trait{later, deleted}, nil, false, leaveAlone},
		"later, owned and deleted":           {[]trait{later, owned, deleted}, living, false, leaveAlone},
		"later, its Operator gone":           {[]trait{later, owned}, nil, false, leaveAlone},
		"later, deleted with the CRD":        {[]trait{later, deleted}, nil, true, abandon},
	} {
		deployment := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{v1alpha1.UninstallFinalizer}}}
		for _, add := range c.traits {
			add(deployment)
		}
		assert.Equal(t, c.want, fateOf(deployment, c.op, c.withCRD), name)
	}
}
