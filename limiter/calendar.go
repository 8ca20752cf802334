package limiter

import (
	"cmp"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// CalendarWindow allows Limit in each calendar day, week or month. A window starts at midnight in
// Location, and the store's clock selects it.
type CalendarWindow struct {
	Limit int64
	Unit  CalendarUnit
	// Location is the time zone. The default is UTC.
	Location *time.Location
	// AnchorDay is the first day of each window. For Month it is 1 (the default) to 31, and a
	// shorter month uses its last day. For Week it is 1 (Monday, the default) to 7 (Sunday).
	AnchorDay int
}

// CalendarUnit is the length of a [CalendarWindow].
type CalendarUnit int

// The units.
const (
	Day CalendarUnit = iota + 1
	Week
	Month
)

// These are indexed by CalendarUnit.
var (
	calendarPeriods = [...]time.Duration{Day: bollard.LimitDay, Week: bollard.LimitWeek, Month: bollard.LimitMonth}
	calendarNames   = [...]string{Day: "day", Week: "week", Month: "month"}
	maxAnchorDays   = [...]int{Day: 0, Week: 7, Month: 31}
)

// String returns "day", "week" or "month".
func (u CalendarUnit) String() string {
	if u < Day || u > Month {
		return fmt.Sprintf("CalendarUnit(%d)", int(u))
	}
	return calendarNames[u]
}

func (r CalendarWindow) compileRule() (rule bollard.LimitRule, _ error) {
	if r.Unit < Day || r.Unit > Month {
		return rule, errs.Invalidf("CalendarWindow.Unit is %d; it must be Day, Week or Month", r.Unit)
	}
	if r.AnchorDay < 0 || r.AnchorDay > maxAnchorDays[r.Unit] {
		return rule, errs.Invalidf("CalendarWindow.AnchorDay is %d; for a %v it must be from 0 to %d", r.AnchorDay, r.Unit, maxAnchorDays[r.Unit])
	}
	return bollard.LimitRule{
		Algorithm: bollard.LimitCalendarWindow, Period: calendarPeriods[r.Unit], Limit: r.Limit,
		AnchorDay: uint8(max(r.AnchorDay, 1)), Location: cmp.Or(r.Location, time.UTC),
	}, validate.Amount("CalendarWindow.Limit", r.Limit)
}
