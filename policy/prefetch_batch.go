package policy

import (
	"context"
	"sync"
	"time"

	"github.com/bollard-go/bollard"
)

// tokenBatch is one reservation of a prefetcher. Its times are on the wrapper's clock.
type tokenBatch struct {
	check  bollard.LimitCheck // with the whole reserved cost
	charge bollard.LimitCharge
	reply  bollard.LimitReply
	unused int64
	// expiresAt counts from sentAt, which precedes the charge, so the batch never outlives its window.
	sentAt, expiresAt time.Duration
	timer             *time.Timer
}

// getValidity returns how long after the charge its tokens still belong to every rule's window.
func (b *tokenBatch) getValidity() time.Duration {
	validity := time.Duration(1<<63 - 1)
	for i, rule := range b.check.Rules {
		untilExpiry := time.Duration(b.charge.ExpiresAt[i]-b.charge.ChargedAt) * time.Microsecond
		switch rule.Algorithm {
		case bollard.LimitTokenBucket: // it has no window
		case bollard.LimitSlidingCounter:
			validity = min(validity, untilExpiry-rule.Period)
		default:
			validity = min(validity, untilExpiry)
		}
	}
	return validity
}

// takeTokens sets reply and reports true if b, which may be nil, can pay cost now.
func (b *tokenBatch) takeTokens(cost int64, now time.Duration, reply *bollard.LimitReply) bool {
	if b == nil || b.unused < cost || now >= b.expiresAt {
		return false
	}
	b.unused -= cost
	*reply = b.reply
	reply.Remaining, reply.ResetAfter = b.reply.Remaining+b.unused, max(b.reply.ResetAfter-max(now-b.sentAt, 0), time.Microsecond)
	return true
}

const releasesPerTTL = 4

// trackBatch arranges for b to be released soon after it expires. The shard's mutex must be held.
func (p *prefetcher) trackBatch(shard *prefetchShard, b *tokenBatch) {
	if shard.batches == nil { // the wrapper closed during the reservation
		b.unused = 0
		return
	}
	shard.batches[b] = struct{}{}
	shard.releases.Add(1)
	// Batches are released at common instants, so that the engine coalesces their settlements.
	interval := p.ttl / releasesPerTTL
	releaseAt := (b.expiresAt + interval - 1) / interval * interval
	b.timer = time.AfterFunc(releaseAt-p.wrapper.now(), func() { p.releaseBatch(shard, b) })
}

// releaseBatch returns the unused tokens of b to the store. If that fails they stay charged, which
// admits less, never more.
func (p *prefetcher) releaseBatch(shard *prefetchShard, b *tokenBatch) {
	defer shard.releases.Done()
	shard.mu.Lock()
	settlement := bollard.LimitSettlement{LimitCheck: b.check, Charge: b.charge, ActualCost: b.check.Cost - b.unused}
	b.unused = 0
	delete(shard.batches, b)
	shard.mu.Unlock()
	if settlement.ActualCost < settlement.Cost {
		request := bollard.LimitSettleRequest{Settlements: []bollard.LimitSettlement{settlement}, Degraded: b.reply.Degraded}
		_ = p.wrapper.LimitSettle(context.Background(), request)
	}
}

// releaseAll returns the unused tokens of every batch, and waits until that is done.
func (p *prefetcher) releaseAll() {
	var wg sync.WaitGroup
	for i := range p.shards {
		shard := &p.shards[i]
		shard.mu.Lock()
		for b := range shard.batches {
			if b.timer.Stop() {
				go p.releaseBatch(shard, b)
			}
		}
		shard.batches = nil
		shard.mu.Unlock()
		wg.Go(shard.releases.Wait)
	}
	wg.Wait()
}
