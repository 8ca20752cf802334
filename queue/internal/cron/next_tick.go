package cron

import "time"

const (
	// searchYears covers the longest gap of any expression: 40 years between two
	// Februaries with five of one weekday, across a century that is not a leap year.
	searchYears = 41
	allHours    = 1<<24 - 1
)

// calendar matches wall-clock times, which are represented in UTC whatever their zone.
type calendar struct {
	seconds, minutes, hours, months bitSet
	days                            []dayMatcher // empty matches every day
}

// findNextMatch returns the first matching wall-clock time after the given one, or zero.
func (c *calendar) findNextMatch(after time.Time) time.Time {
	t := after.UTC().Truncate(time.Second).Add(time.Second)
	for limit := t.AddDate(searchYears, 0, 0); t.Before(limit); {
		var unit time.Duration
		switch {
		case !c.matchesDate(t):
			unit = 24 * time.Hour
		case !c.hours.contains(t.Hour()):
			unit = time.Hour
		case !c.minutes.contains(t.Minute()):
			unit = time.Minute
		case !c.seconds.contains(t.Second()):
			unit = time.Second
		default:
			return t
		}
		t = t.Truncate(unit).Add(unit)
	}
	return time.Time{}
}

// GetNextTick returns the first tick after the given time, or zero if there is none.
//
// Across a daylight saving transition, an expression that matches every hour follows elapsed
// time. Any other ticks once for each matching wall-clock time: at its first occurrence if
// it is repeated, and at the transition if it is skipped.
func (s *Schedule) GetNextTick(after time.Time) time.Time {
	if s.interval > 0 {
		return after.Add(s.interval)
	}
	// Each iteration covers a period in which the zone has one UTC offset.
	for t := after.In(s.zone); ; {
		periodStart, periodEnd := t.ZoneBounds()
		offset, searchStart := getUTCOffset(t), after
		if t.After(after) {
			searchStart = t.Add(-time.Nanosecond)
		}
		wallClock := searchStart.Add(offset)
		if s.calendar.hours != allHours && !periodStart.IsZero() {
			// Resume from the last wall-clock time before the transition, so that skipped
			// times are searched and repeated times are not.
			beforeTransition := periodStart.Add(-time.Nanosecond)
			if previous := beforeTransition.Add(getUTCOffset(beforeTransition)); t.After(after) || previous.After(wallClock) {
				wallClock = previous
			}
		}
		match := s.calendar.findNextMatch(wallClock)
		if match.IsZero() {
			return match
		}
		tick := match.Add(-offset)
		if tick.Before(t) {
			return t.UTC()
		}
		if periodEnd.IsZero() || tick.Before(periodEnd) {
			return tick
		}
		t = periodEnd
	}
}

func getUTCOffset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
