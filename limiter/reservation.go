package limiter

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Reservation is an estimated cost that has been charged, and that [Reservation.Settle] corrects
// once. One that is never settled stays charged. It is safe for concurrent use.
type Reservation struct {
	store bollard.Store
	mergedChecks
	charges   []bollard.LimitCharge // nil if a fail-open policy allowed the call
	degraded  bool
	isSettled atomic.Bool
}

// Reserve is AllowN for a cost that is only an estimate. The Reservation is nil if the call is denied.
func (l *Limiter) Reserve(ctx context.Context, key string, cost int64) (*Reservation, Result, error) {
	const op = "limiter.Reserve"
	if err := l.validateCall(key, cost); err != nil {
		return nil, Result{}, l.wrapError(op, key, err)
	}
	return reserveChecks(ctx, op, []Check{{Limiter: l, Key: key, Cost: cost}})
}

// ReserveAll is [AllowAll] for costs that are only estimates. The Reservation is nil if the call
// is denied.
func ReserveAll(ctx context.Context, checks ...Check) (*Reservation, Result, error) {
	return reserveChecks(ctx, "limiter.ReserveAll", checks)
}

func reserveChecks(ctx context.Context, op string, checks []Check) (*Reservation, Result, error) {
	m, err := mergeChecks(checks)
	if err != nil {
		return nil, Result{}, &bollard.Error{Op: op, Err: err}
	}
	store := checks[0].Limiter.store
	reply, err := store.LimitReserve(ctx, bollard.LimitReserveRequest{Checks: m.checks, Generation: 1 + rand.Int64N(1<<48)})
	if err != nil {
		return nil, Result{}, errs.Wrap(op, m.checks[0].Key(), err)
	}
	for i, c := range checks {
		if c.Result != nil {
			c.Result.setFromReply(reply.CheckReplies[m.indexes[i]], &c.Limiter.set)
			c.Result.Check, c.Result.Degraded = i, reply.Degraded
		}
	}
	if !reply.Allowed {
		return nil, m.newResult(reply.LimitReply), nil
	}
	return &Reservation{store: store, mergedChecks: m, charges: reply.Charges, degraded: reply.Degraded}, m.newResult(reply.LimitReply), nil
}

var errAlreadySettled = fmt.Errorf("%w: the reservation is already settled", bollard.ErrConflict)

// Settle corrects the reservation to the actual costs, one for each check; zero is valid.
//
// A surplus returns only to the charge that was made, so nothing returns if that has expired or
// the key was reset. An excess is charged now, even past the limit.
//
// Settle ignores the cancellation and the deadline of ctx, since the work has been done either
// way. A second call is ErrConflict, unless the first failed with ErrUnavailable or ErrInvalid.
func (r *Reservation) Settle(ctx context.Context, actualCosts ...int64) error {
	return r.settle(ctx, "limiter.Settle", actualCosts)
}

// Cancel is Settle with a cost of zero for every check.
func (r *Reservation) Cancel(ctx context.Context) error {
	var zeros []int64
	if r != nil {
		zeros = make([]int64, len(r.indexes))
	}
	return r.settle(ctx, "limiter.Cancel", zeros)
}

func (r *Reservation) settle(ctx context.Context, op string, actualCosts []int64) error {
	if r == nil {
		return &bollard.Error{Op: op, Err: errs.Invalidf("the reservation is nil, as after a denial")}
	}
	request, err := r.newSettleRequest(actualCosts)
	if err == nil && r.isSettled.Swap(true) {
		err = errAlreadySettled
	} else if err == nil && len(request.Settlements) > 0 {
		if err = r.store.LimitSettle(context.WithoutCancel(ctx), request); errors.Is(err, bollard.ErrUnavailable) {
			r.isSettled.Store(false)
		}
	}
	return errs.Wrap(op, r.checks[0].Key(), err)
}

// newSettleRequest returns a request for the charges whose actual cost differs from the estimate.
func (r *Reservation) newSettleRequest(actualCosts []int64) (request bollard.LimitSettleRequest, _ error) {
	if len(actualCosts) != len(r.indexes) {
		return request, errs.Invalidf("%d actual costs for %d checks; give one for each", len(actualCosts), len(r.indexes))
	}
	totals := make([]int64, len(r.checks))
	for i, cost := range actualCosts {
		if cost < 0 {
			return request, errs.Invalidf("actual cost %d is %d; it must not be negative", i, cost)
		}
		// An excess saturates instead of failing, because it must be recorded.
		total := &totals[r.indexes[i]]
		*total = min(*total+min(cost, 2*validate.MaxAmount), 2*validate.MaxAmount)
	}
	request.Degraded = r.degraded
	for i, charge := range r.charges {
		if totals[i] != r.checks[i].Cost {
			request.Settlements = append(request.Settlements, bollard.LimitSettlement{LimitCheck: r.checks[i], Charge: charge, ActualCost: totals[i]})
		}
	}
	return request, nil
}
