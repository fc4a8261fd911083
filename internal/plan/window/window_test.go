package window_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan/window"
)

func spec(schedule string, duration time.Duration, zone string) v1alpha1.Window {
	return v1alpha1.Window{Schedule: schedule, Duration: metav1.Duration{Duration: duration}, TimeZone: zone}
}

func parse(t *testing.T, windows ...v1alpha1.Window) window.Schedule {
	t.Helper()
	schedule, err := window.Parse(windows)
	require.NoError(t, err)
	return schedule
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return parsed
}

func TestOpenings(t *testing.T) {
	for name, c := range map[string]struct {
		schedule, zone, from string
		want                 []string
	}{
		"weekly, in UTC by default": {"0 2 * * 6", "", "2026-01-01T00:00:00Z",
			[]string{"2026-01-03T02:00:00Z", "2026-01-10T02:00:00Z"}},
		"a skipped time opens as the clock jumps": {"30 2 * * *", "Europe/Berlin", "2026-03-28T00:00:00Z",
			[]string{"2026-03-28T02:30:00+01:00", "2026-03-29T03:00:00+02:00", "2026-03-30T02:30:00+02:00"}},
		"a repeated time opens once": {"30 2 * * *", "Europe/Berlin", "2026-10-24T12:00:00Z",
			[]string{"2026-10-25T02:30:00+02:00", "2026-10-26T02:30:00+01:00"}},
		"the hour after the repeated one": {"0 3 * * *", "Europe/Berlin", "2026-10-24T12:00:00Z",
			[]string{"2026-10-25T03:00:00+01:00", "2026-10-26T03:00:00+01:00"}},
		"every hour includes the repeated one": {"0 * * * *", "America/New_York", "2026-11-01T04:30:00Z",
			[]string{"2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00", "2026-11-01T02:00:00-05:00"}},
		"a skipped midnight": {"@daily", "America/Santiago", "2026-09-05T12:00:00Z",
			[]string{"2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"}},
		"a change of half an hour": {"15 2 * * SUN", "Australia/Lord_Howe", "2026-10-01T00:00:00Z",
			[]string{"2026-10-04T02:30:00+11:00", "2026-10-11T02:15:00+11:00"}},
		"leap days, across many changes": {"0 0 29 2 *", "Europe/Berlin", "2037-01-01T00:00:00Z",
			[]string{"2040-02-29T00:00:00+01:00", "2044-02-29T00:00:00+01:00"}},
		"the last day of a leap year": {"0 12 * * *", "Europe/Berlin", "2040-12-31T05:00:00Z",
			[]string{"2040-12-31T12:00:00+01:00", "2041-01-01T12:00:00+01:00"}},
	} {
		t.Run(name, func(t *testing.T) {
			schedule := parse(t, spec(c.schedule, 10*time.Minute, c.zone))
			now := at(t, c.from)
			for _, want := range c.want {
				now = schedule.Next(now)
				require.Equal(t, want, now.Format(time.RFC3339))
				require.False(t, schedule.Open(now.Add(-time.Nanosecond)))
				require.True(t, schedule.Open(now))
				require.True(t, schedule.Open(now.Add(10*time.Minute-time.Nanosecond)))
				require.False(t, schedule.Open(now.Add(10*time.Minute)))
			}
		})
	}
}

func TestEveryDayOfAYearHasTheWholeDuration(t *testing.T) {
	for _, opens := range []string{"0 1 * * *", "0 2 * * *", "30 2 * * *", "0 3 * * *"} {
		schedule := parse(t, spec(opens, 4*time.Hour, "Europe/Berlin"))
		const step = 30 * time.Minute
		var open time.Duration
		start := at(t, "2026-01-01T12:00:00Z")
		for now := start; now.Before(start.AddDate(1, 0, 0)); now = now.Add(step) {
			if schedule.Open(now) {
				open += step
			}
		}
		require.Equal(t, 365*4*time.Hour, open, opens)
	}
}

func TestSeveralWindows(t *testing.T) {
	schedule := parse(t, spec("0 22 * * *", time.Hour, "UTC"), spec("0 22 * * *", time.Hour, "Asia/Tokyo"))
	require.Equal(t, "2026-06-01T22:00:00+09:00", schedule.Next(at(t, "2026-06-01T00:00:00Z")).Format(time.RFC3339))
	require.True(t, schedule.Open(at(t, "2026-06-01T13:30:00Z")))
	require.False(t, schedule.Open(at(t, "2026-06-01T18:00:00Z")))
	require.True(t, schedule.Open(at(t, "2026-06-01T22:30:00Z")))
}

func TestNoWindowsIsAlwaysOpen(t *testing.T) {
	require.True(t, parse(t).Open(time.Now()))
	require.Zero(t, parse(t).Next(time.Now()))
}

func TestBadWindows(t *testing.T) {
	for want, bad := range map[string]v1alpha1.Window{
		`timeZone "Mars/Olympus" is unknown`: spec("0 2 * * *", time.Hour, "Mars/Olympus"),
		`timeZone "Local" is unknown`:        spec("0 2 * * *", time.Hour, "Local"),
		"duration must be above zero":        spec("0 2 * * *", 0, ""),
		"expected exactly 5 fields":          spec("0 0 2 * * *", time.Hour, ""),
		"0 is Sunday":                        spec("0 2 * * 7", time.Hour, ""),
		"put that in timeZone":               spec("TZ=UTC", time.Hour, ""),
		"an interval has no fixed start":     spec("@every 1h", time.Hour, ""),
		"never comes":                        spec("0 0 30 2 *", time.Hour, ""),
	} {
		_, err := window.Parse([]v1alpha1.Window{spec("@daily", time.Hour, ""), bad})
		require.ErrorContains(t, err, "spec.upgrade.windows[1]: ")
		require.ErrorContains(t, err, want)
		require.Equal(t, v1alpha1.ReasonInvalidSpec, fault.As(err).Reason)
	}
}
