package release

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

func TestModeOf(t *testing.T) {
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
		d.Status.Inventory = &v1alpha1.Inventory{Format: InventoryFormat + 1}
	}

	for name, c := range map[string]struct {
		traits  []trait
		op      *v1alpha1.Operator
		withCRD bool
		want    Mode
	}{
		"alone":                              {nil, nil, false, Running},
		"alone, deleted":                     {[]trait{deleted}, nil, false, Uninstalling},
		"alone, deleted with the CRD":        {[]trait{deleted}, nil, true, Abandoned},
		"alone, finalized":                   {[]trait{deleted, finalized}, nil, false, Abandoned},
		"another kind's":                     {[]trait{ownedByOther}, nil, false, Running},
		"another kind's, deleted":            {[]trait{ownedByOther, deleted}, nil, false, Uninstalling},
		"owned":                              {[]trait{owned}, living, false, Running},
		"owned, deleted":                     {[]trait{owned, deleted}, living, false, Abandoned},
		"deleted before it is dismissed":     {[]trait{owned, deleted}, going, false, Running},
		"deleted, and never to be dismissed": {[]trait{owned, deleted}, released, false, Abandoned},
		"dismissed":                          {[]trait{owned, deleted, dismissed}, going, false, Uninstalling},
		"dismissed, its Operator gone":       {[]trait{owned, deleted, dismissed}, nil, false, Uninstalling},
		"dismissed, then the CRD is deleted": {[]trait{owned, deleted, dismissed}, going, true, Abandoned},
		"its Operator gone":                  {[]trait{owned}, nil, false, Abandoned},
		"its Operator gone, collected":       {[]trait{owned, deleted}, nil, false, Abandoned},
		"its Operator replaced":              {[]trait{owned}, namesake, false, Abandoned},
		"its Operator replaced, collected":   {[]trait{owned, deleted}, namesake, false, Abandoned},
		"later":                              {[]trait{later}, nil, false, LaterFormat},
		"later, deleted":                     {[]trait{later, deleted}, nil, false, LaterFormat},
		"later, owned and deleted":           {[]trait{later, owned, deleted}, living, false, LaterFormat},
		"later, its Operator gone":           {[]trait{later, owned}, nil, false, LaterFormat},
		"later, deleted with the CRD":        {[]trait{later, deleted}, nil, true, Abandoned},
	} {
		deployment := &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{v1alpha1.UninstallFinalizer}}}
		for _, add := range c.traits {
			add(deployment)
		}
		assert.Equal(t, c.want, ModeOf(deployment, Relatives{Operator: c.op, DeletedWithCRD: c.withCRD}), name)
	}
}

func TestModeAmongRivals(t *testing.T) {
	// of describes a BundleDeployment by when it was created, and by the letters b for begun and d for deleted.
	of := func(name string, created int64, traits string) v1alpha1.BundleDeployment {
		bd := v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}}
		bd.Finalizers = []string{v1alpha1.UninstallFinalizer}
		if strings.Contains(traits, "b") {
			bd.Status.Inventory = &v1alpha1.Inventory{}
		}
		if strings.Contains(traits, "d") {
			bd.DeletionTimestamp = &metav1.Time{}
		}
		return bd
	}
	for name, c := range map[string]struct {
		a, b v1alpha1.BundleDeployment
		want [2]Mode
	}{
		"the older":                {of("a", 2, ""), of("b", 1, ""), [2]Mode{Standby, Running}},
		"the first by name":        {of("a", 1, ""), of("b", 1, ""), [2]Mode{Running, Standby}},
		"the one that has begun":   {of("a", 2, "b"), of("b", 1, ""), [2]Mode{Running, Standby}},
		"the holder is deleted":    {of("a", 1, "bd"), of("b", 2, ""), [2]Mode{Abandoned, Standby}},
		"the standby is deleted":   {of("a", 1, "b"), of("b", 2, "d"), [2]Mode{Running, Abandoned}},
		"both are deleted at once": {of("a", 1, "bd"), of("b", 2, "d"), [2]Mode{Uninstalling, Abandoned}},
	} {
		a := ModeOf(&c.a, Relatives{Rivals: []v1alpha1.BundleDeployment{c.b}})
		b := ModeOf(&c.b, Relatives{Rivals: []v1alpha1.BundleDeployment{c.a}})
		assert.Equal(t, c.want, [2]Mode{a, b}, name)
	}
}
