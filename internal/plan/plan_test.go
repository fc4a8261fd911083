package plan

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// event is one thing that happens to an Operator, its BundleDeployment or its world.
type event func(*fixture)

func version(text string) event {
	return func(s *fixture) { s.edit(func(spec *v1alpha1.OperatorSpec) { spec.Version = text }) }
}

func edited(change func(*v1alpha1.OperatorSpec)) event { return func(s *fixture) { s.edit(change) } }

func published(bundles ...string) event { return func(s *fixture) { s.publish("main", bundles...) } }

// together has no decision between its events, as when the controller is down.
func together(events ...event) event {
	return func(s *fixture) {
		for _, e := range events {
			e(s)
		}
	}
}

// provider adds an Operator of the package z with the given conditions True.
func provider(conditionTypes ...string) event {
	return func(s *fixture) {
		z := &v1alpha1.Operator{ObjectMeta: metav1.ObjectMeta{Name: "z"}, Spec: v1alpha1.OperatorSpec{PackageName: "z"}}
		z.Status = v1alpha1.OperatorStatus{InstalledVersion: "1.0.0", InstalledBundleName: "a.v1.0.0", InstalledCatalog: "extra"}
		for _, conditionType := range conditionTypes {
			z.Status.Conditions = append(z.Status.Conditions, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue})
		}
		s.world.Index = NewIndex([]*v1alpha1.Operator{z}, nil)
	}
}

var (
	begins     event = (*fixture).begin
	succeeds   event = (*fixture).finish
	fails      event = (*fixture).fail
	refused    event = (*fixture).refuse
	rolledBack event = (*fixture).rollBack

	gainsTwo    = published("1.0.0", "2.0.0 <1.0.0")
	gainsThree  = published("1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0")
	gainsNeedy  = together(published("1.0.0", "2.0.0 <1.0.0 +z"), func(s *fixture) { s.publish("extra") })
	manual      = edited(func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.Approval = v1alpha1.ApprovalManual })
	automated   = edited(func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.Approval = v1alpha1.ApprovalAutomatic })
	pauses      = edited(func(spec *v1alpha1.OperatorSpec) { spec.Paused = true })
	unpauses    = edited(func(spec *v1alpha1.OperatorSpec) { spec.Paused = false })
	stableOnly  = edited(func(spec *v1alpha1.OperatorSpec) { spec.Channel = "stable" })
	withAccount = edited(func(spec *v1alpha1.OperatorSpec) { spec.Install.ServiceAccountName = "limited" })
	nightly     = edited(func(spec *v1alpha1.OperatorSpec) {
		spec.Upgrade.Windows = []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "UTC"}}
	})
)

func approves(text string) event {
	return edited(func(spec *v1alpha1.OperatorSpec) { spec.Upgrade.ApprovedVersion = text })
}

func night(s *fixture)        { s.world.Now = s.world.Now.Add(14 * time.Hour) }
func retries(s *fixture)      { s.op.Annotations = map[string]string{v1alpha1.RetryAnnotation: "1"} }
func deleted(s *fixture)      { s.remove("main") }
func down(s *fixture)         { s.world.catalog("main").Index, s.world.catalog("main").Loading = nil, false }
func loading(s *fixture)      { s.world.catalog("main").Index, s.world.catalog("main").Loading = nil, true }
func broken(s *fixture)       { s.world.catalog("main").Index.Package("a").Broken = true }
func extraDown(s *fixture)    { s.world.catalog("extra").Index = nil }
func extraDeleted(s *fixture) { s.remove("extra") }
func unreadable(s *fixture)   { s.world.Err = func() error { return errors.New("no answer") } }
func childLost(s *fixture)    { s.bd = nil }

func notUpgradeable(s *fixture) {
	s.bd.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionUpgradeHeld, Reason: v1alpha1.ReasonNotUpgradeable}}
}

// summary is the version that the BundleDeployment asks for, and all else that is notable.
func summary(d *Decision) string {
	parts := []string{d.BundleDeployment.Spec.Bundle.Version}
	add := func(when bool, text string) {
		if when {
			parts = append(parts, text)
		}
	}
	add(d.Final, "final")
	add(!d.Resolved(), d.Resolution.Reason)
	add(d.Hold.Reason != "", "held:"+d.Hold.Reason)
	add(d.Wait.Reason != "" && !d.Wait.Stalled, "waits:"+d.Wait.Reason)
	add(d.Wait.Stalled, "stalled:"+d.Wait.Reason)
	add(len(d.Missing) > 0, "creates")
	add(d.BundleDeployment.Annotations[v1alpha1.RetryAnnotation] != "", "retry")
	return strings.Join(parts, " ")
}

// after installs 1.0.0, and decides after each event. It returns the last decision.
func after(t *testing.T, events []event) (*fixture, *Decision) {
	s := newFixture(t)
	s.publish("main", "1.0.0")
	d := s.settle()
	for _, e := range events {
		if d.Final && s.bd.Status.Installed != nil && s.bd.Status.Attempted == nil {
			s.op.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionInstalled, Status: metav1.ConditionTrue, ObservedGeneration: s.op.Generation}}
		}
		e(s)
		s.decide()
		d = s.decide() // The second sees what the first has announced.
	}
	return s, d
}

func TestDecide(t *testing.T) {
	type events = []event
	dropsStable := published("1.0.0 #fast")
	for name, c := range map[string]struct {
		events events
		want   string
	}{
		"at rest":                     {nil, "1.0.0 final"},
		"an upgrade":                  {events{gainsThree}, "2.0.0"},
		"the next hop":                {events{gainsThree, begins, succeeds}, "3.0.0"},
		"the last hop is done":        {events{gainsTwo, begins, succeeds}, "2.0.0 final"},
		"no such version":             {events{version("9.x")}, "1.0.0 VersionNotFound"},
		"an invalid range":            {events{version("what")}, "1.0.0 InvalidSpec"},
		"a lost BundleDeployment":     {events{childLost}, "1.0.0 final"},
		"paused":                      {events{pauses, gainsTwo}, "1.0.0 final held:Paused"},
		"not approved":                {events{manual, gainsTwo}, "1.0.0 final held:ApprovalRequired"},
		"held and ruled out":          {events{manual, gainsTwo, version(">=2")}, "1.0.0 held:ApprovalRequired"},
		"outside its window":          {events{nightly, gainsTwo}, "1.0.0 final held:OutsideWindow"},
		"the window opens":            {events{nightly, gainsTwo, night}, "2.0.0"},
		"not upgradeable":             {events{notUpgradeable, gainsTwo}, "1.0.0 final held:NotUpgradeable"},
		"a hold takes back a refusal": {events{gainsTwo, refused, nightly}, "1.0.0 final held:OutsideWindow"},
		"no hold stops a rollout":     {events{gainsTwo, begins, nightly, manual}, "2.0.0"},
		"content stops no rollout":    {events{gainsTwo, begins, published("1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0 ^1.0.0")}, "2.0.0"},
		"an edit stops a rollout":     {events{gainsTwo, begins, version("1.0.0")}, "1.0.0 final"},

		"a dependency is missing":         {events{gainsNeedy}, "1.0.0 waits:WaitingForDependencies creates"},
		"a dependency is not Ready":       {events{gainsNeedy, provider()}, "1.0.0 waits:WaitingForDependencies"},
		"a dependency is Ready":           {events{gainsNeedy, provider("Ready")}, "2.0.0"},
		"a dependency has failed":         {events{gainsNeedy, provider("Stalled")}, "1.0.0 stalled:DependencyFailed"},
		"a dependency is not its to make": {events{withAccount, gainsNeedy}, "1.0.0 stalled:DependencyMissing"},

		"failed, and content leads through it":  {events{gainsTwo, begins, fails, gainsThree}, "2.0.0"},
		"failed, and content leads around it":   {events{gainsTwo, begins, fails, published("1.0.0", "2.0.0 <1.0.0", "3.0.0 <2.0.0 ^1.0.0")}, "3.0.0"},
		"failed, respelled, then content":       {events{gainsTwo, begins, fails, version("*"), gainsThree}, "2.0.0"},
		"failed, content, then respelled":       {events{gainsTwo, begins, fails, gainsThree, version("*")}, "2.0.0"},
		"failed, and both at once":              {events{gainsTwo, begins, fails, together(gainsThree, version("*"))}, "2.0.0"},
		"failed, and its channel is named":      {events{gainsTwo, begins, fails, together(gainsThree, stableOnly)}, "2.0.0"},
		"failed, and the range is widened":      {events{version("<3"), gainsThree, begins, fails, version("")}, "3.0.0"},
		"failed, and the range rules it out":    {events{gainsThree, begins, fails, version("3.x")}, "3.0.0"},
		"failed, and the next is approved":      {events{approves("2.0.0"), gainsThree, begins, fails, approves("3.0.0")}, "3.0.0"},
		"failed under the first release":        {events{version("<3"), gainsThree, begins, fails, together((*fixture).asReleased, version(""))}, "3.0.0"},
		"failed then, and its channel is named": {events{gainsThree, begins, fails, (*fixture).asReleased, stableOnly}, "2.0.0"},
		"edited, and only then failed":          {events{gainsThree, begins, version("3.x"), fails}, "2.0.0"},
		"refused, and the range rules it out":   {events{gainsThree, refused, version("3.x")}, "3.0.0"},

		"rolled back, and policies are edited": {events{gainsTwo, begins, rolledBack, nightly, manual, pauses, unpauses, version("*")}, "2.0.0"},
		"rolled back, and its child is lost":   {events{gainsTwo, begins, rolledBack, childLost, begins, succeeds}, "1.0.0 stalled:RolledBack"},
		"lost, and the catalog was down":       {events{gainsTwo, begins, rolledBack, down, childLost, gainsTwo}, "1.0.0 stalled:RolledBack"},
		"lost, and retried":                    {events{gainsTwo, begins, rolledBack, childLost, retries}, "2.0.0 retry"},
		"lost after a retry":                   {events{gainsTwo, retries, begins, rolledBack, childLost}, "1.0.0 stalled:RolledBack retry"},
		"lost, and other settings":             {events{gainsTwo, begins, rolledBack, childLost, withAccount}, "2.0.0"},
		"lost, and edited back":                {events{gainsTwo, begins, rolledBack, childLost, version("1.x")}, "1.0.0 final"},
		"rolled back, and retried":             {events{gainsTwo, begins, rolledBack, retries}, "2.0.0 retry"},
		"a retry waits for its window":         {events{gainsTwo, begins, rolledBack, nightly, retries}, "2.0.0 held:OutsideWindow"},
		"a retry in its window":                {events{gainsTwo, begins, rolledBack, nightly, retries, night}, "2.0.0 retry"},
		"a retry waits for approval":           {events{gainsTwo, begins, rolledBack, manual, retries}, "2.0.0 held:ApprovalRequired"},
		"a retry waits for its catalog":        {events{gainsTwo, begins, rolledBack, down, retries}, "2.0.0 CatalogUnavailable"},
		"a retry of a rollout is not held":     {events{gainsTwo, begins, nightly, retries}, "2.0.0 retry"},
		"passing over waits for its window":    {events{gainsThree, begins, rolledBack, nightly, version("3.x")}, "2.0.0 held:OutsideWindow"},
		"passing over in its window":           {events{gainsThree, begins, rolledBack, nightly, version("3.x"), night}, "3.0.0"},

		"the catalog is deleted":             {events{deleted}, "1.0.0 final CatalogUnavailable"},
		"the catalog is loading":             {events{loading}, "1.0.0 final"},
		"the cluster cannot be read":         {events{together(gainsTwo, unreadable)}, "1.0.0 final"},
		"an edit while it is down":           {events{down, version("1.x")}, "1.0.0 final CatalogUnavailable"},
		"an edit while it is loading":        {events{loading, version("1.x")}, "1.0.0 Loading"},
		"another channel while it is down":   {events{down, stableOnly}, "1.0.0 CatalogUnavailable"},
		"no channel, and deleted":            {events{stableOnly, dropsStable, deleted}, "1.0.0 CatalogUnavailable stalled:ChannelNotFound"},
		"no channel, down, and a restart":    {events{stableOnly, dropsStable, down, loading}, "1.0.0 CatalogUnavailable stalled:ChannelNotFound"},
		"no channel, down, and respelled":    {events{stableOnly, dropsStable, down, version("what"), version("*")}, "1.0.0 CatalogUnavailable stalled:ChannelNotFound"},
		"no channel, and a broken package":   {events{stableOnly, dropsStable, broken}, "1.0.0 stalled:ChannelNotFound"},
		"no channel, down, and mended":       {events{stableOnly, dropsStable, down, published("1.0.0")}, "1.0.0 final"},
		"no version, down, and edited back":  {events{version("9.x"), down, version("")}, "1.0.0 final CatalogUnavailable"},
		"a failed dependency, and down":      {events{gainsNeedy, provider("Stalled"), down}, "1.0.0 CatalogUnavailable stalled:DependencyFailed"},
		"down, and the dependency recovers":  {events{gainsNeedy, provider("Stalled"), down, provider("Ready")}, "1.0.0 final CatalogUnavailable"},
		"down, and the dependency is silent": {events{gainsNeedy, provider("Stalled"), down, provider()}, "1.0.0 CatalogUnavailable stalled:DependencyFailed"},
		"a dependency's catalog is deleted":  {events{withAccount, gainsNeedy, extraDeleted}, "1.0.0 stalled:DependencyMissing"},
		"a failed hop, and a broken package": {events{gainsTwo, begins, fails, broken}, "2.0.0"},
		"a refused hop, down, and respelled": {events{gainsTwo, refused, down, version("*")}, "2.0.0 CatalogUnavailable"},
		"a refused hop, down, and ruled out": {events{gainsTwo, refused, down, version("1.x")}, "1.0.0 final CatalogUnavailable"},

		"held, and a restart":                 {events{manual, gainsTwo, loading, down}, "1.0.0 final CatalogUnavailable held:ApprovalRequired"},
		"held, and no such version":           {events{manual, gainsTwo, version("9.x")}, "1.0.0 VersionNotFound held:ApprovalRequired"},
		"held, and a broken package":          {events{manual, gainsTwo, broken}, "1.0.0 final held:ApprovalRequired"},
		"held, its dependency's catalog down": {events{manual, gainsNeedy, extraDown}, "1.0.0 final held:ApprovalRequired"},
		"held, its dependency's catalog gone": {events{manual, gainsNeedy, extraDeleted}, "1.0.0 final held:ApprovalRequired"},
		"held twice, down, and one is lifted": {events{manual, pauses, gainsTwo, down, unpauses}, "1.0.0 final CatalogUnavailable held:ApprovalRequired"},
		"held, down, and the policy goes":     {events{manual, gainsTwo, down, automated}, "1.0.0 final CatalogUnavailable"},
		"held by a lost BundleDeployment":     {events{notUpgradeable, gainsTwo, childLost}, "1.0.0 final held:NotUpgradeable"},
	} {
		t.Run(name, func(t *testing.T) {
			_, d := after(t, c.events)
			assert.Equal(t, c.want, summary(d), "%s\n%s\n%s", d.Resolution.Message, d.Hold.Message, d.Wait.Message)
		})
	}
}

func TestHopIsChosenAgainWhenAnEarlierRolloutFinishes(t *testing.T) {
	for name, c := range map[string]struct {
		then event
		want string
	}{
		"with a catalog": {func(*fixture) {}, "2.0.0"},
		"with none":      {down, "1.0.0 CatalogUnavailable"},
	} {
		s := newFixture(t)
		for _, e := range []event{together(gainsThree, version("1.0.0")), together(begins, version("3.0.0"))} {
			e(s)
			s.decide()
		}
		require.Equal(t, "3.0.0", s.bd.Spec.Bundle.Version)
		together(succeeds, c.then)(s)
		assert.Equal(t, c.want, summary(s.decide()), name)
	}
}

func TestRetryOfAnApprovedHopKeepsItsContent(t *testing.T) {
	moved := func(s *fixture) { s.tags["a:2.0.0"] = "rebuilt" }
	s, d := after(t, []event{approves("2.0.0"), gainsTwo, begins, rolledBack, moved, retries})
	assert.Equal(t, s.digest("a:2.0.0"), d.BundleDeployment.Spec.Bundle.Digest)
}

func TestDependencyOfAHopOutlivesItsCatalog(t *testing.T) {
	for name, loss := range map[string]event{"down": down, "broken": broken, "the dependency's is down": extraDown} {
		_, d := after(t, []event{gainsNeedy, loss})
		assert.Len(t, d.Dependencies, 1, name)
	}
}

func TestStatusOfTheFirstReleaseOpens(t *testing.T) {
	opened := func(conditions ...metav1.Condition) *v1alpha1.Operator {
		return &v1alpha1.Operator{Status: v1alpha1.OperatorStatus{Conditions: conditions}}
	}
	assert.Zero(t, LastDecision(opened()).Resolved)

	op := opened(metav1.Condition{Type: "UpgradeHeld", Reason: "OutsideWindow", Message: "later"}, metav1.Condition{Type: "Deprecated", Message: "old"})
	assert.Equal(t, []v1alpha1.Obstacle{{Reason: "OutsideWindow", Message: "later"}}, LastDecision(op).Holds)
	assert.Equal(t, "old", LastDecision(op).Deprecation)

	op = opened(metav1.Condition{Type: "Resolved", Status: "False", Reason: "ChannelNotFound"})
	require.NotNil(t, LastDecision(op).Failure)
	assert.Equal(t, scopeHash(op), LastDecision(op).Failure.Hash)

	for reason, stalled := range map[string]bool{"WaitingForDependencies": false, "DependencyFailed": true, "DependencyMissing": true} {
		assert.Equal(t, v1alpha1.Obstacle{Reason: reason, Stalled: stalled}, LastDecision(opened(metav1.Condition{Type: "Ready", Reason: reason})).Wait)
	}

	op = opened(metav1.Condition{Type: "Ready", Reason: "Uninstalling"})
	assert.False(t, Uninstalling(op))
	op.DeletionTimestamp = &metav1.Time{}
	assert.True(t, Uninstalling(op))
}
