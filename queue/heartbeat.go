package queue

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/notify"
)

const (
	// reportLifetime is the TTL of a worker's reports, in heartbeat intervals.
	reportLifetime = 12
	// stallThreshold is how long a queue with ready jobs can have no free slot before its
	// worker is Degraded.
	stallThreshold = 10 * time.Minute
)

// runHeartbeatLoop stores the worker's status and metrics periodically, and deletes the
// status when the worker stops.
func (w *worker) runHeartbeatLoop() {
	var totals metricTotals
	interval := w.pool.options.Heartbeat
	for isRunning := true; isRunning; isRunning = notify.Sleep(w.runCtx, interval, nil) == nil {
		w.sendHeartbeat(&totals, reportLifetime*interval)
	}
	w.sendHeartbeat(&totals, 0)
}

func (w *worker) sendHeartbeat(totals *metricTotals, ttl time.Duration) {
	// runCtx is not the parent: a canceled heartbeat could reach the store after the final one.
	ctx, cancel := context.WithTimeout(w.pool.detachedCtx, reportTimeout)
	defer cancel()
	recent, keys, identity := w.metrics.drainCounts(), w.getWorkerKeys(), w.pool.identity
	identity.Uptime = time.Since(identity.startedAt)
	health := healthReport{
		Running:      int(w.metrics.runningCount.Load()),
		Degraded:     2*recent.Failed > recent.Processed || w.storeErrors.hasFailedWithin(2*identity.Interval) || ttl > 0 && w.isStalled(ctx),
		OldestJobAge: w.getOldestJobAge(),
	}
	totals.add(recent)
	reply, err := w.store.WorkerPut(ctx, bollard.WorkerPutRequest{Worker: identity.id, Entries: append(totals.getPendingEntries(w.key.Name),
		bollard.WorkerEntry{Key: keys[0], Data: encodeReport(identity), TTL: ttl},
		bollard.WorkerEntry{Key: keys[1], Data: encodeReport(health), TTL: ttl},
	)})
	if err != nil {
		w.storeErrors.record("send a heartbeat", err)
		return
	}
	totals.markStored(reply.Now)
}

// isStalled reports whether jobs are ready although the queue has had no free slot for
// stallThreshold. It reads the store only after that threshold.
func (w *worker) isStalled(ctx context.Context) bool {
	if !w.slots.isBlockedFor(stallThreshold) {
		return false
	}
	stats, err := w.store.QueueGet(ctx, bollard.QueueGetRequest{Queue: w.key})
	return err != nil || stats.Ready > 0 && !stats.Paused
}

func (w *worker) getOldestJobAge() (age time.Duration) {
	for _, a := range w.leases.listAttempts() {
		if !a.hasResult.Load() {
			age = max(age, time.Since(a.claimedAt))
		}
	}
	return age
}
