// Metering serves a streaming endpoint that limits requests per minute and tokens per calendar
// month. The token count is known only when the stream ends, so each request reserves an estimate
// and settles the actual count.
//
//	go run ./examples/metering
//	curl -i -H 'X-Account: acme' 'localhost:8080/stream?tokens=4000'
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
)

const (
	monthlyTokenQuota = 10_000
	estimatedTokens   = 500
	maxStreamTokens   = 8000
)

func main() {
	store, err := engine.Open(cmp.Or(os.Getenv("BOLLARD_URL"), "memory://"))
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(store)
	if err != nil {
		log.Fatal(err)
	}
	server := &http.Server{Addr: "localhost:8080", Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	log.Print("listening on ", server.Addr)
	log.Fatal(server.ListenAndServe())
}

func newHandler(store bollard.Store) (http.Handler, error) {
	requests, err := limiter.New(store, "requests", limiter.SlidingCounter{Limit: 60, Window: time.Minute})
	if err != nil {
		return nil, err
	}
	tokens, err := limiter.New(store, "tokens", limiter.CalendarWindow{Limit: monthlyTokenQuota, Unit: limiter.Month})
	if err != nil {
		return nil, err
	}
	meter, err := httplimit.Middleware(requests, httplimit.Options{
		// A real service uses the account that it has authenticated.
		Key: func(r *http.Request) string { return r.Header.Get("X-Account") },
		Checks: func(*http.Request, string) []limiter.Check {
			return []limiter.Check{{Limiter: requests}, {Limiter: tokens, Cost: estimatedTokens}}
		},
		Reserve:       true,
		HeaderLimiter: tokens,
	})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /stream", meter(http.HandlerFunc(streamTokens)))
	return mux, nil
}

// streamTokens writes tokens until it has sent the requested number or the client disconnects.
func streamTokens(w http.ResponseWriter, r *http.Request) {
	var sentCount int64
	defer func() {
		if err := httplimit.Settle(r.Context(), 1, sentCount); err != nil {
			log.Print("the estimate stays charged: ", err)
		}
	}()
	requestedCount, err := strconv.ParseInt(r.FormValue("tokens"), 10, 64)
	if err != nil || requestedCount < 1 || requestedCount > maxStreamTokens {
		http.Error(w, fmt.Sprintf("tokens must be from 1 to %d", maxStreamTokens), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for ; sentCount < requestedCount && r.Context().Err() == nil; sentCount++ {
		fmt.Fprintf(w, "data: token %d\n\n", sentCount)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
	}
}
