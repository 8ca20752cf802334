package limit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/errs"
)

// request is checks that a script handles atomically. The first is inline, so that a single
// check needs no allocation.
type request struct {
	first        bollard.LimitCheck
	others       []bollard.LimitCheck
	arguments    wire.Encoder // what the operation's script expects after the rules
	extraCost    int
	isSettlement bool

	store     *Store
	storedKey string // of first; formatted by the caller's goroutine, not by the batch's sender
}

// result has the field that its operation sets.
type result struct {
	decision    bollard.LimitReply
	reservation *bollard.LimitReserveReply
	usage       *bollard.LimitGetReply
}

type (
	call      = dispatch.Call[request, result]
	operation = dispatch.Operation[request, result]
)

// maxWindowAttempts is how often a request is sent while it fails with errWrongWindow.
const maxWindowAttempts = 4

// errWrongWindow means that nothing ran, because the server's clock was outside the calendar window
// in the request. A caller sees it only after maxWindowAttempts.
var errWrongWindow = errs.Unavailable(errors.New("the server's clock keeps leaving the calendar window that it last reported"))

// runRequest runs r. Lua has no time zones, so the client computes each calendar window from its
// estimate of the server's clock, and sends the request again if the server rejects that window.
func (s *Store) runRequest(ctx context.Context, op *operation, r request) (result, error) {
	for range maxWindowAttempts {
		if reply, err := op.Do(ctx, s.Dispatcher, s.prepareCall(op.NewCall(), r)); !errors.Is(err, errWrongWindow) {
			return reply, err
		}
	}
	return result{}, errWrongWindow
}

// estimateServerTime returns the server's clock in Unix microseconds.
func (s *Store) estimateServerTime() int64 { return time.Now().UnixMicro() + s.clockOffset.Load() }

func (s *Store) prepareCall(c *call, r request) *call {
	key := r.first.Key()
	r.store, r.storedKey = s, s.Keys.Key(key)
	c.Request, c.Partition, c.Cost = r, key.Partition(), r.extraCost
	for i := range r.countChecks() {
		check := r.getCheck(i) // each rule is about the work of one call
		c.Cost += len(check.Rules) * max(dispatch.MinCallCost, len(check.Scope)+len(check.ID))
	}
	return c
}

func (r *request) countChecks() int { return 1 + len(r.others) }

func (r *request) getCheck(index int) bollard.LimitCheck {
	if index == 0 {
		return r.first
	}
	return r.others[index-1]
}

func (r *request) countRules() int {
	count := len(r.first.Rules)
	for _, c := range r.others {
		count += len(c.Rules)
	}
	return count
}

// isSimple reports whether the request has one rule, which needs no log.
func (r *request) isSimple() bool {
	return len(r.others) == 0 && len(r.first.Rules) == 1 && r.first.Rules[0].Algorithm != bollard.LimitSlidingWindow
}

// hasSameRules reports whether two requests have one check each, and differ at most in its key.
func (r *request) hasSameRules(other *request) bool {
	return len(r.others)+len(other.others) == 0 && r.isSettlement == other.isSettlement && r.first.Cost == other.first.Cost &&
		(r.first.LimitSet == other.first.LimitSet || slices.Equal(r.first.Rules, other.first.Rules))
}
