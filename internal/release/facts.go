package release

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/background"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/printable"
)

// Facts are what a reconcile has observed, and what came of its actions so far.
type Facts struct {
	Now  time.Time
	Mode Mode
	// Source is set only for ConfigMaps, which change with no edit of the spec.
	Source Source
	// Objects is nil while nothing is on record, and during an uninstall.
	Objects     *Objects
	Stored      Stored
	Obstruction Obstruction
	Results     map[Action]Result
}

// Source is what a source holds now.
type Source struct {
	Digest string
	// Err is why that is not known. It is background.ErrRunning if it soon will be.
	Err error
}

// Stored is how the store compares with the installed release and the target.
type Stored struct {
	// Missing are the digests of their manifests and bundles that it lacks.
	Missing []string
	// Surplus is set if it has others.
	Surplus bool
}

// Objects is how the objects that the inventory wants stand.
type Objects struct {
	// Unapplied counts those that have not had the wanted content yet.
	Unapplied int
	// Drifted names those that had it, and were changed or deleted since.
	Drifted []string
	// Unhealthy are the applied objects that do not work.
	Unhealthy []Unhealthy
	// Running is set once anything with a health of its own, or everything, is applied.
	Running bool
	// Leftovers is set while objects of an earlier release remain.
	Leftovers bool
	// KindAppeared is set when the cluster has begun to serve an awaited kind.
	KindAppeared bool
	// Unmigrated is set while a CRD has resources in more than one stored version.
	Unmigrated bool
	// JobsEnded is set while our finalizer holds a Job whose outcome is known.
	JobsEnded bool

	// Contested describes the objects that someone keeps changing.
	Contested string
	// NotUpgradeable is the operator's own objection to an upgrade.
	NotUpgradeable string
	// Expiry is that of each certificate, by the name of its Secret.
	Expiry map[string]time.Time
	// Err is set if some object could not be looked at.
	Err error
}

// Unhealthy is an object that does not work.
type Unhealthy struct {
	v1alpha1.UnhealthyObject
	// Failed is set when it holds the wanted content, and its controller has given up on that.
	Failed bool
	// FailedAt is when that was, where the object says.
	FailedAt time.Time
}

func (u Unhealthy) String() string {
	if u.Namespace == "" {
		return fmt.Sprintf("%s %s: %s", u.Kind, u.Name, u.Message)
	}
	return fmt.Sprintf("%s %s/%s: %s", u.Kind, u.Namespace, u.Name, u.Message)
}

// DescribeUnhealthy has a line for each of the first unhealthy objects.
func (o *Objects) DescribeUnhealthy() string {
	var lines []string
	for _, object := range o.Unhealthy[:min(len(o.Unhealthy), printable.MaxListed)] {
		lines = append(lines, object.String())
	}
	return strings.Join(lines, "\n")
}

// NeedWrites reports whether Apply has something to do.
func (o *Objects) NeedWrites() bool {
	return o.Unapplied > 0 || len(o.Drifted) > 0 || o.KindAppeared
}

// settled reports whether every object is as wanted, and works.
func (o *Objects) settled() bool {
	return o.Err == nil && !o.NeedWrites() && len(o.Unhealthy) == 0
}

// Result is what came of an Action.
type Result struct {
	// Err is background.ErrRunning while the action goes on beside the reconcile.
	Err error
	// Waiting says what the action waits for before it can finish, or is "".
	Waiting string

	// Release is the one that the action has stored, and put on the inventory.
	// Nothing may be written for it until status has been.
	Release *v1alpha1.Release
}

// Finished reports whether nothing is left of the action.
func (r Result) Finished() bool { return r.Err == nil && r.Waiting == "" }

// Inconclusive reports whether the action has found nothing yet, or must only be tried again.
func (r Result) Inconclusive() bool {
	return errors.Is(r.Err, background.ErrRunning) || errors.Is(r.Err, fault.ErrConflict)
}

// writes are the actions that change the installation's objects, in their order.
var writes = []Action{Apply, RenewCertificates, UpdateRecords, Prune, Sweep, Migrate, Uninstall, ReleaseJobs, Unblock, Unfinalize, LiftWebhooks}

// Failure is why acting on the objects stopped short, or nil.
func (f *Facts) Failure() *fault.Error {
	for _, action := range writes {
		if result := f.Results[action]; result.Err != nil && !result.Inconclusive() {
			return fault.Of(result.Err)
		}
	}
	return nil
}

// Obstacle says what a rollout or an uninstall is waiting for, or is "".
func (f *Facts) Obstacle() string {
	var waiting string
	for _, action := range writes {
		waiting = cmp.Or(waiting, f.Results[action].Waiting)
	}
	switch failure := f.Failure(); {
	case failure != nil:
		return failure.Message
	case f.Objects != nil && len(f.Objects.Unhealthy) > 0:
		return f.Objects.DescribeUnhealthy()
	case f.Objects != nil && len(f.Objects.Drifted) > 0 && waiting == "":
		return f.Objects.Drifted[0] + " has been changed since it was applied"
	}
	return waiting
}

// Recorded reports whether an action has put a release on the inventory.
func (f *Facts) Recorded() bool {
	for _, result := range f.Results {
		if result.Release != nil {
			return true
		}
	}
	return false
}

// finished reports whether an action has been tried, and nothing is left of it.
func (f *Facts) finished(action Action) bool {
	result, tried := f.Results[action]
	return tried && result.Finished()
}
