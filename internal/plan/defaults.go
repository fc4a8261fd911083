package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/release"
	"github.com/waybill-dev/waybill/internal/shorthash"
)

// DefaultsWarningPrefix begins every warning about the defaults.
const DefaultsWarningPrefix = "ConfigMap " + v1alpha1.DefaultsConfigMap + " "

// noDefaults is the JSON of defaults that say nothing.
const noDefaults = "{}"

// Defaults are the settings for the whole cluster.
type Defaults struct {
	// Latest is the last good content. It is empty after the ConfigMap's deletion, and nil if none is known to have existed.
	Latest *v1alpha1.Workloads
	// Earlier is older content that some Operator may still have.
	Earlier []*v1alpha1.Workloads
	// Problem completes a sentence about the ConfigMap, where that is bad or cannot be read.
	Problem string
	// Unknown is set where it cannot be read, and there is no Latest to go by.
	Unknown bool
}

// Warning is "" where there is no problem.
func (d *Defaults) Warning() string {
	if d.Problem == "" {
		return ""
	}
	return DefaultsWarningPrefix + d.Problem
}

// DefaultsHash is "" for defaults that are nil or say nothing.
func DefaultsHash(defaults *v1alpha1.Workloads) string {
	text := defaultsJSON(defaults)
	if text == noDefaults {
		return ""
	}
	return shorthash.Of([]byte(text))
}

func defaultsJSON(defaults *v1alpha1.Workloads) string {
	if defaults == nil {
		return noDefaults
	}
	return asJSON(defaults)
}

// firstDefaults are those that an Operator with nothing yet begins with: the
// latest or, where they have failed on another, what that one had before.
func (w *World) firstDefaults(op *v1alpha1.Operator) *v1alpha1.Workloads {
	if stopper := w.stoppedBy(op, nil); stopper != nil {
		return cmp.Or(markOn(w.Index.BundleDeployment(stopper)).Before, w.Defaults.Latest)
	}
	return w.Defaults.Latest
}

// defaultsInForce returns the defaults that op has, which may be nil. known is false where it must wait for them.
func (w *World) defaultsInForce(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) (_ *v1alpha1.Workloads, known bool) {
	d := &w.Defaults
	if bd == nil && op.Status.InstalledVersion == "" {
		return w.firstDefaults(op), !d.Unknown
	}
	given := &v1alpha1.Workloads{}
	if bd != nil && json.Unmarshal([]byte(bd.Annotations[v1alpha1.DefaultsAnnotation]), given) == nil {
		return given, true
	}
	hash := LastDecision(op).Defaults.Hash
	if hash == "" {
		return nil, true
	}
	if i := slices.IndexFunc(d.Earlier, func(w *v1alpha1.Workloads) bool { return DefaultsHash(w) == hash }); i >= 0 {
		return d.Earlier[i], true
	}
	return d.Latest, !d.Unknown
}

// withLatestDefaults returns a copy of spec, which is for op, with the latest defaults in place of those that it has.
func (w *World) withLatestDefaults(op *v1alpha1.Operator, spec v1alpha1.BundleDeploymentSpec) *v1alpha1.BundleDeploymentSpec {
	spec.Install.Workloads = layer(w.Defaults.Latest, op.Spec.Install.Workloads)
	return &spec
}

// AfterItsTurn returns what op's BundleDeployment, which may be nil, becomes when changed
// defaults reach it. It is nil if no change is on its way.
func (w *World) AfterItsTurn(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) *v1alpha1.BundleDeployment {
	if bd == nil || w.Defaults.Latest == nil || w.Defaults.Problem != "" {
		return nil
	}
	after := bd.DeepCopy()
	after.Spec = *w.withLatestDefaults(op, after.Spec)
	after.Annotations[v1alpha1.SpecHashAnnotation] = release.SpecHash(&after.Spec)
	if release.SpecHash(&after.Spec) == release.SpecHash(&bd.Spec) {
		return nil
	}
	return after
}

// hasLatestDefaults reports whether the latest would make no difference to op.
func (w *World) hasLatestDefaults(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment) bool {
	had, _ := w.defaultsInForce(op, bd)
	own := op.Spec.Install.Workloads
	return defaultsJSON(layer(had, own)) == defaultsJSON(layer(w.Defaults.Latest, own))
}

// decideWithDefaults decides with the defaults in force and, if the latest may take their place, again with those.
func (p *planner) decideWithDefaults(ctx context.Context) (*Decision, error) {
	had, known := p.defaultsInForce(p.op, p.bd)
	p.useDefaults(had)
	d, err := p.decide(ctx)
	if err != nil {
		return nil, err
	}
	// The record is of what was read, so that it is true also when the write of the BundleDeployment fails.
	record := v1alpha1.DefaultsRecord{Hash: DefaultsHash(had), Turn: p.turnOf(p.op, p.bd) != noTurn}
	var change defaultsChange
	switch {
	case !known:
		record.Hash = p.last.Defaults.Hash
		if d.BundleDeployment != nil {
			d.BundleDeployment, d.Wait = nil, v1alpha1.Obstacle{Reason: v1alpha1.ReasonAPIError, Message: p.Defaults.Warning()}
		}
	case p.bd != nil && d.BundleDeployment != nil && p.Defaults.Latest != nil && record.Hash != DefaultsHash(p.Defaults.Latest):
		change = p.passOnDefaults(d)
	}
	next := p.Defaults.Latest
	if !change.passes && p.mayTakeBackDefaults(d, had) {
		if p.schedule.Open(p.Now) {
			d.Revisit = release.Earliest(d.Revisit, p.Now.Add(windowCheck))
		} else {
			change.takesBack, next = true, markOn(p.bd).Before // The event of that write brings the decision that names the hold.
		}
	}
	if change.passes || change.takesBack {
		*p = *newPlanner(p.World, p.op, p.bd)
		p.useDefaults(next)
		if d, err = p.decide(ctx); err != nil {
			return nil, err
		}
	}
	record.Hold = v1alpha1.Obstacle{Reason: change.hold.Reason, Message: printable.Message(change.hold.Message)}
	d.Record.Defaults, d.NeedsTurn, d.DefaultsWarning = record, change.needsTurn, p.defaultsWarning(had)
	if d.BundleDeployment != nil {
		p.annotateDefaults(d.BundleDeployment, p.markAfter(change, had))
	}
	return d, nil
}

func (p *planner) useDefaults(defaults *v1alpha1.Workloads) {
	p.defaults, p.settings = defaults, settingsFor(p.op, p.bd, defaults)
}

// settingsFor returns op's settings as bd, which may be nil, is to have them.
func settingsFor(op *v1alpha1.Operator, bd *v1alpha1.BundleDeployment, defaults *v1alpha1.Workloads) v1alpha1.InstallSettings {
	settings := op.Spec.Install.InstallSettings
	settings.Namespace, settings.Workloads = namespaceFor(op, bd), layer(defaults, settings.Workloads)
	return settings
}

// annotateDefaults writes nothing on a BundleDeployment that has never had any.
func (p *planner) annotateDefaults(wanted *v1alpha1.BundleDeployment, mark *turnMark) {
	var before map[string]string
	if p.bd != nil {
		before = p.bd.Annotations
	}
	if text := defaultsJSON(p.defaults); text != noDefaults || before[v1alpha1.DefaultsAnnotation] != "" {
		wanted.Annotations[v1alpha1.DefaultsAnnotation] = text
	}
	if mark != nil {
		wanted.Annotations[v1alpha1.DefaultsTurnAnnotation] = asJSON(mark)
	} else if before[v1alpha1.DefaultsTurnAnnotation] != "" {
		wanted.Annotations[v1alpha1.DefaultsTurnAnnotation] = ""
	}
}

func (p *planner) defaultsWarning(had *v1alpha1.Workloads) string {
	switch {
	case p.Defaults.Problem != "":
		return p.Defaults.Warning()
	case p.Defaults.Latest == nil && DefaultsHash(had) != "":
		return DefaultsWarningPrefix + "was lost, and this Operator keeps what it had from there. Create it again: with no data, it takes those settings away"
	case p.turnOf(p.op, p.bd) == turnFailed:
		return DefaultsWarningPrefix + "was changed, and that rollout has failed here. No other Operator gets the change until this one, or the ConfigMap, is mended"
	case p.refusedLatest(p.bd):
		return DefaultsWarningPrefix + "was changed, and that rollout was refused here: `waybill plan` shows whether it still would be. " +
			"It is tried again in the next window, and no other Operator gets the change until then"
	}
	return ""
}
