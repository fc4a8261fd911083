package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
	"github.com/waybill-dev/waybill/internal/rollout/ownerrefs"
)

var (
	ourKind       = schema.GroupKind{Group: "example.com", Kind: "Widget"}
	theirKind     = schema.GroupKind{Group: "example.org", Kind: "Gadget"}
	serverKind    = schema.GroupKind{Group: "monitoring.coreos.com", Kind: "Prometheus"}
	companionKind = schema.GroupKind{Group: "monitoring.coreos.com", Kind: "ServiceMonitor"}
)

// applied is an object that the owner "me" has applied, and edits then change.
func applied(kind schema.GroupKind, edits ...func(*live.Object)) *live.Object {
	o := &live.Object{Key: live.Key{GroupKind: kind}, Managed: true, Claims: []live.Claim{{Owner: "me", Fields: "f"}}}
	for _, edit := range edits {
		edit(o)
	}
	return o
}

func retentionFor(why cause) retention {
	crds := map[schema.GroupKind]*live.Object{ourKind: applied(live.CRD), theirKind: {}, companionKind: {}, serverKind: {}}
	return retention{owner: "me", cause: why, definition: func(kind schema.GroupKind) *live.Object { return crds[kind] }}
}

func TestDispose(t *testing.T) {
	shared := func(o *live.Object) { o.Claims = append(o.Claims, live.Claim{Owner: "other"}) }
	anothers := func(o *live.Object) { o.Claims[0].Owner = "other" }
	edited := func(o *live.Object) { o.LastWriter = "kubectl" }
	filled := func(o *live.Object) { o.ForeignKeys = []string{"k"} }
	token := func(o *live.Object) { o.AccountToken = true }
	cleared := func(o *live.Object) { o.Claims[0].Fields = "" }
	dropped := func(o *live.Object) { o.Claims, o.KeptBy = nil, "me" }
	since := func(o *live.Object) { o.WrittenSinceKept = true }
	keptByAnother := func(o *live.Object) { o.Records = map[string]string{release.RecordAnnotation("other"): "{}"} }
	helm := func(o *live.Object) { o.OtherInstaller = true }

	for name, c := range map[string]struct {
		object                 *live.Object
		prune, keepData, purge disposal
	}{
		"a Deployment":                    {applied(live.Deployment, edited), deleted, deleted, deleted},
		"a shared role":                   {applied(live.ClusterRole, shared), withdrawn, withdrawn, withdrawn},
		"another owner's role":            {applied(live.ClusterRole, anothers), untouched, untouched, untouched},
		"a claim":                         {applied(live.PersistentVolumeClaim), kept, kept, kept},
		"a namespace":                     {applied(live.Namespace), kept, kept, kept},
		"a CRD":                           {applied(live.CRD, edited), kept, kept, deleted},
		"a shared CRD":                    {applied(live.CRD, shared), kept, kept, kept},
		"a CRD that Helm has marked":      {applied(live.CRD, helm), kept, kept, kept},
		"a CRD with another's kept data":  {applied(live.CRD, keptByAnother), kept, kept, kept},
		"a Prometheus":                    {applied(serverKind, edited), kept, kept, deleted},
		"a dropped CRD":                   {applied(live.CRD, dropped), untouched, untouched, deleted},
		"a dropped CRD, written to since": {applied(live.CRD, dropped, since), untouched, untouched, untouched},
		"a Secret as shipped":             {applied(live.Secret, edited), deleted, deleted, deleted},
		"a Secret with another's key":     {applied(live.Secret, filled), kept, kept, deleted},
		"a token":                         {applied(live.Secret, filled, token), deleted, deleted, deleted},
		"a ConfigMap of unknown writers":  {applied(live.ConfigMap, cleared), kept, kept, deleted},
		"a dropped Secret":                {applied(live.Secret, filled, dropped), untouched, untouched, deleted},
		"a sample resource":               {applied(ourKind), deleted, kept, deleted},
		"an edited resource":              {applied(theirKind, edited), kept, kept, deleted},
		"a ServiceMonitor":                {applied(companionKind, edited), deleted, deleted, deleted},
	} {
		got := [...]disposal{retentionFor(pruning).dispose(c.object), retentionFor(keepingData).dispose(c.object), retentionFor(purging).dispose(c.object)}
		assert.Equal(t, [...]disposal{c.prune, c.keepData, c.purge}, got, name)
	}

	adopting := retentionFor(purging)
	adopting.adopted = true
	assert.Equal(t, deleted, adopting.dispose(applied(live.CRD, helm)), "the marks of the installer that it was taken from")
	assert.Equal(t, deleted, retentionFor(recreating).dispose(applied(live.Deployment, anothers)))
	assert.Equal(t, untouched, retentionFor(recreating).dispose(applied(live.PersistentVolumeClaim)))
}

func TestSpares(t *testing.T) {
	deployment, pod := metav1.OwnerReference{Kind: "Deployment"}, metav1.OwnerReference{Kind: "Pod", Controller: new(true)}
	for name, c := range map[string]struct {
		kind            schema.GroupKind
		managed         bool
		owner           metav1.OwnerReference
		keepData, purge bool
	}{
		"a claim":                {live.PersistentVolumeClaim, false, deployment, true, true},
		"an ephemeral volume":    {live.PersistentVolumeClaim, false, pod, false, false},
		"a CRD that it made":     {live.CRD, false, deployment, true, true},
		"a resource of ours":     {ourKind, false, deployment, true, false},
		"a resource of theirs":   {theirKind, false, deployment, true, true},
		"a ServiceMonitor":       {companionKind, false, deployment, false, false},
		"a generated Secret":     {live.Secret, false, deployment, true, false},
		"a Service's Secret":     {live.Secret, false, metav1.OwnerReference{Kind: "Service"}, false, false},
		"a leader's lock":        {live.ConfigMap, false, pod, false, false},
		"a ConfigMap we shipped": {live.ConfigMap, true, deployment, true, true},
		"a ReplicaSet":           {live.ReplicaSet, false, deployment, false, false},
	} {
		dependent := &ownerrefs.Dependent{Key: live.Key{GroupKind: c.kind}, Managed: c.managed}
		assert.Equal(t, c.keepData, retentionFor(keepingData).spares(dependent, c.owner), name)
		assert.Equal(t, c.purge, retentionFor(purging).spares(dependent, c.owner), name)
	}
}
