package httplimit

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/limiter"
)

// The names are in canonical form, so that they can index a Header.
const (
	headerLimit     = "X-Ratelimit-Limit"
	headerRemaining = "X-Ratelimit-Remaining"
	headerReset     = "X-Ratelimit-Reset"
)

// isUncounted reports a decision of policy.FailOpen or FailClosed, which counted nothing.
// After any call that was counted, ResetAfter is positive.
func isUncounted(r limiter.Result) bool { return r.Degraded && r.ResetAfter == 0 }

// StatusClientClosedRequest is the Status of a request whose context was canceled, usually because
// its client disconnected. The number is the one that nginx logs.
const StatusClientClosedRequest = 499

func getStatusCode(ctx context.Context, r limiter.Result, err error) int {
	switch {
	case err == nil && r.Allowed:
		return http.StatusOK
	case err == nil && !isUncounted(r):
		return http.StatusTooManyRequests
	case errors.Is(err, errTooCostly):
		return http.StatusBadRequest
	case errors.Is(err, bollard.ErrInvalid):
		return http.StatusInternalServerError
	case errors.Is(ctx.Err(), context.Canceled):
		return StatusClientClosedRequest
	case errors.Is(err, context.DeadlineExceeded) && (ctx.Err() != nil || errors.Is(err, bollard.ErrShed)):
		return http.StatusRequestTimeout
	default:
		return http.StatusServiceUnavailable
	}
}

// setHeaders sets Retry-After from d, and the X-RateLimit-* headers from r.
func setHeaders(h http.Header, d *Decision, r limiter.Result) {
	if d.Status == http.StatusTooManyRequests || d.Status == http.StatusServiceUnavailable {
		h.Set("Retry-After", formatSeconds(max(d.Result.RetryAfter, time.Second)))
	}
	if d.Err != nil || isUncounted(d.Result) || r.Allowed && hasLowerRemaining(h, r.Remaining) {
		return
	}
	values := []string{strconv.FormatInt(r.Limit, 10), strconv.FormatInt(r.Remaining, 10), formatSeconds(r.ResetAfter)}
	h[headerLimit], h[headerRemaining], h[headerReset] = values[0:1:1], values[1:2:2], values[2:3:3]
}

// hasLowerRemaining reports whether an outer middleware has reported less than remaining.
func hasLowerRemaining(h http.Header, remaining int64) bool {
	values := h[headerRemaining]
	if len(values) == 0 {
		return false
	}
	reported, err := strconv.ParseInt(values[0], 10, 64)
	return err == nil && reported < remaining
}

// formatSeconds rounds up, so that a client which waits that long is not early.
func formatSeconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

func writeRejection(w http.ResponseWriter, _ *http.Request, d Decision) {
	http.Error(w, http.StatusText(d.Status), d.Status)
}
