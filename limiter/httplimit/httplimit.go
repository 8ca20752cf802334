// Package httplimit puts a rate limiter in front of an HTTP handler.
//
// A request over its limit gets 429 with Retry-After. One that could not be
// counted, because the store failed, gets 503: package policy can fail open instead.
package httplimit

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/limiter"
)

// Options configures [Middleware]. The zero value counts each request as 1 against
// the address of its peer. The functions must be safe for concurrent use.
type Options struct {
	// Key returns the key that a request counts against. If it is nil or returns "", that is
	// the client's address. A key that is too long for a limiter is hashed.
	Key func(*http.Request) string
	// TrustedProxies and ProxyHeader find the client's address as
	// [ClientAddrBehind] does. Without TrustedProxies no header is trusted.
	TrustedProxies []string
	ProxyHeader    string
	// Cost is what a request consumes. Less than 1 counts as 1: Skip makes one free.
	Cost func(*http.Request) int64
	// Checks chooses the limits of a request, which pass or fail together as in
	// [limiter.AllowAll]. It is given the request's key. A zero field of a check
	// means the middleware's limiter, that key, or the request's cost, and so does
	// an empty list.
	Checks func(r *http.Request, key string) []limiter.Check
	// Reserve treats the costs as estimates, which the handler corrects with [Settle].
	Reserve bool
	// HeaderLimiter pins the X-RateLimit-* headers to the first check whose limiter has the
	// same name. By default, and if there is no such check, they describe the binding check.
	HeaderLimiter *limiter.Limiter
	// Skip lets a request through uncounted.
	Skip func(*http.Request) bool
	// Shadow counts requests and calls Observe, but rejects none and sends no headers.
	Shadow bool
	// Refuse writes the response to a request that may not pass, whatever its
	// Status. The headers are already set. The default is the status and its text.
	Refuse func(http.ResponseWriter, *http.Request, Decision)
	// Observe is called with every decision, before it is applied.
	Observe func(*http.Request, Decision)
}

// Decision is the middleware's decision on a request.
type Decision struct {
	// Status is one of:
	//   - 200: the request may pass
	//   - 429: it is over a limit
	//   - 503: the store failed, or a fail-closed policy answered
	//   - 400: it costs more than a limit could ever allow
	//   - 499 or 408: its own context was canceled, or reached its deadline
	//   - 500: its checks, or the store's settings, are invalid
	Status int
	Key    string // the request's key, which may be as secret as what Key made it from
	Result limiter.Result
	Err    error // why there is no Result
}

type middleware struct {
	Options
	limiter    *limiter.Limiter
	clientAddr func(*http.Request) string
	logOnce    sync.Once
}

// Middleware returns a middleware that limits requests with l.
func Middleware(l *limiter.Limiter, o Options) (func(http.Handler) http.Handler, error) {
	m := &middleware{Options: o, limiter: l, clientAddr: ClientAddr}
	var err error
	if len(o.TrustedProxies) > 0 || o.ProxyHeader != "" {
		m.clientAddr, err = newProxyAddrFunc(o.ProxyHeader, o.TrustedProxies)
	}
	if l == nil {
		err = errs.Invalidf("the limiter is nil")
	}
	if err != nil {
		return nil, &bollard.Error{Op: "httplimit.Middleware", Err: err}
	}
	if m.Refuse == nil {
		m.Refuse = writeRejection
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if reservation, isAdmitted := m.admitRequest(w, r); isAdmitted {
				if m.Reserve {
					r = r.WithContext(context.WithValue(r.Context(), reservationKey{}, reservation))
				}
				next.ServeHTTP(w, r)
			}
		})
	}, nil
}

// admitRequest reports whether r may pass. If not, it has written the response.
func (m *middleware) admitRequest(w http.ResponseWriter, r *http.Request) (_ *limiter.Reservation, isAdmitted bool) {
	if m.Skip != nil && m.Skip(r) {
		return nil, true
	}
	d := Decision{Key: m.getKey(r)}
	checks, err := m.buildChecks(r, d.Key, make([]limiter.Check, 0, 4))
	var reservation *limiter.Reservation
	var pinned *limiter.Result
	if d.Err = err; err == nil {
		pinned = m.pinHeaders(checks)
		reservation, d.Result, d.Err = m.runChecks(r.Context(), checks)
	}
	d.Status = getStatusCode(r.Context(), d.Result, d.Err)
	if m.Observe != nil {
		m.Observe(r, d)
	} else if d.Status == http.StatusInternalServerError {
		m.logInvalid(d.Err)
	}
	if m.Shadow {
		return reservation, true
	}
	if pinned != nil {
		setHeaders(w.Header(), &d, *pinned)
	} else {
		setHeaders(w.Header(), &d, d.Result)
	}
	if d.Status != http.StatusOK {
		m.Refuse(w, r, d)
	}
	return reservation, d.Status == http.StatusOK
}

// logInvalid logs only once, since a client may be able to cause the error at will.
func (m *middleware) logInvalid(err error) {
	m.logOnce.Do(func() {
		slog.Error("bollard: httplimit cannot check a request; Options.Observe sees every such case", "error", err)
	})
}
