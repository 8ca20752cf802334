// Shop is a small service that uses every part of Bollard. Any number of its
// replicas can share the store in BOLLARD_URL. Without one, it runs alone on the
// memory engine.
//
//	go run ./examples/shop
//	curl -c jar -d user=ann -d password=demo localhost:8080/login
//	curl localhost:8080/products/rope
//	curl -b jar -X POST localhost:8080/cart/rope
//	curl -b jar -X POST localhost:8080/checkout
//	curl -b jar -X POST localhost:8080/logout
//
// SHOP_ADDR is where it listens. On SIGINT or SIGTERM it finishes its requests and
// its jobs, and then exits.
package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/bollard-go/bollard/engine"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal terminates the process immediately

	// Open rejects a variable that is set but empty.
	url, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		url = "memory://"
		slog.Info("BOLLARD_URL is not set, so the state is in this process alone")
	}
	store, err := engine.Open(url) // the server need not be up yet
	if err != nil {
		return err
	}
	defer store.Close()
	s, err := newShop(store, demoBackend{})
	if err != nil {
		return err
	}
	defer s.close()

	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("SHOP_ADDR"), "localhost:8080"))
	if err != nil {
		return err
	}
	slog.Info("listening", "addr", listener.Addr())
	return s.serve(ctx, listener)
}

// shutdownTimeout is how long requests and jobs may continue after the signal.
const shutdownTimeout = 10 * time.Second

// serve runs the server, the worker and the schedule until ctx is canceled or one of
// them fails. It returns when all have stopped, so that the store can then be closed.
func (s *shop) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: s.handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 10 * time.Second}
	return runConcurrently(ctx, s.runWorker, s.runSchedule,
		func(context.Context) error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
		func(ctx context.Context) error {
			<-ctx.Done()
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
			defer cancel()
			return server.Shutdown(ctx)
		})
}

// runConcurrently runs tasks in goroutines, and cancels them all when the first returns.
func runConcurrently(ctx context.Context, tasks ...func(context.Context) error) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	results := make(chan error)
	for _, task := range tasks {
		go func() { results <- task(ctx) }()
	}
	for range tasks {
		err = errors.Join(err, <-results)
		stop()
	}
	return err
}
