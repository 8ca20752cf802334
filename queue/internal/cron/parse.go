// Package cron parses the cron grammar that docs/queue.md defines, and computes tick times.
// It rejects input that other dialects interpret differently, instead of choosing a meaning.
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const maxExpressionLength = 1024

// Schedule is a parsed expression.
type Schedule struct {
	// Normalized is the zone and the expression, without differences of case or spacing.
	Normalized string

	zone     *time.Location
	interval time.Duration // positive for @every, which has no calendar
	calendar calendar
}

var descriptors = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

// Parse returns the schedule of expression, or an ErrInvalid that names the cause.
func Parse(expression string) (*Schedule, error) {
	if err := validate.Length("the cron expression", expression, maxExpressionLength); err != nil {
		return nil, err
	}
	s := &Schedule{zone: time.UTC}
	if err := s.parseFields(strings.Fields(expression)); err != nil {
		return nil, errs.Invalidf("cron expression %q: %w", expression, err)
	}
	if s.GetNextTick(time.Now()).IsZero() {
		return nil, errs.Invalidf("cron expression %q never ticks", expression)
	}
	return s, nil
}

// FormatExpression converts a [Schedule.Normalized] to an expression that Parse accepts.
func FormatExpression(normalized string) string {
	if text, isUTC := strings.CutPrefix(normalized, "UTC "); isUTC || normalized == "" {
		return text
	}
	return "CRON_TZ=" + normalized
}

func (s *Schedule) parseFields(fields []string) (err error) {
	if len(fields) > 0 {
		prefix, name, hasValue := strings.Cut(fields[0], "=")
		if hasValue && (strings.EqualFold(prefix, "TZ") || strings.EqualFold(prefix, "CRON_TZ")) {
			if name == "" || name == "Local" {
				return errors.New("it must name its zone, such as Europe/Berlin, because replicas can have different local zones")
			}
			if s.zone, err = time.LoadLocation(name); err != nil {
				return err
			}
			fields = fields[1:]
		}
	}
	text := strings.ToLower(strings.Join(fields, " "))
	s.Normalized = s.zone.String() + " " + text
	switch {
	case strings.HasPrefix(text, "cron(") || strings.HasPrefix(text, "rate("):
		return errors.New("the AWS forms cron(...) and rate(...) are not supported; use five fields or @every")
	case strings.HasPrefix(text, "@every"):
		return s.parseInterval(strings.TrimSpace(strings.TrimPrefix(text, "@every")))
	case strings.HasPrefix(text, "@"):
		if text = descriptors[text]; text == "" {
			return errors.New("the descriptor must be @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly or @every")
		}
	}
	return s.calendar.parseFields(strings.Fields(text))
}

func (s *Schedule) parseInterval(text string) (err error) {
	s.interval, err = time.ParseDuration(text)
	if err != nil || s.interval < time.Second || s.interval > validate.MaxDuration || s.interval%time.Millisecond != 0 {
		return fmt.Errorf("the interval is %q; it must be a Go duration such as 90s or 36h, in whole milliseconds, from 1s to 100 years", text)
	}
	return nil
}

func (c *calendar) parseFields(fields []string) error {
	for _, field := range fields {
		if strings.Trim(field, ",-/") != field {
			return fmt.Errorf("field %q is incomplete; a list, range or step must not contain spaces", field)
		}
	}
	switch len(fields) {
	case 5:
		fields = slices.Insert(fields, 0, "0")
	case 6:
		if fields[2] == "?" || fields[4] == "?" {
			return errors.New("this is the AWS form, whose sixth field is the year, but six fields start with seconds here; remove the year")
		}
	case 7:
		return errors.New("found 7 fields, expected 5 to 6 fields; the Quartz year field is not supported")
	default:
		return fmt.Errorf("found %d fields, expected 5 to 6 fields", len(fields))
	}
	var secondErr, minuteErr, hourErr, monthErr error
	c.seconds, secondErr = secondField.parseList(fields[0])
	c.minutes, minuteErr = minuteField.parseList(fields[1])
	c.hours, hourErr = hourField.parseList(fields[2])
	c.months, monthErr = monthField.parseList(fields[4])
	return cmp.Or(secondErr, minuteErr, hourErr, monthErr, c.parseDays(fields[3], fields[5]))
}
