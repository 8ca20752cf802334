package rate

import (
	"time"

	"github.com/bollard-go/bollard"
)

// GetCalendarWindow returns the window of a calendar rule that contains now: start <= now < end.
func GetCalendarWindow(r *bollard.LimitRule, now int64) (start, end int64) {
	local := time.UnixMicro(now).In(r.Location)
	year, month, day := local.Date()
	// getBoundary returns the start of the window that is offset windows from the local date's.
	getBoundary := func(offset int) int64 {
		switch r.Period {
		case bollard.LimitMonth:
			dayCount := time.Date(year, month+time.Month(offset)+1, 0, 0, 0, 0, 0, time.UTC).Day()
			return getStartOfDay(year, month+time.Month(offset), min(int(r.AnchorDay), dayCount), r.Location)
		case bollard.LimitWeek:
			daysSinceAnchor := (int(local.Weekday()) + 7 - int(r.AnchorDay)) % 7
			return getStartOfDay(year, month, day-daysSinceAnchor+7*offset, r.Location)
		default:
			return getStartOfDay(year, month, day+offset, r.Location)
		}
	}
	// The date's own boundary is in the future before a month's anchor day, and the next one is
	// in the past while a clock that was set back across midnight repeats the previous date.
	offset := 0
	for start = getBoundary(0); start > now; start = getBoundary(offset) {
		offset--
	}
	for end = getBoundary(offset + 1); end <= now; end = getBoundary(offset + 1) {
		start, offset = end, offset+1
	}
	return start, end
}

// getStartOfDay returns the first instant at which the clock in location shows the date, or a
// later one. time.Date is ambiguous where a zone transition skips or repeats midnight, so this
// tries the offset from before such a transition and the one from after it.
func getStartOfDay(year int, month time.Month, day int, location *time.Location) int64 {
	const secondsPerDay = 24 * 60 * 60
	midnight := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()
	getOffset := func(instant int64) int64 {
		_, offset := time.Unix(instant, 0).In(location).Zone()
		return int64(offset)
	}
	offsetBefore, offsetAfter := getOffset(midnight-secondsPerDay), getOffset(midnight+secondsPerDay)
	instant := midnight - max(offsetBefore, offsetAfter)
	if instant+getOffset(instant) < midnight {
		instant = midnight - min(offsetBefore, offsetAfter)
	}
	return instant * int64(time.Second/time.Microsecond)
}
