package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// dayMatcher reports whether one list item of a day field matches a date.
type dayMatcher func(date time.Time) bool

// weekdayNumberPattern finds a digit that denotes a weekday, as opposed to a step or an occurrence.
var weekdayNumberPattern = regexp.MustCompile(`(^|[,-])\d`)

// parseDays parses both day fields. If both are restricted, a date matches if either does.
func (c *calendar) parseDays(daysOfMonth, daysOfWeek string) error {
	if daysOfMonth == "?" && weekdayNumberPattern.MatchString(daysOfWeek) {
		return errors.New("a numeric day of week is ambiguous with ?, because 1 is Sunday in Quartz and AWS but Monday in cron; use names such as MON")
	}
	hasDaysOfMonth, hasDaysOfWeek := isRestricted(daysOfMonth), isRestricted(daysOfWeek)
	if hasDaysOfMonth && hasDaysOfWeek && strings.Contains(daysOfMonth+daysOfWeek, "*") {
		return errors.New("* in one day field is ambiguous when both are restricted, because cron dialects differ on whether both must match; use an explicit range to match either")
	}
	if hasDaysOfMonth {
		if err := c.addDayMatchers(daysOfMonth, parseDayOfMonth); err != nil {
			return err
		}
	}
	if hasDaysOfWeek {
		return c.addDayMatchers(daysOfWeek, parseDayOfWeek)
	}
	return nil
}

func isRestricted(text string) bool { return text != "*" && text != "?" && text != "*/1" }

func (c *calendar) addDayMatchers(list string, parseItem func(string) (dayMatcher, error)) error {
	for item := range strings.SplitSeq(list, ",") {
		matcher, err := parseItem(item)
		if err != nil {
			return err
		}
		c.days = append(c.days, matcher)
	}
	return nil
}

func (c *calendar) matchesDate(date time.Time) bool {
	return c.months.contains(int(date.Month())) &&
		(len(c.days) == 0 || slices.ContainsFunc(c.days, func(matches dayMatcher) bool { return matches(date) }))
}

// parseDayOfMonth parses a range, L, L-n, LW or nW. The matcher is invalid if there is an error.
func parseDayOfMonth(item string) (dayMatcher, error) {
	switch {
	case item == "l":
		return func(date time.Time) bool { return date.Day() == getLastDay(date) }, nil
	case item == "lw":
		return func(date time.Time) bool { return isNearestWeekday(date, getLastDay(date)) }, nil
	case strings.HasPrefix(item, "l-"):
		offset, err := parseNumber(item[len("l-"):], 1, 30)
		if err != nil {
			return nil, fmt.Errorf("offset from the last day of month: %w", err)
		}
		return func(date time.Time) bool { return date.Day() == getLastDay(date)-offset }, nil
	case strings.HasSuffix(item, "w"):
		day, err := dayOfMonthField.parseValue(strings.TrimSuffix(item, "w"))
		return func(date time.Time) bool { return isNearestWeekday(date, day) }, err
	}
	days, err := dayOfMonthField.parseRange(item)
	return func(date time.Time) bool { return days.contains(date.Day()) }, err
}

// parseDayOfWeek parses a range, day#n, day#L or dayL. The matcher is invalid if there is an error.
func parseDayOfWeek(item string) (dayMatcher, error) {
	dayText, occurrenceText, hasOccurrence := strings.Cut(item, "#")
	if !hasOccurrence && len(item) > 1 && strings.HasSuffix(item, "l") {
		dayText, occurrenceText, hasOccurrence = strings.TrimSuffix(item, "l"), "l", true
	}
	if !hasOccurrence {
		days, err := dayOfWeekField.parseRange(item)
		days |= days >> sundayAlias
		return func(date time.Time) bool { return days.contains(int(date.Weekday())) }, err
	}
	day, err := dayOfWeekField.parseValue(dayText)
	weekday := time.Weekday(day % sundayAlias)
	if err != nil || occurrenceText == "l" {
		return func(date time.Time) bool { return date.Weekday() == weekday && date.Day()+7 > getLastDay(date) }, err
	}
	occurrence, err := parseNumber(occurrenceText, 1, 5)
	if err != nil {
		return nil, fmt.Errorf("occurrence of the day of week: %w", err)
	}
	return func(date time.Time) bool { return date.Weekday() == weekday && (date.Day()+6)/7 == occurrence }, nil
}

func getLastDay(date time.Time) int {
	return time.Date(date.Year(), date.Month()+1, 0, 0, 0, 0, 0, time.UTC).Day()
}

// isNearestWeekday reports whether date is the Monday to Friday nearest to day within its month.
func isNearestWeekday(date time.Time, day int) bool {
	lastDay := getLastDay(date)
	if day > lastDay {
		return false
	}
	switch weekday := date.AddDate(0, 0, day-date.Day()).Weekday(); {
	case weekday == time.Saturday && day == 1:
		day += 2
	case weekday == time.Saturday:
		day--
	case weekday == time.Sunday && day == lastDay:
		day -= 2
	case weekday == time.Sunday:
		day++
	}
	return date.Day() == day
}
