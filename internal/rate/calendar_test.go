package rate

import (
	"testing"
	"time"
	_ "time/tzdata" // the zones below, on a machine that has none

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestGetCalendarWindow_KnownBoundaries(t *testing.T) {
	for name, c := range map[string]struct {
		zone            string
		period          time.Duration
		anchorDay       uint8
		now, start, end string
	}{
		"a 23-hour day":         {"America/New_York", bollard.LimitDay, 1, "2027-03-14T12:00:00Z", "2027-03-14T05:00:00Z", "2027-03-15T04:00:00Z"},
		"a 25-hour day":         {"America/New_York", bollard.LimitDay, 1, "2027-11-07T12:00:00Z", "2027-11-07T04:00:00Z", "2027-11-08T05:00:00Z"},
		"midnight is skipped":   {"America/Sao_Paulo", bollard.LimitDay, 1, "2018-11-04T12:00:00Z", "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"},
		"midnight is repeated":  {"America/Havana", bollard.LimitDay, 1, "2023-11-05T05:30:00Z", "2023-11-05T04:00:00Z", "2023-11-06T05:00:00Z"},
		"a date is skipped":     {"Pacific/Apia", bollard.LimitDay, 1, "2011-12-30T10:00:00Z", "2011-12-30T10:00:00Z", "2011-12-31T10:00:00Z"},
		"a week from Monday":    {"UTC", bollard.LimitWeek, 1, "2027-01-03T23:59:59Z", "2026-12-28T00:00:00Z", "2027-01-04T00:00:00Z"},
		"a week from Sunday":    {"UTC", bollard.LimitWeek, 7, "2027-01-03T00:00:00Z", "2027-01-03T00:00:00Z", "2027-01-10T00:00:00Z"},
		"day 31 in February":    {"UTC", bollard.LimitMonth, 31, "2027-02-27T00:00:00Z", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"},
		"day 31 in a leap year": {"UTC", bollard.LimitMonth, 31, "2028-03-01T00:00:00Z", "2028-02-29T00:00:00Z", "2028-03-31T00:00:00Z"},
		"across the year's end": {"Asia/Kolkata", bollard.LimitMonth, 15, "2027-01-01T00:00:00Z", "2026-12-14T18:30:00Z", "2027-01-14T18:30:00Z"},
	} {
		rule := &bollard.LimitRule{Period: c.period, AnchorDay: c.anchorDay, Location: testutil.Must(time.LoadLocation(c.zone))}
		start, end := GetCalendarWindow(rule, testutil.Must(time.Parse(time.RFC3339, c.now)).UnixMicro())
		formatTime := func(t int64) string { return time.UnixMicro(t).UTC().Format(time.RFC3339) }
		testutil.AssertEqual(t, formatTime(start)+" "+formatTime(end), c.start+" "+c.end, name)
	}
}

func TestGetCalendarWindow_WindowsAreContiguous(t *testing.T) {
	zones := []string{"America/Havana", "America/Sao_Paulo", "America/St_Johns", "Asia/Beirut", "Australia/Lord_Howe", "Pacific/Apia"}
	rapid.Check(t, func(t *rapid.T) {
		rule := &bollard.LimitRule{
			Period:    rapid.SampledFrom([]time.Duration{bollard.LimitDay, bollard.LimitWeek, bollard.LimitMonth}).Draw(t, "period"),
			AnchorDay: uint8(rapid.IntRange(1, 7).Draw(t, "anchor day")),
			Location:  testutil.Must(time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone"))),
		}
		_, now := GetCalendarWindow(rule, time.Date(rapid.IntRange(2000, 2040).Draw(t, "year"), 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
		for range 370 {
			start, end := GetCalendarWindow(rule, now)
			if lastStart, lastEnd := GetCalendarWindow(rule, end-1); start != now || lastStart != start || lastEnd != end {
				t.Fatalf("the window at %v is %d to %d, and at its end %d to %d", time.UnixMicro(now), start, end, lastStart, lastEnd)
			}
			now = end
		}
	})
}
