// Httpservice is an HTTP service that stays available while its Redis server is down. During the
// outage, /api limits each client with a per-replica memory store, and /login fails closed.
//
//	BOLLARD_URL=redis://localhost:6379 go run ./examples/httpservice
//	curl -i localhost:8080/api
//	curl -i -X POST localhost:8080/login
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/policy"
)

func main() {
	url, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		url = "memory://"
	}
	addr := flag.String("listen", "localhost:8080", "the address to serve on")
	flag.Parse()
	log.Fatal(serve(url, *addr))
}

func serve(url, addr string) error {
	store, err := engine.Open(url) // the server need not be up yet
	if err != nil {
		return err
	}
	defer store.Close()
	local := memory.New(memory.Options{MaxBytes: 64 << 20})
	defer local.Close()
	handler, err := newRouter(store, local)
	if err != nil {
		return err
	}
	return (&http.Server{Addr: addr, Handler: handler, ReadHeaderTimeout: 5 * time.Second}).ListenAndServe()
}

func newRouter(store, local bollard.Store) (http.Handler, error) {
	api, err := newLimitMiddleware(store, "api", limiter.TokenBucket{Capacity: 100, Refill: 50, Per: time.Second}, policy.FailTo(local))
	if err != nil {
		return nil, err
	}
	login, err := newLimitMiddleware(store, "login", limiter.SlidingWindow{Limit: 5, Window: 15 * time.Minute}, policy.FailClosed())
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /api", api(newTextHandler("hello")))
	mux.Handle("POST /login", login(newTextHandler("welcome")))
	return mux, nil
}

// newLimitMiddleware returns a middleware that applies rule to each client, with its own policies
// and circuit breaker.
func newLimitMiddleware(store bollard.Store, name string, rule limiter.Rule, fallback policy.Fallback) (func(http.Handler) http.Handler, error) {
	guarded, err := policy.Wrap(store, policy.Config{
		DenyCache: &policy.DenyCache{},
		Retry:     &policy.Retry{MaxAttempts: 2},
		Breaker:   &policy.Breaker{RecoveryTimeout: time.Second},
		Timeout:   250 * time.Millisecond,
		Fallback:  fallback,
		Observer: policy.Observer{
			Done: func(ctx context.Context, e policy.Event) {
				if e.Fallback && e.Attempts > 0 { // an open breaker was logged when it opened
					slog.WarnContext(ctx, "the fallback handled a call", "limiter", name, "error", e.Err)
				}
			},
			BreakerChanged: func(c policy.BreakerChange) {
				slog.Warn("the circuit breaker changed state", "limiter", name, "to", c.To)
			},
		},
	})
	if err != nil {
		return nil, err
	}
	l, err := limiter.New(guarded, name, rule)
	if err != nil {
		return nil, err
	}
	return httplimit.Middleware(l, httplimit.Options{})
}

func newTextHandler(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) })
}
