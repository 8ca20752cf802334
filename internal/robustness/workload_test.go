package robustness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// The checker's time grows steeply with the number of concurrent calls, and a call with an unknown
// outcome is concurrent with all later ones. These limits keep each history short.
const (
	callersPerKey      = 4
	callsPerCaller     = 20
	maxUnknownOutcomes = 3
)

// A workload runs groups of callers on every model. The callers of a group use different clients
// on the same key.
type workload struct {
	t                 *testing.T
	clients           []client
	rng               *rand.Rand // chooses the faults
	hasShortDeadlines bool       // a few calls get a deadline of under 4 ms
	startedAt         time.Time
	groupModels       []int // the index in models of each group

	succeeded     atomic.Int64
	successCounts []atomic.Int64 // indexed by client and then by model
	stopping      atomic.Bool
	callerGroups  sync.WaitGroup

	mu      sync.Mutex // guards records
	records []*record
}

// A record is one key's history, with a client that reads the key's final state.
type record struct {
	history
	name   string
	reader clientFunc
}

// runStats counts the histories and the calls of a run.
type runStats struct{ histories, succeeded, unknownCount, unavailable, illegal int64 }

// startLoad starts scale*weight groups for each model, and at least one.
func startLoad(t *testing.T, clients []client, seed uint64, scale int, hasShortDeadlines bool) *workload {
	l := &workload{
		t: t, clients: clients, rng: rand.New(rand.NewPCG(seed, 0)), hasShortDeadlines: hasShortDeadlines, startedAt: time.Now(),
		successCounts: make([]atomic.Int64, len(clients)*len(models)),
	}
	for _, c := range clients { // an engine sizes its batches from an idle round trip
		waitUntilRecovered(t, "the server answers", func() bool { return c.Ping(t.Context()) == nil })
	}
	for modelIndex, s := range models {
		l.groupModels = append(l.groupModels, slices.Repeat([]int{modelIndex}, max(scale*s.weight, 1))...)
	}
	for groupIndex, modelIndex := range l.groupModels {
		l.callerGroups.Go(func() {
			rng := rand.New(rand.NewPCG(seed, uint64(groupIndex)+1))
			for n := 0; !l.stopping.Load(); n++ {
				l.runGroupOnKey(modelIndex, fmt.Sprintf("%d-%d-%d", seed, groupIndex, n), rng)
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

func (l *workload) stop() {
	l.stopping.Store(true)
	l.callerGroups.Wait()
}

// runGroupOnKey creates key, and records the calls that one group makes on it.
func (l *workload) runGroupOnKey(modelIndex int, key string, rng *rand.Rand) {
	firstClient := rng.IntN(len(l.clients))
	newClientFunc, err := models[modelIndex].newKey(context.Background(), l.clients[firstClient].Store, key)
	if err != nil {
		l.handleError(err)
		return
	}
	r := &record{name: models[modelIndex].name + " " + key, reader: newClientFunc(l.clients[firstClient].Store)}
	r.events = make([]event, 0, callersPerKey*callsPerCaller+1)
	var callers sync.WaitGroup
	for callerIndex := range callersPerKey {
		clientIndex, rng := (firstClient+callerIndex)%len(l.clients), rand.New(rand.NewPCG(rng.Uint64(), 0))
		callers.Go(func() {
			makeCall := newClientFunc(l.clients[clientIndex].Store)
			for i := 0; i < callsPerCaller && !l.stopping.Load(); i++ {
				e := l.call(makeCall, rng, int64(1+callerIndex*callsPerCaller+i))
				if e.client = l.clients[clientIndex].name; e.err == nil {
					l.succeeded.Add(1)
					l.successCounts[clientIndex*len(models)+modelIndex].Add(1)
				} else {
					l.handleError(e.err)
				}
				if r.addEvent(e) >= maxUnknownOutcomes {
					return
				}
			}
		})
	}
	callers.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, r)
}

func (l *workload) call(makeCall clientFunc, rng *rand.Rand, callID int64) event {
	ctx := context.Background()
	if l.hasShortDeadlines && pickOperation(rng, 20*len(l.groupModels)) == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(rng.Int64N(int64(4*time.Millisecond))))
		defer cancel()
	}
	start := time.Since(l.startedAt)
	e := makeCall(ctx, rng, callID)
	e.start, e.end = start, time.Since(l.startedAt)
	return e
}

func (l *workload) handleError(err error) {
	if !isOutageError(err) {
		l.t.Errorf("unexpected error that is not an outage: %v", err)
		l.stopping.Store(true)
	}
	time.Sleep(10*time.Millisecond + time.Duration(len(l.groupModels))*100*time.Microsecond) // backs off, so that an outage does not fill the history
}

// waitForProgress waits until n more calls have succeeded, including one by every client on every
// model. It fails the test on a timeout.
func (l *workload) waitForProgress(n int64) {
	l.t.Helper()
	target, before := l.succeeded.Load()+n, make([]int64, len(l.successCounts))
	for i := range before {
		before[i] = l.successCounts[i].Load()
	}
	for i := range before {
		waitUntilRecovered(l.t, l.clients[i/len(models)].name+" serves the "+models[i%len(models)].name, func() bool {
			return l.successCounts[i].Load() > before[i] && l.succeeded.Load() >= target || l.stopping.Load()
		})
	}
}

// verify stops the workload, reads every key, and checks every history.
func (l *workload) verify() (sum runStats) {
	l.t.Helper()
	l.stop()
	var next atomic.Int64
	var readers sync.WaitGroup
	for range 64 {
		readers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(l.records)); i = next.Add(1) - 1 {
				l.readFinalState(l.records[i])
			}
		})
	}
	readers.Wait()
	for _, r := range l.records {
		if result := r.check(); result != porcupine.Ok {
			if sum.illegal++; sum.illegal <= 2 {
				l.t.Errorf("the history of %s is %s:\n%s", r.name, result, &r.history)
			}
		}
		sum.histories++
		for i := range r.events {
			e := &r.events[i]
			sum.succeeded += boolToInt(e.err == nil)
			sum.unknownCount += boolToInt(e.isOutcomeUnknown())
			sum.unavailable += boolToInt(e.err != nil && !e.isOutcomeUnknown())
		}
	}
	l.t.Logf("%+v", sum)
	return sum
}

func (l *workload) readFinalState(r *record) {
	for deadline := time.Now().Add(time.Minute); ; {
		e := l.call(r.reader, nil, 0)
		if e.err == nil {
			r.addEvent(e)
			return
		}
		if l.handleError(e.err); !isOutageError(e.err) || time.Now().After(deadline) {
			l.t.Errorf("reading %s at the end: %v", r.name, e.err)
			return
		}
	}
}

// getFirstError returns the first recorded error, or nil.
func (l *workload) getFirstError() error {
	for _, r := range l.records {
		for _, e := range r.events {
			if e.err != nil {
				return fmt.Errorf("%s: %w", e.client, e.err)
			}
		}
	}
	return nil
}
