// Webhooks delivers events over HTTP: in order for each endpoint, and fairly between tenants. One
// tenant has a backlog, and its endpoint throttles a delivery; the other tenant is not held up. It
// starts its own receiver, and runs on the memory engine or on the server in BOLLARD_URL.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/queue"
)

type webhook struct {
	URL   string `json:"url"`
	Event string `json:"event"`
}

func main() {
	log.SetFlags(0)
	storeURL, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		storeURL = "memory://"
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, storeURL, os.Stdout)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, storeURL string, out io.Writer) error {
	store, err := engine.Open(storeURL)
	if err != nil {
		return err
	}
	defer store.Close()
	receiver := startReceiver(log.New(out, "", 0))
	defer receiver.Close()

	webhooks, err := queue.New[webhook](store, "example-webhooks", queue.Options{
		GroupMaxRunning: 5,
		GroupRate:       queue.Rate{Limit: 100, Per: time.Second},
	})
	if err != nil {
		return err
	}
	var ids []string
	for _, endpoint := range []struct{ tenant, path string }{
		{"acme", "/acme/orders"}, {"acme", "/acme/invoices"}, {"acme", "/acme/users"}, {"globex", "/globex/orders"},
	} {
		url := receiver.URL + endpoint.path
		for _, event := range []string{"created", "updated", "deleted"} {
			id, err := webhooks.Enqueue(ctx, webhook{url, event}, queue.OrderKey(url), queue.Group(endpoint.tenant))
			if err != nil {
				return err
			}
			ids = append(ids, id)
		}
	}

	workCtx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { // a service would keep working until a signal
		defer stop()
		for _, id := range ids {
			if _, err := webhooks.WaitForJob(workCtx, id); err != nil {
				log.Print(err)
				return
			}
		}
	}()
	return webhooks.Work(workCtx, deliverWebhook, queue.WorkOptions{Concurrency: 1, Timeout: 10 * time.Second})
}

func deliverWebhook(ctx context.Context, job *queue.Job[webhook]) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, job.Data.URL, strings.NewReader(job.Data.Event))
	if err != nil {
		return queue.Permanent(err)
	}
	request.Header.Set("Idempotency-Key", job.ID) // delivery is at least once
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	err = fmt.Errorf("the endpoint responded with %s", response.Status)
	if seconds, parseErr := strconv.Atoi(response.Header.Get("Retry-After")); parseErr == nil {
		return queue.RetryAfter(time.Duration(min(seconds, 3600))*time.Second, err)
	}
	return err
}

// startReceiver starts the tenants' endpoints, which log each event and throttle one.
func startReceiver(eventLog *log.Logger) *httptest.Server {
	var hasThrottled atomic.Bool
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/acme/orders" && string(event) == "updated" && !hasThrottled.Swap(true) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			eventLog.Printf("%s %s: throttled", r.URL.Path, event)
			return
		}
		eventLog.Printf("%s %s", r.URL.Path, event)
	}))
}
