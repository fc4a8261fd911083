package release

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
)

// scene is a BundleDeployment, and what its next reconcile will find.
type scene struct {
	bd      *v1alpha1.BundleDeployment
	now     time.Time
	source  Source
	objects Objects
	stored  Stored
	// outcomes are those of the actions that do not simply succeed.
	outcomes map[Action]Result
	did      []string
}

// event changes a scene. A reconcile follows each.
type event func(*scene)

func (s *scene) reconcile() {
	f := &Facts{Now: s.now, Mode: ModeOf(s.bd, Relatives{}), Source: s.source, Stored: s.stored}
	if objects := s.objects; Current(s.bd) != nil && f.Mode != Uninstalling {
		f.Objects = &objects
	}
	s.did = nil
	Accept(s.bd, f)
	for action := Next(s.bd, f); action != ""; action = Next(s.bd, f) {
		if action != RenewCertificates && action != UpdateRecords {
			s.did = append(s.did, string(action))
		}
		Done(s.bd, f, action, s.do(f, action))
	}
	Assess(s.bd, f)
}

func (s *scene) do(f *Facts, action Action) Result {
	if outcome, set := s.outcomes[action]; set {
		return outcome
	}
	switch spec := &s.bd.Spec; action {
	case Prepare:
		if s.bd.Status.Inventory == nil {
			s.bd.Status.Inventory = &v1alpha1.Inventory{}
		}
		s.objects = Objects{Unapplied: 1}
		version := spec.Source.Image.Ref + s.source.Digest
		return Result{Release: &v1alpha1.Release{Hash: SpecHash(spec), Digest: s.source.Digest, Version: version, Spec: v1alpha1.ReleaseSpec{Source: spec.Source}}}
	case RollBack:
		s.objects = Objects{Unapplied: 1}
		return Result{Release: s.bd.Status.Installed}
	case Apply:
		if s.objects.Unapplied > 0 {
			starting(s)
		}
		s.objects.Drifted = nil
		*f.Objects = s.objects
	}
	return Result{}
}

// String has the actions of the last reconcile, then the installed release, the request and the rollout.
func (s *scene) String() string {
	status, request, rollout := &s.bd.Status, "", ""
	if r := status.Request; r != nil {
		request = fmt.Sprint(r.State, " ", r.Reason)
	}
	if r := status.Rollout; r != nil {
		reason, _ := Setback(status)
		rollout = fmt.Sprint(r.State, " ", Name(Target(s.bd)), " ", r.Step, " ", reason)
	}
	parts := []string{strings.Join(s.did, " "), Name(status.Installed), request, rollout}
	for i, part := range parts {
		parts[i] = strings.Join(strings.Fields(part), " ")
		if parts[i] == "" {
			parts[i] = "-"
		}
	}
	return strings.Join(parts, " | ")
}

func edit(change func(*v1alpha1.BundleDeploymentSpec)) event {
	return func(s *scene) {
		s.bd.Generation++
		change(&s.bd.Spec)
	}
}

func want(ref string) event {
	return edit(func(spec *v1alpha1.BundleDeploymentSpec) { spec.Source.Image = &v1alpha1.ImageSource{Ref: ref} })
}

func outcome(action Action, err error) event {
	return func(s *scene) { s.outcomes[action] = Result{Err: err} }
}

func mended(action Action) event   { return func(s *scene) { delete(s.outcomes, action) } }
func after(d time.Duration) event  { return func(s *scene) { s.now = s.now.Add(d) } }
func finds(objects Objects) event  { return func(s *scene) { s.objects = objects } }
func holds(source Source) event    { return func(s *scene) { s.source = source } }
func storeHas(stored Stored) event { return func(s *scene) { s.stored = stored } }

func retry(value string) event {
	return func(s *scene) { s.bd.Annotations = map[string]string{v1alpha1.RetryAnnotation: value} }
}

func together(events ...event) event {
	return func(s *scene) {
		for _, e := range events {
			e(s)
		}
	}
}

func again(*scene)      {}
func healthy(s *scene)  { s.objects = Objects{} }
func starting(s *scene) { s.objects = Objects{Unhealthy: []Unhealthy{{}}} }
func failing(s *scene)  { s.objects = Objects{Unhealthy: []Unhealthy{{Failed: true, FailedAt: s.now}}} }
func deleted(s *scene)  { s.bd.DeletionTimestamp = &metav1.Time{} }

// lingering is a failure from before the rollout.
func lingering(s *scene) {
	s.objects = Objects{Unhealthy: []Unhealthy{{Failed: true, FailedAt: s.now.Add(-time.Hour)}}}
}

// editedByOthers changes the spec behind the back of an Operator that stays.
func editedByOthers(s *scene) {
	s.bd.Annotations = Annotations(&s.bd.Spec, "")
	s.bd.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}}
	want("stranger")(s)
}

// hopFrom is an Operator's request for C, chosen while another version was installed.
func hopFrom(version string) event {
	return func(s *scene) {
		want("C")(s)
		s.bd.Spec.Bundle = &v1alpha1.BundleFacts{Version: "C"}
		s.bd.Annotations = map[string]string{v1alpha1.FromAnnotation: version}
		s.bd.OwnerReferences = []metav1.OwnerReference{{Controller: new(true)}}
	}
}

// inOneSlot leaves only status.attempted, as in a status that has no request and no rollout yet.
func inOneSlot(s *scene) { s.bd.Status.Request, s.bd.Status.Rollout = nil, nil }

func TestStatesAndEvents(t *testing.T) {
	var (
		late      = after(defaultTimeout + time.Second)
		paused    = edit(func(spec *v1alpha1.BundleDeploymentSpec) { spec.Paused = true })
		resumed   = edit(func(spec *v1alpha1.BundleDeploymentSpec) { spec.Paused = false })
		rollsBack = edit(func(spec *v1alpha1.BundleDeploymentSpec) { spec.Upgrade.OnFailure = v1alpha1.FailureRollback })
		purges    = edit(func(spec *v1alpha1.BundleDeploymentSpec) { spec.Uninstall = v1alpha1.UninstallPurge })
		longer    = edit(func(spec *v1alpha1.BundleDeploymentSpec) {
			spec.Install.Timeout = &metav1.Duration{Duration: time.Hour}
		})

		running    = background.ErrRunning
		down       = fault.Transient("Down", "down")
		bad        = fault.Blocked("Bad", "bad")
		unreadable = finds(Objects{Err: down})
		refusedC   = together(outcome(Prepare, bad), want("C"))

		none        []event
		installed   = []event{want("A"), again, healthy}
		with        = func(before []event, more ...event) []event { return append(slices.Clone(before), more...) }
		loading     = with(installed, together(outcome(Prepare, running), want("B")))
		refused     = with(installed, together(outcome(Prepare, bad), want("B")))
		recorded    = with(installed, want("B"))
		progressing = with(recorded, again)
		failed      = with(progressing, failing)
		rollingBack = with(progressing, rollsBack, failing, again)
		rolledBack  = with(rollingBack, healthy)
		fromMaps    = []event{together(holds(Source{Digest: "1"}), want("A")), again, healthy}
	)
	for name, c := range map[string]struct {
		from, events []event
		want         string
	}{
		"first install: recorded, and nothing applied": {none, []event{want("A")}, "Prepare | - | - | Progressing A Apply"},
		"first install: applied":                       {none, []event{want("A"), again}, "Apply | - | - | Progressing A BecomeHealthy"},
		"first install: healthy":                       {none, installed, "Complete | A | - | -"},
		"first install: paused":                        {none, []event{together(paused, want("A"))}, "- | - | - | -"},
		"first install: nothing to roll back to":       {none, []event{together(rollsBack, want("A")), again, failing}, "- | - | - | Failed A BecomeHealthy WorkloadFailed"},

		"at rest":                          {installed, []event{again}, "- | A | - | -"},
		"at rest: a policy is edited":      {installed, []event{purges}, "- | A | - | -"},
		"at rest: pods fail":               {installed, []event{rollsBack, failing, late}, "- | A | - | -"},
		"at rest: drift":                   {installed, []event{finds(Objects{Drifted: []string{"x"}})}, "Apply | A | - | -"},
		"at rest: drift while paused":      {installed, []event{paused, finds(Objects{Drifted: []string{"x"}})}, "- | A | - | -"},
		"at rest: a kind appears":          {installed, []event{finds(Objects{KindAppeared: true})}, "Apply | A | - | -"},
		"at rest: leftovers":               {installed, []event{finds(Objects{Leftovers: true})}, "Prune | A | - | -"},
		"at rest: two stored versions":     {installed, []event{finds(Objects{Unmigrated: true})}, "Migrate | A | - | -"},
		"at rest: no migration, unhealthy": {installed, []event{finds(Objects{Unmigrated: true, Unhealthy: []Unhealthy{{}}})}, "- | A | - | -"},
		"at rest: the store":               {installed, []event{storeHas(Stored{Missing: []string{"x"}, Surplus: true})}, "Restore | A | - | -"},
		"at rest: a surplus":               {installed, []event{storeHas(Stored{Surplus: true})}, "Sweep | A | - | -"},
		"at rest: the store, paused":       {installed, []event{paused, storeHas(Stored{Missing: []string{"x"}, Surplus: true})}, "Restore | A | - | -"},
		"at rest: edited by others":        {installed, []event{editedByOthers}, "- | A | - | -"},
		"at rest: deleted":                 {installed, []event{deleted}, "Uninstall | - | - | -"},
		"at rest: the uninstall fails":     {installed, []event{outcome(Uninstall, down), deleted}, "Uninstall | A | - | -"},

		"loading":                           {loading, none, "Prepare | A | Loading | -"},
		"loading: late":                     {loading, []event{late}, "Prepare | A | Refused DeadlineExceeded | -"},
		"loading: a passing failure":        {loading, []event{outcome(Prepare, down)}, "Prepare | A | Loading Down | -"},
		"loading: that outlasts":            {loading, []event{outcome(Prepare, down), late}, "Prepare | A | Refused DeadlineExceeded | -"},
		"loading: drift is repaired":        {loading, []event{finds(Objects{Drifted: []string{"x"}})}, "Prepare Apply | A | Loading | -"},
		"loading: nothing is swept":         {loading, []event{storeHas(Stored{Surplus: true})}, "Prepare | A | Loading | -"},
		"loading: edited back":              {loading, []event{want("A")}, "- | A | - | -"},
		"loading: paused":                   {loading, []event{together(paused, mended(Prepare))}, "- | A | Loading | -"},
		"loading: resumed, late":            {loading, []event{paused, late, resumed}, "Prepare | A | Loading | -"},
		"loading: another, in time":         {loading, []event{together(late, want("C"))}, "Prepare | A | Loading | -"},
		"refused":                           {refused, none, "Prepare | A | Refused Bad | -"},
		"refused: a restart":                {refused, []event{outcome(Prepare, running)}, "Prepare | A | Refused Bad | -"},
		"refused: a policy is edited, late": {refused, []event{late, together(outcome(Prepare, running), purges)}, "Prepare | A | Loading | -"},
		"refused: a conflict":               {refused, []event{outcome(Prepare, fault.ErrConflict)}, "Prepare | A | Refused Bad | -"},
		"refused: the cause is mended":      {refused, []event{mended(Prepare)}, "Prepare | A | - | Progressing B Apply"},

		"ConfigMaps: changed":             {fromMaps, []event{holds(Source{Digest: "2"})}, "Prepare | A1 | - | Progressing A2 Apply"},
		"ConfigMaps: read after a start":  {fromMaps, []event{holds(Source{Err: running})}, "- | A1 | - | -"},
		"ConfigMaps: deleted":             {fromMaps, []event{holds(Source{Err: bad})}, "- | A1 | Refused Bad | -"},
		"ConfigMaps: deleted, a restart":  {fromMaps, []event{holds(Source{Err: bad}), holds(Source{Err: running})}, "- | A1 | Refused Bad | -"},
		"ConfigMaps: refused, and edited": {fromMaps, []event{together(outcome(Prepare, bad), holds(Source{Digest: "2"})), together(purges, holds(Source{Err: running}))}, "- | A1 | Loading | -"},
		"ConfigMaps: unreadable":          {fromMaps, []event{holds(Source{Err: down})}, "- | A1 | Loading Down | -"},
		"ConfigMaps: back as they were":   {fromMaps, []event{holds(Source{Err: bad}), holds(Source{Digest: "1"})}, "- | A1 | - | -"},
		"ConfigMaps: rolled back, and restarted": {
			fromMaps, []event{rollsBack, holds(Source{Digest: "2"}), again, failing, again, healthy, holds(Source{Err: running}), holds(Source{Digest: "2"})},
			"- | A1 | - | RolledBack RolledBack",
		},

		"progressing: an object is rejected":    {recorded, []event{outcome(Apply, bad)}, "Apply | A | - | Failed B Apply Bad"},
		"progressing: rejected, and a restart":  {recorded, []event{outcome(Apply, bad), outcome(Apply, running)}, "Apply | A | - | Failed B Apply Bad"},
		"progressing: an apply is tried again":  {recorded, []event{outcome(Apply, down)}, "Apply | A | - | Progressing B Apply"},
		"progressing: late, amid a migration":   {recorded, []event{together(outcome(Apply, running), rollsBack), late}, "Apply | A | - | Failed B Apply DeadlineExceeded"},
		"progressing: late":                     {progressing, []event{late}, "- | A | - | Failed B BecomeHealthy DeadlineExceeded"},
		"progressing: healthy, though late":     {progressing, []event{together(rollsBack, late, healthy)}, "Complete | B | - | -"},
		"progressing: pruned, then installed":   {progressing, []event{finds(Objects{Leftovers: true})}, "Prune Complete | B | - | -"},
		"progressing: the prune fails":          {progressing, []event{outcome(Prune, down), finds(Objects{Leftovers: true})}, "Prune | A | - | Progressing B Prune"},
		"progressing: the records fail":         {progressing, []event{outcome(UpdateRecords, down), healthy}, "- | A | - | Progressing B Prune"},
		"progressing: no sweep before it is in": {progressing, []event{storeHas(Stored{Surplus: true}), finds(Objects{Unmigrated: true})}, "Complete | B | - | -"},
		"progressing: objects cannot be read":   {progressing, []event{unreadable}, "- | A | - | Progressing B BecomeHealthy"},
		"progressing: paused":                   {progressing, []event{paused, late, healthy}, "- | A | - | Paused B BecomeHealthy"},
		"progressing: resumed with a new clock": {progressing, []event{paused, late, resumed}, "- | A | - | Progressing B BecomeHealthy"},
		"progressing: another is asked for":     {progressing, []event{want("C")}, "Prepare | A | - | Progressing C Apply"},
		"progressing: edited back":              {progressing, []event{want("A")}, "Prepare | A | - | Progressing A Apply"},
		"progressing: edited by others":         {progressing, []event{editedByOthers, healthy}, "Complete | B | - | -"},
		"progressing: a failure lingers":        {progressing, []event{rollsBack, lingering}, "- | A | - | Failed B BecomeHealthy WorkloadFailed"},
		"progressing: it lingers too long":      {progressing, []event{rollsBack, lingering, late}, "RollBack | A | - | RollingBack A Apply WorkloadFailed"},

		"a hop from what is installed":  {progressing, []event{hopFrom("A")}, "Prepare | A | - | Progressing C Apply"},
		"a hop from what was installed": {progressing, []event{together(outcome(Prepare, running), hopFrom("A")), healthy, mended(Prepare)}, "- | B | Loading | -"},

		"beside a refusal: it goes on":     {progressing, []event{refusedC, healthy}, "Prepare Complete | B | Refused Bad | -"},
		"beside a refusal: it is late":     {progressing, []event{refusedC, late}, "Prepare | A | Refused Bad | Failed B BecomeHealthy DeadlineExceeded"},
		"beside a refusal: it rolls back":  {progressing, []event{rollsBack, refusedC, failing, again, healthy}, "Prepare Complete | A | Refused Bad | RolledBack RolledBack"},
		"beside a refusal: the clock runs": {progressing, []event{refusedC, together(late, want("B"))}, "- | A | - | Failed B BecomeHealthy DeadlineExceeded"},

		"failed":                         {failed, none, "- | A | - | Failed B BecomeHealthy WorkloadFailed"},
		"failed: recovering":             {failed, []event{starting}, "- | A | - | Progressing B BecomeHealthy"},
		"failed: recovered":              {failed, []event{healthy}, "Complete | B | - | -"},
		"failed: objects cannot be read": {failed, []event{unreadable}, "- | A | - | Failed B BecomeHealthy WorkloadFailed"},
		"failed: a longer timeout":       {progressing, []event{late, longer}, "- | A | - | Progressing B BecomeHealthy"},
		"failed: a retry":                {progressing, []event{late, retry("1")}, "- | A | - | Progressing B BecomeHealthy"},
		"failed: paused":                 {failed, []event{together(paused, rollsBack)}, "- | A | - | Failed B BecomeHealthy WorkloadFailed"},
		"failed: the policy is set":      {failed, []event{rollsBack}, "RollBack | A | - | RollingBack A Apply WorkloadFailed"},
		"failed: no way back":            {failed, []event{outcome(RollBack, bad), rollsBack}, "RollBack | A | - | Failed B BecomeHealthy RollbackRefused"},
		"failed: no way back, a restart": {failed, []event{outcome(RollBack, bad), rollsBack, outcome(RollBack, running)}, "RollBack | A | - | Failed B BecomeHealthy RollbackRefused"},

		"rolling back":                     {rollingBack, none, "Apply | A | - | RollingBack A BecomeHealthy WorkloadFailed"},
		"rolling back: it fails too":       {rollingBack, []event{failing}, "- | A | - | RollbackFailed A BecomeHealthy RollbackFailed"},
		"rolling back: late":               {rollingBack, []event{late}, "- | A | - | RollbackFailed A BecomeHealthy RollbackFailed"},
		"rolling back: a clock of its own": {progressing, []event{rollsBack, late, again}, "Apply | A | - | RollingBack A BecomeHealthy DeadlineExceeded"},
		"rolling back: paused and resumed": {rollingBack, []event{paused, late, resumed}, "- | A | - | RollingBack A BecomeHealthy WorkloadFailed"},
		"rolling back: edited back":        {rollingBack, []event{want("A")}, "- | A | - | Progressing A BecomeHealthy"},
		"rolling back: a retry":            {rollingBack, []event{retry("1")}, "Prepare | A | - | Progressing B Apply"},
		"rollback failed: recovered":       {rollingBack, []event{failing, healthy}, "Complete | A | - | RolledBack RolledBack"},
		"rollback failed: cannot be read":  {rollingBack, []event{failing, unreadable}, "- | A | - | RollbackFailed A BecomeHealthy RollbackFailed"},
		"rollback failed: going forward":   {rollingBack, []event{failing, want("C")}, "Prepare | A | - | Progressing C Apply"},

		"rolled back: a policy is edited":  {rolledBack, []event{purges, longer, paused, resumed}, "- | A | - | RolledBack RolledBack"},
		"rolled back: a refusal, and back": {rolledBack, []event{refusedC, together(mended(Prepare), want("B"))}, "- | A | - | RolledBack RolledBack"},
		"rolled back: another release":     {rolledBack, []event{want("C")}, "Prepare | A | - | Progressing C Apply"},
		"rolled back: edited back":         {rolledBack, []event{want("A")}, "- | A | - | -"},
		"rolled back: a retry":             {rolledBack, []event{retry("1")}, "Prepare | A | - | Progressing B Apply"},
		"rolled back: a retry counts once": {rolledBack, []event{retry("1"), again, failing, again, healthy, retry("")}, "- | A | - | RolledBack RolledBack"},

		"one slot: refused":      {refused, []event{together(inOneSlot, outcome(Prepare, running))}, "Prepare | A | Refused Bad | -"},
		"one slot: the deadline": {progressing, []event{together(inOneSlot, late)}, "- | A | - | Failed B BecomeHealthy DeadlineExceeded"},
		"one slot: hidden":       {progressing, []event{refusedC, together(inOneSlot, late)}, "Prepare | A | Refused Bad | Progressing B BecomeHealthy"},
		"one slot: loading":      {loading, []event{together(inOneSlot, late)}, "Prepare | A | Refused DeadlineExceeded | -"},
		"one slot: paused":       {progressing, []event{paused, together(inOneSlot, late), resumed}, "- | A | - | Progressing B BecomeHealthy"},
		"one slot: failed":       {failed, []event{together(inOneSlot, unreadable)}, "- | A | - | Failed B BecomeHealthy WorkloadFailed"},
		"one slot: rolling back": {rollingBack, []event{inOneSlot, healthy}, "Complete | A | - | RolledBack RolledBack"},
		"one slot: rolled back":  {rolledBack, []event{together(inOneSlot, purges)}, "- | A | - | RolledBack RolledBack"},
	} {
		s := &scene{now: time.Unix(1e9, 0), outcomes: map[Action]Result{}}
		s.bd = &v1alpha1.BundleDeployment{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{v1alpha1.UninstallFinalizer}}}
		for _, e := range slices.Concat(c.from, c.events) {
			e(s)
			s.reconcile()
		}
		assert.Equal(t, c.want, s.String(), name)
	}
}

func TestAttemptedSumsUp(t *testing.T) {
	request := func(state v1alpha1.RequestState) *v1alpha1.Request { return &v1alpha1.Request{State: state} }
	rollout := func(state v1alpha1.RolloutState) *v1alpha1.Rollout { return &v1alpha1.Rollout{State: state} }
	for _, c := range []struct {
		request *v1alpha1.Request
		rollout *v1alpha1.Rollout
		want    v1alpha1.Outcome
	}{
		{request(v1alpha1.RequestLoading), nil, v1alpha1.OutcomePreparing},
		{request(v1alpha1.RequestRefused), rollout(v1alpha1.RolloutProgressing), v1alpha1.OutcomeRefused},
		{nil, rollout(v1alpha1.RolloutProgressing), v1alpha1.OutcomeProgressing},
		{nil, rollout(v1alpha1.RolloutPaused), v1alpha1.OutcomePaused},
		{nil, rollout(v1alpha1.RolloutFailed), v1alpha1.OutcomeFailed},
		{nil, rollout(v1alpha1.RolloutRollingBack), v1alpha1.OutcomeRollingBack},
		{nil, rollout(v1alpha1.RolloutRolledBack), v1alpha1.OutcomeRolledBack},
		{nil, rollout(v1alpha1.RolloutRollbackFailed), v1alpha1.OutcomeFailed},
	} {
		assert.Equal(t, c.want, attempted(&v1alpha1.BundleDeploymentStatus{Request: c.request, Rollout: c.rollout}).Outcome)
	}
	assert.Nil(t, attempted(&v1alpha1.BundleDeploymentStatus{}))
}

func TestNextDeadline(t *testing.T) {
	at := func(seconds int64) metav1.Time { return metav1.Unix(seconds, 0) }
	bd := &v1alpha1.BundleDeployment{Status: v1alpha1.BundleDeploymentStatus{
		Request:   &v1alpha1.Request{Progress: v1alpha1.Progress{StartTime: at(100)}},
		Rollout:   &v1alpha1.Rollout{Progress: v1alpha1.Progress{StartTime: at(10)}},
		Inventory: &v1alpha1.Inventory{Target: &v1alpha1.Release{}},
	}}
	assert.Equal(t, at(611).Time, NextDeadline(bd, at(200).Time))
	assert.Equal(t, at(701).Time, NextDeadline(bd, at(611).Time))
	assert.Zero(t, NextDeadline(bd, at(701).Time))
	bd.Status.Rollout.RollbackTime = new(at(611))
	assert.Equal(t, at(1212).Time, NextDeadline(bd, at(701).Time))
}
