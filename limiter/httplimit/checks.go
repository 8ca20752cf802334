package httplimit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/limiter"
)

// reservedPrefix starts the keys that replace an empty or a long one. No other key may have it,
// or a client could give another's address as its key and exhaust that limit.
const reservedPrefix = "httplimit:"

func (m *middleware) getKey(r *http.Request) string {
	if m.Key == nil {
		return m.clientAddr(r)
	}
	if key := m.Key(r); key != "" {
		return normalizeKey(key)
	}
	return reservedPrefix + "addr:" + m.clientAddr(r)
}

// normalizeKey replaces a key that is too long, or has the reserved prefix, by its hash.
func normalizeKey(key string) string {
	if len(key) <= validate.MaxKey && !strings.HasPrefix(key, reservedPrefix) {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return reservedPrefix + "sha256:" + hex.EncodeToString(sum[:])
}

var errTooCostly = errs.Invalidf("the request costs more than its limit could ever allow")

// buildChecks appends the checks of r to checks, with their defaults applied.
func (m *middleware) buildChecks(r *http.Request, key string, checks []limiter.Check) ([]limiter.Check, error) {
	cost := int64(1)
	if m.Cost != nil {
		cost = max(m.Cost(r), 1)
	}
	if m.Checks != nil {
		checks = append(checks, m.Checks(r, key)...) // a copy, since requests may share the list
	}
	if len(checks) == 0 {
		checks = append(checks, limiter.Check{})
	}
	for i := range checks {
		c := &checks[i]
		c.Limiter, c.Cost = cmp.Or(c.Limiter, m.limiter), max(cmp.Or(c.Cost, cost), 1)
		if c.Key = cmp.Or(c.Key, key); c.Key != key {
			c.Key = normalizeKey(c.Key)
		}
		if c.Cost > c.Limiter.MaxCost() {
			return nil, &bollard.Error{Op: "httplimit.Middleware", Err: errTooCostly}
		}
	}
	return checks, nil
}

// pinHeaders returns the Result that the check of HeaderLimiter will receive, or nil.
func (m *middleware) pinHeaders(checks []limiter.Check) *limiter.Result {
	for i := range checks {
		if c := &checks[i]; m.HeaderLimiter != nil && len(checks) > 1 && c.Limiter.GetName() == m.HeaderLimiter.GetName() {
			c.Result = cmp.Or(c.Result, new(limiter.Result))
			return c.Result
		}
	}
	return nil
}

func (m *middleware) runChecks(ctx context.Context, checks []limiter.Check) (_ *limiter.Reservation, result limiter.Result, err error) {
	if m.Reserve {
		return limiter.ReserveAll(ctx, checks...)
	}
	if c := &checks[0]; len(checks) == 1 && c.Result == nil {
		result, err = c.Limiter.AllowN(ctx, c.Key, c.Cost)
	} else {
		result, err = limiter.AllowAll(ctx, checks...)
	}
	return nil, result, err
}

type reservationKey struct{}

// Settle corrects the costs of the request that ctx belongs to, one for each of its checks, as
// [limiter.Reservation.Settle] does. It works after the client has disconnected.
//
// It applies to the innermost middleware that has Options.Reserve, and is ErrInvalid if there is
// none. It does nothing if the request was not charged, as with Skip.
func Settle(ctx context.Context, actualCosts ...int64) error {
	reservation, ok := ctx.Value(reservationKey{}).(*limiter.Reservation)
	if !ok {
		return &bollard.Error{Op: "httplimit.Settle", Err: errs.Invalidf("the request did not pass a middleware with Options.Reserve")}
	}
	if reservation == nil {
		return nil
	}
	return reservation.Settle(ctx, actualCosts...)
}
