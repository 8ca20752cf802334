package dashboard

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/queue"
)

// readyAgeThreshold is the age of the oldest ready job from which a queue needs attention.
const readyAgeThreshold = 5 * time.Minute

// queueSummary is what both the overview and a queue's page show about a queue.
type queueSummary struct {
	Name           string
	Stats          queue.Stats
	OldestReadyAge time.Duration
	Workers        []queue.Worker
	// Err is set if the queue could not be read.
	Err   error
	queue *bulk.Queue
}

func openQueue(s bollard.Store, name string) (*bulk.Queue, error) {
	return queue.New[string](s, name, queue.Options{})
}

func newQueueQuery(name string) url.Values { return url.Values{"view": {"queue"}, "name": {name}} }

func loadQueueSummary(ctx context.Context, store bollard.Store, name string) queueSummary {
	s := queueSummary{Name: name}
	if s.queue, s.Err = openQueue(store, name); s.Err != nil {
		return s
	}
	if s.Stats, s.Err = s.queue.Stats(ctx); s.Err != nil {
		return s
	}
	var ageErr, workersErr error
	if s.Stats.Ready > 0 {
		s.OldestReadyAge, ageErr = s.queue.GetOldestReadyAge(ctx)
	}
	s.Workers, workersErr = s.queue.Workers(ctx)
	s.Err = cmp.Or(ageErr, workersErr)
	return s
}

// mapConcurrently calls convert for all items at once, so that the engine batches the round trips.
// Callers pass at most one page.
func mapConcurrently[In, Out any](items []In, convert func(In) Out) []Out {
	results := make([]Out, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { results[i] = convert(item) })
	}
	wg.Wait()
	return results
}

type stateCount struct {
	State queue.State
	Count int64
}

// ListCounts returns the number of jobs in each state.
func (s queueSummary) ListCounts() (counts []stateCount) {
	for _, state := range bulk.States {
		counts = append(counts, stateCount{state, bulk.CountJobs(s.Stats, state)})
	}
	return counts
}

// CountWorkers returns the number of workers with the given health.
func (s queueSummary) CountWorkers(health queue.Health) (count int) {
	for _, w := range s.Workers {
		if w.Health == health {
			count++
		}
	}
	return count
}

// alert is a reason why a queue needs attention. Level is a CSS class.
type alert struct{ Level, Text string }

// ListAlerts returns the reasons why the queue needs attention.
func (s queueSummary) ListAlerts() (alerts []alert) {
	if s.Err != nil {
		return []alert{{"problem", "cannot be read"}}
	}
	addAlertIf := func(condition bool, level, text string) {
		if condition {
			alerts = append(alerts, alert{level, text})
		}
	}
	unhealthyCount, degradedCount := s.CountWorkers(queue.Unhealthy), s.CountWorkers(queue.Degraded)
	addAlertIf(s.Stats.Ready > 0 && len(s.Workers) == 0, "problem", "no workers")
	addAlertIf(unhealthyCount > 0, "problem", formatQuantity(unhealthyCount, "unhealthy worker"))
	addAlertIf(s.Stats.Dead > 0, "problem", formatQuantity(s.Stats.Dead, "dead job"))
	addAlertIf(s.Stats.Paused, "warning", "paused")
	addAlertIf(s.OldestReadyAge >= readyAgeThreshold, "warning", "backlog")
	addAlertIf(degradedCount > 0, "warning", formatQuantity(degradedCount, "degraded worker"))
	return alerts
}
