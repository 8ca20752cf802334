package otel

import (
	"context"
	"slices"
	"sync"
	"time"

	global "go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/queue"
)

// depths is the queues whose jobs are counted.
type depths []*queue.Queue[[]byte]

// depthTimeout keeps an unresponsive server from consuming the timeout of a whole collection.
const depthTimeout = time.Second

func newDepths(engine bollard.Store, names []string) (depths, error) {
	var queues depths
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		q, err := queue.New[[]byte](engine, name, queue.Options{})
		if err != nil {
			return nil, err
		}
		queues = append(queues, q)
	}
	return queues, nil
}

// collectDepths omits a queue that it cannot read, because zero would mean an empty queue.
func (t *Telemetry) collectDepths(ctx context.Context, o metric.Observer) {
	ctx, cancel := context.WithTimeout(ctx, depthTimeout)
	defer cancel()
	results := make([]bollard.Outcome[queue.Stats], len(t.depths))
	var wg sync.WaitGroup
	for i, q := range t.depths {
		wg.Go(func() { results[i].Value, results[i].Err = q.Stats(ctx) })
	}
	wg.Wait()
	for i, r := range results {
		if r.Err != nil {
			global.Handle(r.Err)
			continue
		}
		s, name := r.Value, newUTF8Attribute(nameKey, t.depths[i].Name())
		for state, n := range map[queue.State]int64{
			queue.Ready: s.Ready, queue.Delayed: s.Delayed, queue.Running: s.Running, queue.Completed: s.Completed, queue.Dead: s.Dead,
			queue.Blocked: s.Blocked,
		} {
			o.ObserveInt64(t.queueJobs, n, metric.WithAttributes(t.store, name, stateKey.String(state.String())))
		}
		var paused int64
		if s.Paused {
			paused = 1
		}
		o.ObserveInt64(t.queuePaused, paused, metric.WithAttributes(t.store, name))
	}
}
