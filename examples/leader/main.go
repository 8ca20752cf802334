// Leader elects one of several replicas to do a periodic task. Start it twice on
// one server, then stop or kill the leader:
//
//	BOLLARD_URL=redis://localhost:6379 go run ./examples/leader
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/lock"
)

func main() {
	url, isSet := os.LookupEnv("BOLLARD_URL")
	if !isSet {
		url = "memory://"
	}
	if err := run(url); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store, err := engine.Open(url)
	if err != nil {
		return err
	}
	defer store.Close()
	elections, err := lock.New(store, "leader", lock.Options{TTL: 5 * time.Second})
	if err != nil {
		return err
	}
	log.Print("standing by")
	runElection(ctx, elections, func(term int64) { log.Printf("leading in term %d", term) })
	return nil
}

// runElection calls task once a second while this replica is the leader, until ctx is canceled.
// term is the lock's fencing token: a task should send it with each write.
func runElection(ctx context.Context, elections *lock.Locker, task func(term int64)) {
	for ctx.Err() == nil {
		err := elections.Do(ctx, "scheduler", func(ctx context.Context, l *lock.Lock) error {
			for ; ctx.Err() == nil; sleepUnlessCanceled(ctx, time.Second) {
				task(l.Fence())
			}
			return nil
		})
		if ctx.Err() == nil { // the lease was lost, or the store is down
			log.Printf("not leading: %v", err)
			sleepUnlessCanceled(ctx, time.Second)
		}
	}
}

func sleepUnlessCanceled(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
