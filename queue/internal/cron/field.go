package cron

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// bitSet has bit n set if a field matches the value n.
type bitSet uint64

func (s bitSet) contains(value int) bool { return s>>value&1 != 0 }

// field describes the values of one position in an expression.
type field struct {
	name               string
	minValue, maxValue int
	valueNames         []string // the names of minValue, minValue+1, ...
}

// sundayAlias is the second number for Sunday, besides 0.
const sundayAlias = 7

var (
	secondField     = &field{name: "second", maxValue: 59}
	minuteField     = &field{name: "minute", maxValue: 59}
	hourField       = &field{name: "hour", maxValue: 23}
	dayOfMonthField = &field{name: "day of month", minValue: 1, maxValue: 31}
	monthField      = &field{name: "month", minValue: 1, maxValue: 12, valueNames: strings.Fields("jan feb mar apr may jun jul aug sep oct nov dec")}
	dayOfWeekField  = &field{name: "day of week", maxValue: sundayAlias, valueNames: strings.Fields("sun mon tue wed thu fri sat")}
)

func (f *field) parseList(text string) (values bitSet, err error) {
	for item := range strings.SplitSeq(text, ",") {
		itemValues, err := f.parseRange(item)
		if err != nil {
			return 0, err
		}
		values |= itemValues
	}
	return values, nil
}

// parseRange parses "*", "a" or "a-b", each with an optional "/step".
func (f *field) parseRange(item string) (values bitSet, err error) {
	bounds, stepText, hasStep := strings.Cut(item, "/")
	first, last, step := f.minValue, f.maxValue, 1
	if f == dayOfWeekField {
		last = sundayAlias - 1 // an open range must not reach Sunday a second time
	}
	if hasStep {
		if step, err = parseNumber(stepText, 1, last-first+1); err != nil {
			return 0, fmt.Errorf("%s step: %w; use @every for a longer interval", f.name, err)
		}
	}
	if bounds != "*" {
		firstText, lastText, isRange := strings.Cut(bounds, "-")
		if first, err = f.parseValue(firstText); err != nil {
			return 0, err
		}
		if isRange {
			if last, err = f.parseValue(lastText); err != nil {
				return 0, err
			}
		} else if !hasStep {
			last = first
		}
	}
	if f == dayOfWeekField && last == 0 && first > 0 { // as in SAT-SUN
		last = sundayAlias
	}
	if first > last {
		return 0, fmt.Errorf("%s range %q is descending; write two ascending ranges, as in 22-23,0-2", f.name, item)
	}
	for value := first; value <= last; value += step {
		values |= 1 << value
	}
	return values, nil
}

func (f *field) parseValue(text string) (int, error) {
	if index := slices.Index(f.valueNames, text); index >= 0 {
		return f.minValue + index, nil
	}
	value, err := parseNumber(text, f.minValue, f.maxValue)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", f.name, err)
	}
	return value, nil
}

func parseNumber(text string, minValue, maxValue int) (int, error) {
	value, err := strconv.ParseUint(text, 10, 8)
	if err != nil || int(value) < minValue || int(value) > maxValue {
		return 0, fmt.Errorf("%q is not a number from %d to %d", text, minValue, maxValue)
	}
	return int(value), nil
}
