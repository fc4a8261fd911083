package rollout

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

func fromYAML(t *testing.T, format string, args ...any) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, format, args...), &u.Object))
	return u
}

func TestSetFailurePolicies(t *testing.T) {
	const dead, alive, url = "{service: {name: dead}}", "{service: {name: alive}}", "{url: 'https://example.com'}"
	all, named := release.Lifting{All: true}, release.Lifting{Names: []string{"w"}}
	for name, c := range map[string]struct {
		client, policy, annotation string
		lifting                    release.Lifting
		// want is the policy, the annotation, and what was lifted and restored.
		want string
	}{
		"dead and in the way":         {dead, "Fail", "", named, "Ignore [w] [w] []"},
		"dead, and not in the way":    {dead, "Fail", "", release.Lifting{Names: []string{"x"}, Keep: true}, "Fail [] [] []"},
		"it has a ready pod":          {alive, "Fail", "", all, "Fail [] [] []"},
		"behind a URL":                {url, "Fail", "", all, "Fail [] [] []"},
		"shipped with Ignore":         {dead, "Ignore", "", all, "Ignore [] [] []"},
		"lifted, and still needed":    {dead, "Ignore", "w", release.Lifting{Keep: true}, "Ignore [w] [] []"},
		"lifted, and no longer":       {dead, "Ignore", "w", release.Lifting{}, "Fail [] [] [w]"},
		"lifted, and a pod is ready":  {alive, "Ignore", "w", all, "Fail [] [] [w]"},
		"lifted, and someone undid":   {dead, "Fail", "w", named, "Ignore [w] [w] []"},
		"lifted, and gone from there": {dead, "Fail", "x", release.Lifting{Keep: true}, "Fail [] [] [x]"},
	} {
		u := fromYAML(t, "{metadata: {annotations: {%s: '%s'}}, webhooks: [{name: w, failurePolicy: %s, clientConfig: %s}]}",
			v1alpha1.LiftedAnnotation, c.annotation, c.policy, c.client)
		lifted, restored, err := setFailurePolicies(u, c.lifting, func(service live.Key) (bool, error) { return service.Name == "alive", nil })
		require.NoError(t, err)
		policy := u.Object["webhooks"].([]any)[0].(map[string]any)["failurePolicy"]
		assert.Equal(t, c.want, fmt.Sprintf("%s %v %v %v", policy, live.LiftedWebhooks(u), lifted, restored), name)
	}
}

func TestWhoseFinalizer(t *testing.T) {
	names := finalizerNames{
		groups:  []string{"db.vendor.io", "snapshot.storage.k8s.io", "db.suite.io"},
		isGroup: func(group string) bool { return group == "backup.db.vendor.io" || group == "suite.io" },
	}
	for finalizer, want := range map[string][2]bool{
		"db.vendor.io/cleanup":                   {true, true},
		"finalizer.db.vendor.io":                 {true, true},
		"vendor.io/cleanup":                      {false, true},
		"delete-pods-in-order":                   {false, true},
		"backup.vendor.io/hold":                  {false, false},
		"backup.db.vendor.io/hold":               {false, false},
		"finalizer.backup.db.vendor.io":          {false, false},
		"suite.io/hold":                          {false, false},
		"db.suite.io/cleanup":                    {true, true},
		"mydb.vendor.io/hold":                    {false, false},
		"resources-finalizer.argocd.argoproj.io": {false, false},
		"k8s.io/protect":                         {false, false},
		"foregroundDeletion":                     {false, false},
		"orphan":                                 {false, false},
	} {
		assert.Equal(t, want, [2]bool{names.onObject(finalizer), names.onResource(finalizer)}, finalizer)
	}
}

func TestNoteRun(t *testing.T) {
	job := func(state live.State, deleting bool) *live.Object {
		return &live.Object{
			Claims: []live.Claim{{Owner: "me", Content: "c", Fields: "f"}}, Finalizers: []string{v1alpha1.JobOutcomeFinalizer},
			Health: live.Health{State: state}, Deleting: deleting,
		}
	}
	running, earlier := job(live.Progressing, false), job(live.Available, true)
	earlier.Claims[0].Content = "earlier"
	for name, c := range map[string]struct {
		seen []*live.Object
		// want is Completed, Run, whether it is applied again, and whether the finalizer may go.
		want string
	}{
		"running":                   {[]*live.Object{running}, "false Awaited false false"},
		"completed":                 {[]*live.Object{running, job(live.Available, false)}, "true  false true"},
		"completed, and expired":    {[]*live.Object{job(live.Available, true)}, "true  false true"},
		"completed, and gone":       {[]*live.Object{job(live.Available, true), nil}, "true  false false"},
		"failed":                    {[]*live.Object{job(live.Failed, false)}, "false Awaited false false"},
		"failed, and expired":       {[]*live.Object{job(live.Failed, true)}, "false Failed false true"},
		"failed, and gone":          {[]*live.Object{job(live.Failed, true), nil}, "false Failed false false"},
		"deleted while it ran":      {[]*live.Object{running, job(live.Progressing, true)}, "false  false true"},
		"deleted, and gone":         {[]*live.Object{running, job(live.Progressing, true), nil}, "false  true false"},
		"gone unseen":               {[]*live.Object{running, nil}, "false Unknown false false"},
		"an earlier release's ends": {[]*live.Object{earlier}, "false  true true"},
	} {
		en := &entry{Content: "c", Fields: "f"}
		for _, o := range c.seen {
			noteRun("me", en, o)
		}
		last := c.seen[len(c.seen)-1]
		assert.Equal(t, c.want, fmt.Sprintf("%t %s %t %t", en.Completed, en.Run, compare("me", en, last) != inSync, jobMayGo("me", en, last)), name)
	}
}

func TestNameClashes(t *testing.T) {
	rendered := func(plural, names string) *object {
		return newObject(bundle.Object{Unstructured: fromYAML(t,
			"{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.g}, spec: {group: g, names: {plural: %[1]s, %s}}}", plural, names)})
	}
	old := rendered("olds", "kind: Old, shortNames: [s]")
	holder := func(edits ...func(*live.Object)) *live.Object {
		o := applied(live.CRD, edits...)
		o.Key, o.Definition = old.key, &live.Definition{Names: old.names()}
		return o
	}
	retired := func(o *live.Object) { o.Claims, o.KeptBy = nil, "me" }
	const short = "kind: New, shortNames: [s]"
	for name, c := range map[string]struct {
		names  string
		holder *live.Object
		// beside is what the manifest has for the holder, or nil.
		beside *object
		want   string
	}{
		"no name in common":        {"kind: New, shortNames: [Old]", holder(), nil, ""},
		"ours, about to retire":    {short, holder(), nil, "s:true "},
		"ours, retired":            {short, holder(retired), nil, "s:true "},
		"a singular for its short": {"kind: S", holder(retired), nil, "s:true "},
		"retired, and Helm's now":  {short, holder(retired, func(o *live.Object) { o.OtherInstaller = true }), nil, "s:false "},
		"shared":                   {short, holder(func(o *live.Object) { o.Claims = append(o.Claims, live.Claim{Owner: "x"}) }), nil, "s:false "},
		"another's":                {short, holder(func(o *live.Object) { o.Claims[0].Owner = "x" }), nil, "s:false "},
		"the kind of a retired":    {"kind: Old", holder(retired), nil, "Old:false OldList:false old:false "},
		"a short for its plural":   {"kind: New, shortNames: [olds]", holder(retired), nil, "olds:false "},
		"a kind for its list kind": {"kind: OldList", holder(retired), nil, "OldList:false "},
		"it moves in the bundle":   {short, holder(), rendered("olds", "kind: Old"), "s:true "},
		"twice in the bundle":      {short, holder(), old, "s:false "},
	} {
		m := &Manifest{}
		if c.beside != nil {
			m.objects = append(m.objects, c.beside)
		}
		var got string
		for _, clash := range m.nameClashes(retentionFor(pruning), rendered("news", c.names), []*live.Object{c.holder}) {
			got += fmt.Sprintf("%s:%t ", clash.name.Text, clash.yields)
		}
		assert.Equal(t, c.want, got, name)
	}

	var r reservations
	require.NoError(t, r.take(t.Context(), &Manifest{Owner: "a"}, []*object{old}))
	require.NoError(t, r.take(t.Context(), &Manifest{Owner: "sharer"}, []*object{old}))
	require.ErrorContains(t, r.take(t.Context(), &Manifest{Owner: "b"}, []*object{rendered("news", short)}),
		"CustomResourceDefinition news.g wants the name s, which CustomResourceDefinition olds.g has")
}

func TestReclaims(t *testing.T) {
	for name, c := range map[string]struct {
		object       *live.Object
		prune, purge bool
	}{
		"a role that we applied": {applied(live.ClusterRole), true, true},
		"one made in its place":  {applied(live.ClusterRole, func(o *live.Object) { o.Claims[0].Fields = "" }), false, false},
		"one that Helm has now":  {applied(live.ClusterRole, func(o *live.Object) { o.OtherInstaller = true }), false, false},
		"a Secret with data":     {applied(live.Secret, func(o *live.Object) { o.ForeignKeys = []string{"k"} }), false, false},
		"an edited resource":     {applied(ourKind, func(o *live.Object) { o.LastWriter = "kubectl" }), false, false},
	} {
		assert.Equal(t, [2]bool{c.prune, c.purge}, [2]bool{retentionFor(pruning).reclaims(c.object), retentionFor(purging).reclaims(c.object)}, name)
	}
}
