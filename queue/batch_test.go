package queue_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// newDelayedStore returns a store with enough latency that concurrent calls are batched into one script.
func newDelayedStore(t *testing.T) (*testserver.Server, bollard.Store) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	proxy := testserver.StartProxy(t, server.Addr)
	store := openStore(t, proxy.URL("redis")+"?timeout=20s")
	testutil.Must(testutil.Must(queue.New[string](store, "warm", queue.Options{})).Enqueue(t.Context(), ""))
	proxy.SetLatency(3 * time.Millisecond)
	return server, store
}

func newNumberedValues(prefix string, n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = prefix + strconv.Itoa(i)
	}
	return values
}

func getPayloads(jobs []*textJob) (data []string) {
	for _, job := range jobs {
		data = append(data, job.Data)
	}
	return data
}

func TestEnqueueMany_BatchesMixedCallers(t *testing.T) {
	server, store := newDelayedStore(t)
	const callers, queues = 400, 100
	ctx, expected := t.Context(), map[string][]string{}
	var wg sync.WaitGroup
	for i := range callers {
		// Each caller has its own nonce source, and half of them use the same queue.
		name, values, opts := strconv.Itoa(i%2*i/2%queues), newNumberedValues(fmt.Sprint(i, "."), 1+i%3), []queue.Option(nil)
		switch i % 7 {
		case 0:
			values, opts = values[:1], append(opts, queue.ID(fmt.Sprintf("%08192d", i)))
		case 1:
			clear(values)
		}
		q := testutil.Must(queue.New[string](store, name, queue.Options{}))
		expected[name] = append(expected[name], values...)
		wg.Go(func() {
			if _, err := q.EnqueueMany(ctx, values, opts...); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for name, values := range expected {
		wg.Go(func() {
			jobs, err := testutil.Must(queue.New[string](store, name, queue.Options{})).Claim(ctx, len(values)+1)
			err = errors.Join(err, testserver.CheckQueue(ctx, server.Client, name))
			if actual := slices.Sorted(slices.Values(getPayloads(jobs))); err != nil || !slices.Equal(actual, slices.Sorted(slices.Values(values))) {
				t.Errorf("queue %s gave %q, %v; expected %q", name, actual, err, values)
			}
		})
	}
	wg.Wait()
}

func TestEnqueueMany_ReportsOutcomeOnCancellation(t *testing.T) {
	server, store := newDelayedStore(t)
	q := openQueue(store, queue.Options{})
	values, ids, errs := make([][]string, 120), make([][]string, 120), make([]error, 120)
	var wg sync.WaitGroup
	for i := range values {
		values[i] = newNumberedValues(fmt.Sprint(i, "."), []int{2, 9, 110}[i%3])
		wg.Go(func() {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if i%4 > 0 {
				defer time.AfterFunc(rand.N(30*time.Millisecond), cancel).Stop()
			}
			ids[i], errs[i] = q.EnqueueMany(ctx, values[i])
		})
	}
	wg.Wait()
	stored := getPayloads(testutil.Must(q.List(t.Context(), queue.Ready, queue.ListOptions{Limit: 10_000})).Jobs)
	for i, callerValues := range values {
		actual := slices.DeleteFunc(slices.Clone(stored), func(v string) bool { return !strings.HasPrefix(v, fmt.Sprint(i, ".")) })
		if len(actual) > len(callerValues) || !slices.Equal(actual, callerValues[:len(actual)]) || i%4 == 0 && errs[i] != nil {
			t.Fatalf("caller %d stored %q: %v", i, actual, errs[i])
		}
		batch, partial := errors.AsType[*bollard.BatchError](errs[i])
		for j := range callerValues {
			err := errs[i]
			if partial {
				err = batch.Errs[j]
			}
			if !errors.Is(err, bollard.ErrOutcomeUnknown) && (err == nil) != (j < len(actual)) || j < len(actual) && ids[i][j] == "" {
				t.Fatalf("caller %d stored %d jobs, and received for job %d: %v", i, len(actual), j, err)
			}
		}
	}
	testutil.RequireNoError(t, testserver.CheckQueue(t.Context(), server.Client, "q"))
}
