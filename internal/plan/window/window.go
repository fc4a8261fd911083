// Package window tells when the maintenance windows of an Operator are open.
//
// A window opens by the wall clock of its zone and then lasts for its duration
// in elapsed time. Where daylight saving skips the opening time, it opens as
// the clock jumps. Where the opening time comes twice, it opens at the first,
// unless its schedule names every hour.
package window

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

// Schedule is a set of windows. The zero Schedule is always open.
type Schedule struct {
	windows []window
}

type window struct {
	opens    *cron.SpecSchedule
	duration time.Duration
	zone     *time.Location
}

// Parse reads windows. Its error is a fault that names the window to mend.
func Parse(windows []v1alpha1.Window) (Schedule, error) {
	var schedule Schedule
	for i, spec := range windows {
		w, err := parse(spec)
		if err != nil {
			return Schedule{}, fault.Permanent(v1alpha1.ReasonInvalidSpec, "spec.upgrade.windows[%d]: %v", i, err)
		}
		schedule.windows = append(schedule.windows, w)
	}
	return schedule, nil
}

func parse(spec v1alpha1.Window) (window, error) {
	zone, err := time.LoadLocation(spec.TimeZone)
	if err != nil || zone == time.Local {
		return window{}, fmt.Errorf("timeZone %q is unknown; use an IANA name such as Europe/Berlin", spec.TimeZone)
	}
	if spec.Duration.Duration <= 0 {
		return window{}, errors.New("duration must be above zero, such as 4h")
	}
	if strings.Contains(spec.Schedule, "TZ=") {
		return window{}, fmt.Errorf("schedule %q names a time zone; put that in timeZone", spec.Schedule)
	}
	parsed, err := cron.ParseStandard(strings.TrimSpace(spec.Schedule))
	opens, byTheClock := parsed.(*cron.SpecSchedule)
	if err == nil && !byTheClock {
		err = errors.New("an interval has no fixed start")
	}
	if err != nil {
		return window{}, fmt.Errorf(`schedule %q is not valid (%w); give minute, hour, day, month and weekday (0 is Sunday), such as "0 2 * * 6"`, spec.Schedule, err)
	}
	// The search covers five years, so it meets every date that exists.
	if opens.Next(time.Unix(0, 0).UTC()).IsZero() {
		return window{}, fmt.Errorf("schedule %q never comes; name a date that exists", spec.Schedule)
	}
	return window{opens: opens, duration: spec.Duration.Duration, zone: zone}, nil
}

// Open reports whether an upgrade may start at now. A window includes the
// instant at which it opens, and not the one at which it closes.
func (s Schedule) Open(now time.Time) bool {
	for _, w := range s.windows {
		if opened := w.next(now.Add(-w.duration)); !opened.IsZero() && !opened.After(now) {
			return true
		}
	}
	return len(s.windows) == 0
}

// Next returns the first opening after now, in its window's zone, or the zero
// time if there are no windows.
func (s Schedule) Next(now time.Time) time.Time {
	var first time.Time
	for _, w := range s.windows {
		if next := w.next(now); !next.IsZero() && (first.IsZero() || next.Before(first)) {
			first = next
		}
	}
	return first
}

// next returns the first opening after t. It searches one span of constant UTC
// offset at a time, because cron, given the zone itself, drops a time that
// daylight saving skips and doubles one that it repeats.
func (w window) next(t time.Time) time.Time {
	for at := t.In(w.zone); ; {
		offset := offsetAt(at)
		opening := w.opens.Next(t.In(time.FixedZone("", int(offset.Seconds()))))
		if opening.IsZero() {
			return opening
		}
		start, end := at.ZoneBounds()
		if !end.IsZero() && !end.After(at) {
			// Past a zone's table, ZoneBounds ends a leap year a day early.
			end = end.Add(24 * time.Hour)
		}
		switch {
		case end.IsZero() || opening.Before(end):
			repeated := offsetAt(start.Add(-time.Second)) - offset
			if w.hourly() || !opening.Before(start.Add(repeated)) {
				return opening.In(w.zone)
			}
			t = opening
		case opening.Before(end.Add(offsetAt(end) - offset)):
			return end
		default:
			at, t = end, end.Add(-time.Nanosecond)
		}
	}
}

func (w window) hourly() bool {
	const everyHour = 1<<24 - 1
	return w.opens.Hour&everyHour == everyHour
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
