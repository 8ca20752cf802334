package main

import (
	"errors"
	"net/http"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

// shop is one replica.
type shop struct {
	backend   backend
	handler   http.Handler
	telemetry []*otel.Telemetry

	logins   *limiter.Limiter
	sessions *session.Manager[cart]
	products *cache.Cache[product]
	carts    *lock.Locker
	numbers  *counter.Sequence
	views    *counter.Counter
	receipts *queue.Queue[order]
	reports  *queue.Queue[struct{}]
}

// cart is a session's data.
type cart struct {
	Products []string `json:"products"`
	// Placing is an order whose receipt may not have been enqueued yet.
	Placing *order `json:"placing,omitempty"`
}

type order struct {
	Number int64  `json:"number"`
	User   string `json:"user"`
	Cents  int64  `json:"cents"`
}

// newShop does no I/O. It wraps the engine twice: browsing fails open while the store is down, and
// routes that need a session fail closed.
func newShop(engine bollard.Store, b backend) (*shop, error) {
	s := &shop{backend: b}
	failOpenStore, _, err := s.wrapInPolicies(engine, otel.Options{Name: "lenient"}, policy.Config{
		DenyCache: &policy.DenyCache{}, Breaker: &policy.Breaker{}, Timeout: 250 * time.Millisecond, Fallback: policy.FailOpen(),
	})
	if err != nil {
		return nil, err
	}
	failClosedStore, telemetry, err := s.wrapInPolicies(engine, otel.Options{Name: "strict", Queues: []string{"receipts", "reports"}}, policy.Config{
		Retry: &policy.Retry{}, Breaker: &policy.Breaker{},
	})
	if err != nil {
		return nil, err
	}

	var errs [9]error
	var requests *limiter.Limiter
	requests, errs[0] = limiter.New(failOpenStore, "requests", limiter.TokenBucket{Capacity: 100, Refill: 20, Per: time.Second})
	s.products, errs[1] = cache.New[product](failOpenStore, "products", cache.Options{TTL: time.Minute})
	s.views, errs[2] = counter.New(failOpenStore, "views", counter.Options{})
	s.logins, errs[3] = limiter.New(failClosedStore, "logins", limiter.SlidingWindow{Limit: 5, Window: 15 * time.Minute})
	s.sessions, errs[4] = session.New[cart](failClosedStore, "shoppers", session.Options{IdleTimeout: 30 * time.Minute})
	s.carts, errs[5] = lock.New(failClosedStore, "carts", lock.Options{})
	s.numbers, errs[6] = counter.NewSequence(failClosedStore, "numbers")
	s.receipts, errs[7] = queue.New[order](failClosedStore, "receipts", telemetry.Queue(queue.Options{MaxAttempts: 10}))
	s.reports, errs[8] = queue.New[struct{}](failClosedStore, "reports", telemetry.Queue(queue.Options{}))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	limit, err := httplimit.Middleware(requests, httplimit.Options{})
	if err != nil {
		return nil, err
	}
	s.handler = limit(http.NewCrossOriginProtection().Handler(s.newRouter()))
	return s, nil
}

// wrapInPolicies applies policies that report to OpenTelemetry's global providers.
func (s *shop) wrapInPolicies(engine bollard.Store, o otel.Options, c policy.Config) (bollard.Store, *otel.Telemetry, error) {
	telemetry, err := otel.New(engine, o)
	if err != nil {
		return nil, nil, err
	}
	s.telemetry, c.Observer = append(s.telemetry, telemetry), telemetry.Observer()
	store, err := policy.Wrap(engine, c)
	return store, telemetry, err
}

// close leaves the engine open.
func (s *shop) close() {
	for _, t := range s.telemetry {
		_ = t.Close() // the process is exiting
	}
}
