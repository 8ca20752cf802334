package cron_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue/internal/cron"
)

func TestParse_RejectsAmbiguousExpressions(t *testing.T) {
	for expression, cause := range map[string]string{
		"0 12 * * ? *": "AWS", "0 12 ? * MON *": "AWS", "0 12 1 * ? 2030": "AWS", "cron(0 12 * * ? *)": "AWS", "rate(5 minutes)": "AWS",
		"0 0 12 * * ? *": "Quartz year", "0 0 12 ? * 2": "use names", "0 0 12 ? * 6#3": "use names", "0 12 ? * MON,6L": "use names",
		"0 9, 17 * * *": "spaces", "0 9 ,17 * * *": "spaces", "0 9 - 17 * *": "spaces", "0 9,,17 * * *": `hour: ""`,
		"5-3 * * * *": "descending", "0 0 * * FRI-MON": "descending", "0-60 * * * *": "from 0 to 59", "0 24 * * *": "from 0 to 23",
		"0 0 0 * *": "from 1 to 31", "0 0 * 13 *": "from 1 to 12", "0 0 * * 8": "from 0 to 7", "+5 * * * *": "minute", "? * * * *": "minute",
		"*/0 * * * *": "step", "*/90 * * * *": "@every", "*/1.5 * * * *": "step", "1-2-3 * * * *": "minute", "H * * * *": "minute",
		"0 0 */2 * MON": "ambiguous", "0 0 * * MON#6": "from 1 to 5", "0 0 * * L": "day of week", "0 0 L-31 * *": "from 1 to 30",
		"@every 500ms": "from 1s", "@every 1.0005s": "whole milliseconds", "@every 1d": "Go duration", "@every": "Go duration",
		"@reboot": "descriptor", "@daily 5": "descriptor", "TZ= @daily": "must name its zone", "TZ=UTC": "found 0 fields",
		"0 0 31 4 *": "never ticks",
	} {
		t.Run(expression, func(t *testing.T) {
			testutil.RequireErrorContains(t, testutil.ErrorOf(cron.Parse(expression)), bollard.ErrInvalid, cause)
		})
	}
}

func TestGetNextTick_FollowsExpression(t *testing.T) {
	start := time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC) // a Friday
	for expression, expected := range map[string]string{
		"5-6/2 * * * *":            "270101T00:05:00 270101T01:05:00",
		"@every 1500ms":            "270101T00:00:01.5 270101T00:00:03 270101T00:00:04.5",
		"  @Weekly ":               "270103T00:00:00 270110T00:00:00",
		"0 0 * * Sat-SUN":          "270102T00:00:00 270103T00:00:00 270109T00:00:00",
		"0 0 * * 7":                "270103T00:00:00 270110T00:00:00",
		"0 0 * * 1/3":              "270104T00:00:00 270107T00:00:00 270111T00:00:00",
		"0 0/30 12 * * ?":          "270101T12:00:00 270101T12:30:00 270102T12:00:00",
		"0 0 12 ? * MON#2":         "270111T12:00:00 270208T12:00:00",
		"0 0 * * 5L,SUN#L":         "270129T00:00:00 270131T00:00:00 270226T00:00:00",
		"0 0 L,L-2 * *":            "270129T00:00:00 270131T00:00:00 270226T00:00:00",
		"0 0 LW * *":               "270129T00:00:00 270226T00:00:00 270331T00:00:00",
		"0 0 1W,15W MAY,AUG *":     "270503T00:00:00 270514T00:00:00 270802T00:00:00 270816T00:00:00",
		"0 0 31W * *":              "270129T00:00:00 270331T00:00:00",
		"0 0 * FEB MON#5":          "440229T00:00:00 720229T00:00:00 120229T00:00:00",
		"TZ=Europe/Berlin @yearly": "271231T23:00:00 281231T23:00:00 291231T23:00:00",

		"cron_tz=Europe/Berlin 0 12 29 2 *": "280229T11:00:00 320229T11:00:00 360229T11:00:00 400229T11:00:00 440229T11:00:00",
	} {
		schedule, tick := testutil.Must(cron.Parse(expression)), start
		for expectedTick := range strings.FieldsSeq(expected) {
			tick = schedule.GetNextTick(tick)
			testutil.RequireEqual(t, tick.UTC().Format("060102T15:04:05.999"), expectedTick, expression)
		}
	}
}

// drawField returns a field's text and the values that it denotes; nil means every value.
func drawField(t *rapid.T, minValue, maxValue int) (text string, values []int) {
	var items []string
	for range rapid.IntRange(0, 3).Draw(t, "item count") {
		first := rapid.IntRange(minValue, maxValue).Draw(t, "first")
		last, step := rapid.IntRange(first, maxValue).Draw(t, "last"), rapid.IntRange(1, maxValue).Draw(t, "step")
		var item string
		switch rapid.IntRange(0, 3).Draw(t, "form") {
		case 0:
			item, last = strconv.Itoa(first), first
		case 1:
			item, step = fmt.Sprintf("%d-%d", first, last), 1
		case 2:
			item = fmt.Sprintf("%d-%d/%d", first, last, step)
		default:
			item, last = fmt.Sprintf("%d/%d", first, step), maxValue
		}
		items = append(items, item)
		for value := first; value <= last; value++ {
			if (value-first)%step == 0 {
				values = append(values, value)
			}
		}
	}
	if items == nil {
		return "*", nil
	}
	return strings.Join(items, ","), values
}

func TestGetNextTick_AgreesWithSimpleMatcher(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var texts [6]string
		var values [6][]int
		for i, bounds := range [6][2]int{{0, 59}, {0, 59}, {0, 23}, {1, 28}, {1, 12}, {0, 6}} {
			texts[i], values[i] = drawField(t, bounds[0], bounds[1])
		}
		matchesField := func(index, value int) bool { return values[index] == nil || slices.Contains(values[index], value) }
		matchesMinute := func(at time.Time) bool {
			matchesDay := matchesField(3, at.Day()) && matchesField(5, int(at.Weekday()))
			if values[3] != nil && values[5] != nil {
				matchesDay = matchesField(3, at.Day()) || matchesField(5, int(at.Weekday()))
			}
			return matchesDay && matchesField(1, at.Minute()) && matchesField(2, at.Hour()) && matchesField(4, int(at.Month()))
		}
		expression := strings.Join(texts[:], " ")
		schedule, err := cron.Parse(expression)
		testutil.RequireNoError(t, err)
		start := time.UnixMilli(rapid.Int64Range(0, 4e12).Draw(t, "start")).UTC()
		expected := start.Truncate(time.Second).Add(time.Second)
		for !matchesMinute(expected) || !matchesField(0, expected.Second()) {
			if matchesMinute(expected) {
				expected = expected.Add(time.Second)
			} else {
				expected = expected.Truncate(time.Minute).Add(time.Minute)
			}
		}
		testutil.RequireEqual(t, schedule.GetNextTick(start).UTC(), expected, expression)
	})
}
