// Package limit implements the network engine's operations for rate limits. It encodes
// requests for the scripts in script/lua/limit, and decodes their replies.
package limit

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// Store implements [bollard.LimitStore].
type Store struct {
	*dispatch.Dispatcher
	// clockOffset is the server's clock minus the local one, in microseconds, as of the last
	// reply that rejected a calendar window.
	clockOffset atomic.Int64
}

var (
	takeScript       = script.New("limit/take", script.DenyOOM)
	takeSingleScript = script.New("limit/take_single", script.DenyOOM)
	takeOperation    = &operation{Build: newBuilder(takeScript, true, decodeDecision)}

	peekScript         = script.New("limit/peek", script.AllowOOM)
	peekOperation      = &operation{Build: newBuilder(peekScript, false, decodeDecision), ReadOnly: true}
	getOperation       = &operation{Build: newBuilder(peekScript, false, decodeUsage), ReadOnly: true}
	getRecordOperation = &operation{Build: newBuilder(script.New("limit/get_record", script.AllowOOM), false, decodeRecord), ReadOnly: true}

	reservationScript       = script.New("limit/reservation", script.DenyOOM)
	reservationOperation    = &operation{Build: buildReservations}
	prioritySettleOperation = &operation{Build: newBuilder(script.New("limit/reservation", script.AllowOOM), true, nil), HighPriority: true}

	adjustOperations = map[bollard.LimitAction]*operation{
		bollard.LimitRefund:  {Build: newBuilder(script.New("limit/refund", script.AllowOOM), false, nil)},
		bollard.LimitBlock:   {Build: newBuilder(script.New("limit/block", script.DenyOOM), false, nil)},
		bollard.LimitUnblock: {Build: newBuilder(script.New("limit/block", script.AllowOOM), false, nil)},
		bollard.LimitReset:   {Build: buildReset},
	}
)

// LimitTake implements [bollard.LimitStore].
func (s *Store) LimitTake(ctx context.Context, c bollard.LimitCheck) (bollard.LimitReply, error) {
	op := takeOperation
	if c.Cost == 0 {
		op, c.Cost = peekOperation, 1
	}
	result, err := s.runRequest(ctx, op, request{first: c})
	return result.decision, err
}

// LimitTakeAll implements [bollard.LimitStore].
func (s *Store) LimitTakeAll(ctx context.Context, r bollard.LimitListRequest) (bollard.LimitReply, error) {
	result, err := s.runRequest(ctx, takeOperation, request{first: r.Checks[0], others: slices.Clone(r.Checks[1:])})
	return result.decision, err
}

// LimitTakeMany implements [bollard.LimitStore].
func (s *Store) LimitTakeMany(ctx context.Context, r bollard.LimitListRequest) ([]bollard.Outcome[bollard.LimitReply], error) {
	outcomes, pendingIndexes := make([]bollard.Outcome[bollard.LimitReply], len(r.Checks)), make([]int, len(r.Checks))
	for i := range pendingIndexes {
		pendingIndexes[i] = i
	}
	// errWrongWindow also fails the later checks of its key, and DoMany gives it to a node's unsent
	// pages. Sending all of those again keeps the order.
	for attempt := 0; attempt < maxWindowAttempts && len(pendingIndexes) > 0; attempt++ {
		calls := make([]call, len(pendingIndexes))
		for i, index := range pendingIndexes {
			s.prepareCall(&calls[i], request{first: r.Checks[index]})
		}
		results, err := takeOperation.DoMany(ctx, s.Dispatcher, calls)
		if err != nil && attempt == 0 {
			return nil, err
		}
		for i, index := range pendingIndexes {
			if outcomes[index].Err = err; err == nil {
				outcomes[index] = bollard.Outcome[bollard.LimitReply]{Value: results[i].Value.decision, Err: results[i].Err}
			}
		}
		pendingIndexes = slices.DeleteFunc(pendingIndexes, func(index int) bool { return !errors.Is(outcomes[index].Err, errWrongWindow) })
	}
	return outcomes, nil
}

// LimitReserve implements [bollard.LimitStore].
func (s *Store) LimitReserve(ctx context.Context, r bollard.LimitReserveRequest) (bollard.LimitReserveReply, error) {
	reserve := request{first: r.Checks[0], others: slices.Clone(r.Checks[1:])}
	for range reserve.countRules() {
		reserve.arguments.PutDouble(r.Generation)
	}
	result, err := s.runRequest(ctx, reservationOperation, reserve)
	if err != nil {
		return bollard.LimitReserveReply{}, err
	}
	return *result.reservation, nil
}

// LimitSettle implements [bollard.LimitStore].
func (s *Store) LimitSettle(ctx context.Context, r bollard.LimitSettleRequest) error {
	const chargeSize = 32
	settle := request{first: r.Settlements[0].LimitCheck, isSettlement: true, arguments: make(wire.Encoder, 0, chargeSize*len(r.Settlements))}
	for i, settlement := range r.Settlements {
		if i > 0 {
			settle.others = append(settle.others, settlement.LimitCheck)
		}
		for j, rule := range settlement.Rules {
			charge := &settlement.Charge
			for _, field := range []int64{settlement.ActualCost, charge.Generation, charge.ChargedAt, charge.ExpiresAt[j]} {
				settle.arguments.PutDouble(field)
			}
			if rule.Algorithm == bollard.LimitSlidingWindow {
				settle.extraCost += dispatch.MaxBatchCost / 16 // it may rewrite 1,000 hits
			}
		}
	}
	_, err := s.runRequest(ctx, reservationOperation, settle)
	// A settlement records work that is already done, so it also runs on a full or overloaded server.
	if errors.Is(err, bollard.ErrFull) || errors.Is(err, bollard.ErrShed) {
		_, err = s.runRequest(ctx, prioritySettleOperation, settle)
	}
	return err
}

// LimitGet implements [bollard.LimitStore].
func (s *Store) LimitGet(ctx context.Context, r bollard.LimitGetRequest) (bollard.LimitGetReply, error) {
	op, check := getOperation, r.LimitCheck
	if check.Cost = 1; len(check.Rules) == 0 {
		op, check = getRecordOperation, withPlaceholderRule(check, 0)
	}
	result, err := s.runRequest(ctx, op, request{first: check})
	if err != nil {
		return bollard.LimitGetReply{}, err
	}
	return *result.usage, nil
}

// LimitAdjust implements [bollard.LimitStore].
func (s *Store) LimitAdjust(ctx context.Context, r bollard.LimitAdjustRequest) error {
	switch r.Action {
	case bollard.LimitBlock:
		r.LimitCheck = withPlaceholderRule(r.LimitCheck, r.Duration.Microseconds())
	case bollard.LimitUnblock:
		r.LimitCheck = withPlaceholderRule(r.LimitCheck, 0)
	case bollard.LimitRefund, bollard.LimitReset:
	}
	_, err := s.runRequest(ctx, adjustOperations[r.Action], request{first: r.LimitCheck})
	return err
}

// withPlaceholderRule returns a check on the key of c, for a script that uses no rule.
func withPlaceholderRule(c bollard.LimitCheck, cost int64) bollard.LimitCheck {
	return bollard.LimitCheck{LimitSet: &bollard.LimitSet{Name: c.Name, Scope: c.Scope, Rules: []bollard.LimitRule{{}}}, ID: c.ID, Cost: cost}
}
