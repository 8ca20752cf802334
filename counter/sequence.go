package counter

import (
	"context"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Sequence allocates 1, 2, 3 and so on for each key, each number to one caller. It is
// safe for concurrent use.
//
// A number is skipped if its reply is lost, or its caller does not use it. One is
// repeated only if the server loses acknowledged writes, as in a failover or a
// restart without persistence. [Sequence.AdvanceTo] repairs that.
type Sequence struct {
	keyspace
}

// NewSequence returns a sequence. It does no I/O. Sequences with the same name
// share state with each other, but not with a Counter.
func NewSequence(s bollard.Store, name string) (*Sequence, error) {
	f := keyspace{s, bollard.KindSequence, name}
	if err := validate.StoreAndName(s, name); err != nil {
		return nil, f.wrapError("counter.NewSequence", "", err)
	}
	return &Sequence{f}, nil
}

// Next returns the key's next number. Past the greatest int64 it fails with
// [ErrOverflow].
func (s *Sequence) Next(ctx context.Context, key string) (int64, error) {
	return s.addAmount(ctx, "counter.Next", key, 1, 0)
}

// NextN reserves n consecutive numbers, and returns the first.
func (s *Sequence) NextN(ctx context.Context, key string, n int64) (first int64, err error) {
	const op = "counter.NextN"
	if n < 1 {
		return 0, s.wrapError(op, key, errs.Invalidf("n is %d; it must be at least 1", n))
	}
	last, err := s.addAmount(ctx, op, key, n, 0)
	if err != nil {
		return 0, err
	}
	return last - n + 1, nil
}

// Current returns the last number that was allocated, or 0.
func (s *Sequence) Current(ctx context.Context, key string) (int64, error) {
	return s.readValue(ctx, "counter.Current", key)
}

// AdvanceTo counts every number up to last as allocated, so that Next returns a
// greater one. It never moves a sequence back, and returns what is then current.
func (s *Sequence) AdvanceTo(ctx context.Context, key string, last int64) (current int64, err error) {
	const op = "counter.AdvanceTo"
	if last < 0 {
		return 0, s.wrapError(op, key, errs.Invalidf("last is %d; it must not be negative", last))
	}
	if last == 0 { // the import of an empty series
		return s.readValue(ctx, op, key)
	}
	old, err := s.swapValue(ctx, op, key, bollard.CounterSwapRequest{Action: bollard.CounterSetIfGreater, Value: last})
	if err != nil {
		return 0, err
	}
	return max(old.Value, last), nil
}
