package queue

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/bollard-go/bollard/internal/notify"
)

// leaseTracker is the set of a worker's attempts whose results the store does not have yet.
type leaseTracker struct {
	mu       sync.Mutex // guards the fields below
	attempts map[*attempt]struct{}
	emptied  chan struct{} // set by waitUntilEmpty
}

func (t *leaseTracker) add(a *attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.attempts == nil {
		t.attempts = map[*attempt]struct{}{}
	}
	t.attempts[a] = struct{}{}
}

func (t *leaseTracker) remove(attempts ...*attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, a := range attempts {
		delete(t.attempts, a)
	}
	if len(t.attempts) == 0 {
		notify.Signal(t.emptied)
	}
}

func (t *leaseTracker) listAttempts() []*attempt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.attempts))
}

// waitUntilEmpty waits until no attempt remains or ctx is done, and returns how many remain.
func (t *leaseTracker) waitUntilEmpty(ctx context.Context) int {
	emptied := make(chan struct{}, 1)
	t.mu.Lock()
	t.emptied = emptied
	t.mu.Unlock()
	t.remove() // signals if the set is already empty
	select {
	case <-emptied:
	case <-ctx.Done():
	}
	return len(t.listAttempts())
}
