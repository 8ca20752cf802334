// Dashboard serves the web dashboard over a simulated shop, on the memory engine. It needs no
// server. It prints its URL, and stops on an interrupt.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine/memory"
)

func main() {
	port := flag.Int("port", 8080, "the loopback port to listen on")
	flag.Parse()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatalf("%v; choose another with -port", err)
	}
	fmt.Printf("Open http://%s/\nOn the Limits page, look up the key \"acme\" of limiter \"api\".\n", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, listener)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener) error {
	store := memory.New(memory.Options{})
	defer store.Close()

	handler, err := dashboard.New(store, dashboard.Options{
		// The data is simulated. A real service checks the user's session and role here.
		Authorize: func(*http.Request, dashboard.Action, string) bool { return true },
		Limiters:  []string{"api"},
		Lockers:   []string{"accounts"},
	})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	shop, err := startShop(ctx, store)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	err = server.Serve(listener)
	stop()
	if shop.tasks.Wait(); errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
