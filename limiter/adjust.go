package limiter

import (
	"cmp"
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// Refund credits n against the current usage of every rule, down to zero. It is not tied to an
// earlier call: to correct one request's cost, use [Limiter.Reserve].
func (l *Limiter) Refund(ctx context.Context, key string, n int64) error {
	r := bollard.LimitAdjustRequest{LimitCheck: l.newCheck(key, n), Action: bollard.LimitRefund}
	return l.sendAdjustment(ctx, "limiter.Refund", r, validate.Amount("refund", n))
}

// Block denies every call on key for d. It never shortens a block; Unblock and Reset remove one.
func (l *Limiter) Block(ctx context.Context, key string, d time.Duration) error {
	d, err := validate.Duration("block", d)
	r := bollard.LimitAdjustRequest{LimitCheck: l.newCheck(key, 0), Action: bollard.LimitBlock, Duration: d}
	return l.sendAdjustment(ctx, "limiter.Block", r, err)
}

// Unblock removes the block of key, if it has one, and keeps its usage.
func (l *Limiter) Unblock(ctx context.Context, key string) error {
	r := bollard.LimitAdjustRequest{LimitCheck: l.newCheck(key, 0), Action: bollard.LimitUnblock}
	return l.sendAdjustment(ctx, "limiter.Unblock", r, nil)
}

// Reset deletes the usage of key under this limiter's name, and its block.
func (l *Limiter) Reset(ctx context.Context, key string) error {
	r := bollard.LimitAdjustRequest{LimitCheck: l.newCheck(key, 0), Action: bollard.LimitReset}
	return l.sendAdjustment(ctx, "limiter.Reset", r, nil)
}

// sendAdjustment sends r, unless its key is invalid or argumentErr is set.
func (l *Limiter) sendAdjustment(ctx context.Context, op string, r bollard.LimitAdjustRequest, argumentErr error) error {
	if err := cmp.Or(l.validateCall(r.ID, 1), argumentErr); err != nil {
		return l.wrapError(op, r.ID, err)
	}
	return l.wrapError(op, r.ID, l.store.LimitAdjust(ctx, r))
}
