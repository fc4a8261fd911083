package report

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/waybill-dev/waybill/internal/printable"
)

// Event is a Kubernetes Event.
type Event struct {
	Time    time.Time `json:"time"`
	Warning bool      `json:"warning"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// OnEvents reports the events of the objects with those UIDs, the newest first.
func OnEvents(events []*corev1.Event, about ...types.UID) []Event {
	reports := []Event{}
	// A recorder names events in the order of time, more finely than their timestamps do.
	for _, e := range slices.Backward(events) {
		if !slices.Contains(about, e.InvolvedObject.UID) {
			continue
		}
		last := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time)
		if e.Series != nil {
			last = e.Series.LastObservedTime.Time
		}
		reports = append(reports, Event{
			Time:    last.UTC(),
			Warning: e.Type == corev1.EventTypeWarning,
			Reason:  printable.Line(e.Reason),
			Message: printable.Text(e.Message),
		})
	}
	slices.SortStableFunc(reports, func(a, b Event) int { return b.Time.Compare(a.Time) })
	return reports
}
