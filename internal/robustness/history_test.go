package robustness

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/bollard-go/bollard"
)

// state is a model's view of one key or queue. Each model documents its use of the fields.
type state struct {
	n, m      int64
	readyJobs string
}

// A transition is the sequential specification of one call: the next state, and the result.
type transition func(state) (next state, result int64)

// An event is one call and its result.
type event struct {
	name        string
	arg, actual int64
	err         error
	transition  transition
	// backgroundTransition is the cleanup that the library runs if the outcome is unknown.
	backgroundTransition transition
	// isRetriedInBackground is true if the library retries the call after any failure.
	isRetriedInBackground bool

	client     string
	start, end time.Duration
}

func (e *event) isOutcomeUnknown() bool {
	return errors.Is(e.err, bollard.ErrOutcomeUnknown) || e.err != nil && e.isRetriedInBackground
}

// history is the calls on one key or queue.
type history struct {
	mu           sync.Mutex // guards the fields below
	events       []event
	unknownCount int
}

// addEvent appends e, and returns the number of events whose outcome is unknown.
func (h *history) addEvent(e event) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.events = append(h.events, e); e.isOutcomeUnknown() {
		h.unknownCount++
	}
	return h.unknownCount
}

var porcupineModel = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(s, input, actual any) (bool, any) {
		next, expected := input.(transition)(s.(state))
		return actual == nil || actual.(int64) == expected, next
	},
}

// check reports whether the history is linearizable. A call that returned ErrUnavailable is
// omitted, so any effect of it makes the history illegal. A call whose outcome is unknown is
// modeled as never returning: it may take effect at any later time, or not at all.
func (h *history) check() porcupine.CheckResult {
	operations := make([]porcupine.Operation, 0, len(h.events))
	for i := range h.events {
		switch e := &h.events[i]; {
		case e.err == nil:
			operations = append(operations, porcupine.Operation{Input: e.transition, Output: e.actual, Call: int64(e.start), Return: int64(e.end)})
		case e.isOutcomeUnknown():
			for _, r := range []transition{e.transition, e.backgroundTransition} {
				if r != nil {
					operations = append(operations, porcupine.Operation{Input: r, Call: int64(e.start), Return: math.MaxInt64})
				}
			}
		}
	}
	return porcupine.CheckOperationsTimeout(porcupineModel, operations, time.Minute)
}

func (h *history) String() string {
	var text strings.Builder
	for _, e := range slices.SortedFunc(slices.Values(h.events), func(a, b event) int { return cmp.Compare(a.start, b.start) }) {
		fmt.Fprintf(&text, "%14v %14v %-10s %s(%d) = %d, %v\n", e.start, e.end, e.client, e.name, e.arg, e.actual, e.err)
	}
	return text.String()
}

func TestHistory_DetectsLostAndDuplicateWrites(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name       string
		err        error // of an add of 1
		readResult int64
		expected   porcupine.CheckResult
	}{
		{"kept", nil, 1, porcupine.Ok},
		{"lost", nil, 0, porcupine.Illegal},
		{"doubled", nil, 2, porcupine.Illegal},
		{"unknown, and happened", bollard.ErrOutcomeUnknown, 1, porcupine.Ok},
		{"unknown, and did not", bollard.ErrOutcomeUnknown, 0, porcupine.Ok},
		{"unknown, and doubled", bollard.ErrOutcomeUnknown, 2, porcupine.Illegal},
		{"unavailable, but happened", bollard.ErrUnavailable, 1, porcupine.Illegal},
	} {
		h := history{events: []event{
			{transition: newAddTransition(1), actual: 1, err: test.err, start: 1, end: 2},
			{transition: readState, actual: test.readResult, start: 3, end: 4},
		}}
		if actual := h.check(); actual != test.expected {
			t.Errorf("%s: actual %s, expected %s", test.name, actual, test.expected)
		}
	}
}
