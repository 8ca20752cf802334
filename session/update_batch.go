package session

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// updateQueues tracks the tokens whose writes have conflicted, for as long as more writes arrive.
// Without batching, optimistic concurrency applies only one of a token's writes per two round
// trips.
type updateQueues struct {
	mu   sync.Mutex // guards changes to next, and joining a batch
	next sync.Map   // from a token to its waiting *updateBatch, which may be nil
}

func (queues *updateQueues) isContended(token string) bool {
	_, found := queues.next.Load(token)
	return found
}

// updateBatch is one read and one write of a session, shared by all the changes that joined before
// the read. Each member applies its change on its own goroutine, while it holds lock.
type updateBatch struct {
	ctx     context.Context // the first member's, without its cancellation
	members sync.WaitGroup  // those that have neither applied their change nor been canceled

	lock       chan struct{} // guards the fields below; receiving locks it, and sending unlocks it
	rec        record
	isModified bool
	err        error // the read's error, and after done is closed the write's

	done        chan struct{}
	hasConflict bool // another write was applied between the read and the write
}

func (m *Manager[T]) joinBatch(ctx context.Context, token string) *updateBatch {
	queues := &m.updateQueues
	queues.mu.Lock()
	defer queues.mu.Unlock()
	next, isRunning := queues.next.Load(token)
	batch, _ := next.(*updateBatch)
	if batch == nil {
		batch = &updateBatch{ctx: context.WithoutCancel(ctx), lock: make(chan struct{}, 1), done: make(chan struct{})}
		queues.next.Store(token, batch)
	}
	batch.members.Add(1)
	if !isRunning {
		go m.runBatches(token)
	}
	return batch
}

// runBatches runs the batches of token sequentially, until none is waiting.
func (m *Manager[T]) runBatches(token string) {
	for batch := m.updateQueues.startNextBatch(token); batch != nil; batch = m.updateQueues.startNextBatch(token) {
		batch.rec, batch.err = m.readByToken(batch.ctx, token, bollard.ValueGetRequest{Touch: m.extend})
		batch.lock <- struct{}{}
		if batch.members.Wait(); batch.isModified {
			var isApplied bool
			isApplied, batch.err = m.saveRecord(batch.ctx, &batch.rec)
			batch.hasConflict = !isApplied && batch.err == nil
		}
		close(batch.done)
	}
}

// startNextBatch closes the waiting batch of token to new members, and returns it. If there is
// none, it removes the token and returns nil.
func (queues *updateQueues) startNextBatch(token string) *updateBatch {
	queues.mu.Lock()
	defer queues.mu.Unlock()
	next, _ := queues.next.Swap(token, (*updateBatch)(nil))
	batch, _ := next.(*updateBatch)
	if batch == nil {
		queues.next.Delete(token)
	}
	return batch
}

// applyAndWait applies one member's change, waits for the batch's write, and reports whether the
// result is final. An error from apply is final only if the data that apply saw has been stored.
func (batch *updateBatch) applyAndWait(ctx context.Context, apply func(*record) error) (bool, error) {
	needsSave, err := batch.applyChange(ctx, apply)
	if !needsSave {
		return false, err
	}
	select {
	case <-batch.done:
	case <-ctx.Done():
		if err != nil {
			return false, errs.Unavailable(ctx.Err())
		}
		return false, fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, ctx.Err())
	}
	if batch.hasConflict || batch.err != nil && err != nil {
		return false, nil
	}
	return true, cmp.Or(err, batch.err)
}

// maxCallbackDuration is how long a batch waits for one change. The batch then continues without
// it, so that a change that hangs, or that waits for a later batch, blocks no other.
const maxCallbackDuration = 10 * time.Millisecond

// applyChange calls apply while it holds the lock, and reports whether the batch has data to save.
// If apply exceeds maxCallbackDuration, its result is discarded.
func (batch *updateBatch) applyChange(ctx context.Context, apply func(*record) error) (needsSave bool, _ error) {
	select {
	case <-batch.lock:
	case <-ctx.Done():
		batch.members.Done()
		return false, errs.Unavailable(ctx.Err())
	}
	rec, err := batch.rec, batch.err
	timeout, holdsLock := time.AfterFunc(maxCallbackDuration, batch.unlock), false
	defer func() {
		if holdsLock || timeout.Stop() {
			batch.unlock()
		}
	}()
	if ctx.Err() != nil {
		return false, errs.Unavailable(ctx.Err())
	} else if err != nil {
		return false, err
	}
	err = apply(&rec)
	if holdsLock = timeout.Stop(); !holdsLock {
		return false, nil
	}
	if err == nil {
		batch.rec, batch.isModified = rec, true
	}
	return batch.isModified, err
}

func (batch *updateBatch) unlock() {
	batch.lock <- struct{}{}
	batch.members.Done()
}
