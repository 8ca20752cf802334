// Format1client is the old replica of the rolling-deploy tests, which build it against the last
// commit that knew only format 1. It must use no newer API.
//
// Its argument is a store URL. It reads one request per line, "OPERATION NAME KEY VALUE" with "-"
// for an unused field, and prints one line: the result, or "error: " and the error's class.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

// The options below equal those of newFeatures in the tests.
const century = 36525 * 24 * time.Hour

var allRules = []limiter.Rule{
	limiter.FixedWindow{Limit: 10, Window: century}, limiter.IndividualFixedWindow{Limit: 10, Window: century},
	limiter.SlidingWindow{Limit: 10, Window: century}, limiter.SlidingCounter{Limit: 10, Window: century},
	limiter.TokenBucket{Capacity: 10, Refill: 1, Per: century},
}

var errorClasses = map[string]error{
	"ErrCorrupt": bollard.ErrCorrupt, "ErrNotFound": bollard.ErrNotFound, "ErrConflict": bollard.ErrConflict, "ErrLocked": lock.ErrLocked,
}

func main() {
	store := requireValue(engine.Open(os.Args[1]))
	defer store.Close()
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var operation, name, key, value string
		requireValue(fmt.Sscan(input.Text(), &operation, &name, &key, &value))
		fmt.Println(formatReply(runOperation(context.Background(), store, operation, name, key, value)))
	}
}

// requireValue stands in for testutil.Must, which the old commit lacks.
func requireValue[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func formatReply(result any, err error) string {
	if err == nil {
		return fmt.Sprint(result)
	}
	for class, target := range errorClasses {
		if errors.Is(err, target) {
			return "error: " + class
		}
	}
	return fmt.Sprintf("error: %q", err)
}

func runOperation(ctx context.Context, store bollard.Store, operation, name, key, value string) (any, error) {
	limits := requireValue(limiter.New(store, name, allRules...))
	locker := requireValue(lock.New(store, name, lock.Options{TTL: century}))
	counters := requireValue(counter.New(store, name, counter.Options{}))
	entries := requireValue(cache.New[string](store, name, cache.Options{TTL: century}))
	sessions := requireValue(session.New[string](store, name, session.Options{IdleTimeout: century}))
	jobs := requireValue(queue.New[string](store, name, queue.Options{Lease: century}))
	switch operation {
	case "limiter.Allow":
		result, err := limits.Allow(ctx, key)
		return fmt.Sprint(result.Allowed, result.Remaining), err
	case "lock.TryAcquire":
		held, err := locker.TryAcquire(ctx, key)
		if err != nil {
			return nil, err
		}
		return held.Token(), nil
	case "lock.Acquire": // CheckIn exceeds the tests' timeout, so the waiter depends on a notification.
		held, err := requireValue(lock.New(store, name, lock.Options{TTL: century, CheckIn: time.Hour})).Acquire(ctx, key)
		if err != nil {
			return nil, err
		}
		return held.Token(), nil
	case "lock.Release":
		held, err := locker.Resume(ctx, key, value)
		if err != nil {
			return nil, err
		}
		return held.Fence(), held.Release(ctx)
	case "counter.Add":
		return counters.Add(ctx, key, requireValue(strconv.ParseInt(value, 10, 64)))
	case "counter.GetAndReset":
		return counters.GetAndReset(ctx, key)
	case "sequence.Next":
		return requireValue(counter.NewSequence(store, name)).Next(ctx, key)
	case "cache.Set":
		return "ok", entries.Set(ctx, key, value, cache.Tags("tag"))
	case "cache.Get":
		entry, _, err := entries.Get(ctx, key)
		return entry, err
	case "cache.Invalidate":
		return "ok", entries.Invalidate(ctx, key)
	case "session.Create":
		return sessions.Create(ctx, key, value)
	case "session.Get":
		current, err := sessions.Get(ctx, key)
		return current.Data, err
	case "session.Update":
		return "ok", sessions.Update(ctx, key, func(data *string) error { *data += value; return nil })
	case "session.RevokeAll":
		return "ok", sessions.RevokeAll(ctx, key)
	case "queue.Enqueue":
		return jobs.Enqueue(ctx, value, queue.ID(key))
	case "queue.EnqueueMany": // key is a prefix for the payloads, and value is their count.
		payloads := make([]string, requireValue(strconv.Atoi(value)))
		for i := range payloads {
			payloads[i] = key + strconv.Itoa(i)
		}
		ids, err := jobs.EnqueueMany(ctx, payloads)
		return len(ids), err
	case "queue.Complete": // claims and completes up to value jobs, and returns their payloads.
		claimed, err := jobs.Claim(ctx, requireValue(strconv.Atoi(value)))
		var payloads []string
		for _, job := range claimed {
			payloads, err = append(payloads, job.Data), errors.Join(err, job.Complete(ctx))
		}
		return payloads, err
	case "queue.Stats":
		return jobs.Stats(ctx)
	case "queue.Clear":
		return "ok", jobs.Clear(ctx)
	}
	return nil, fmt.Errorf("unknown operation %q", operation)
}
