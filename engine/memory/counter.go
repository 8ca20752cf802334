package memory

import (
	"context"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
)

type counterState struct {
	*table[int64]
	receipts *table[counterReceipt] // locked after the counter's shard
}

// counterReceipt is the latest CounterGetAndDelete of one source on one key.
type counterReceipt struct {
	serial uint64
	reply  bollard.CounterReply
}

func (c *counterState) init(s *Store) {
	c.table, c.receipts = newTable[int64](s), newTable[counterReceipt](s)
}

// counterHandle is access to one key, while its shard is locked.
type counterHandle struct {
	shard *shard[int64]
	entry *entry[int64] // nil if the key is absent
	hash  uint64
	now   int64
}

// lockKey locks the shard of key. The caller unlocks it.
func (c *counterState) lockKey(key *bollard.Key) counterHandle {
	hash := c.hashKey(key)
	sh := c.getShard(hash)
	sh.Lock()
	handle := counterHandle{sh, sh.find(hash, key), hash, sh.store.clock.now()}
	if e := handle.entry; e != nil && e.expiresAt != 0 && e.expiresAt <= handle.now {
		sh.remove(e)
		handle.entry = nil
	}
	return handle
}

func (c *counterHandle) readValue() bollard.CounterReply {
	if c.entry == nil {
		return bollard.CounterReply{}
	}
	return bollard.CounterReply{Value: c.entry.value, Existed: true}
}

// writeValue stores v, and gives a new key ttl. It reports false, and changes nothing,
// if the memory budget is exceeded.
func (c *counterHandle) writeValue(key *bollard.Key, v int64, ttl time.Duration) bool {
	if c.entry == nil {
		budget, size := &c.shard.store.budget, c.shard.getBaseSize(key)
		if !budget.reserve(size) {
			return false
		}
		c.entry = c.shard.add(c.hash, key)
		budget.release(size)
		c.setTTL(ttl)
	}
	c.entry.value = v
	return true
}

func (c *counterHandle) setTTL(ttl time.Duration) {
	var at int64
	if ttl > 0 {
		at = c.now + ttl.Microseconds()
	}
	c.shard.setExpiry(c.entry, at, c.now)
}

// CounterAdd implements [bollard.CounterStore].
func (s *Store) CounterAdd(ctx context.Context, r bollard.CounterAddRequest) (bollard.CounterReply, error) {
	return retryAfterEviction(ctx, s, func() (bollard.CounterReply, bool) {
		handle := s.counters.lockKey(&r.Key)
		defer handle.shard.Unlock()
		old := handle.readValue().Value
		sum := old + r.Amount
		if sum > old != (r.Amount > 0) {
			return bollard.CounterReply{Overflow: true}, true
		}
		return bollard.CounterReply{Value: sum}, handle.writeValue(&r.Key, sum, r.TTL)
	})
}

// CounterSwap implements [bollard.CounterStore].
func (s *Store) CounterSwap(ctx context.Context, r bollard.CounterSwapRequest) (bollard.CounterReply, error) {
	return retryAfterEviction(ctx, s, func() (bollard.CounterReply, bool) {
		handle := s.counters.lockKey(&r.Key)
		defer handle.shard.Unlock()
		old := handle.readValue()
		switch {
		case r.Action == bollard.CounterGetAndDelete || r.Action == bollard.CounterGetReceipt:
			return s.counters.getWithReceipt(&handle, &r), true
		case r.Action == bollard.CounterDelete:
			if old.Existed {
				handle.shard.remove(handle.entry)
			}
			old.Value = 0
		case r.Action == bollard.CounterSetIfGreater && r.Value <= old.Value:
		case !handle.writeValue(&r.Key, r.Value, r.TTL):
			return old, false
		case r.Action == bollard.CounterSetWithTTL:
			handle.setTTL(r.TTL)
		}
		return old, true
	})
}

// getWithReceipt serves CounterGetAndDelete and CounterGetReceipt. A receipt replaces the counter
// that it accounts for, so it is stored even if the memory budget is exceeded.
func (c *counterState) getWithReceipt(handle *counterHandle, r *bollard.CounterSwapRequest) (reply bollard.CounterReply) {
	key := r.Key
	key.Scope = strconv.FormatUint(r.Nonce.Source, 36)
	hash := c.receipts.hashKey(&key)
	sh := c.receipts.getShard(hash)
	sh.Lock()
	defer sh.Unlock()
	e := sh.findOrAdd(hash, &key)
	if e.expiresAt > handle.now && e.value.serial >= r.Nonce.Serial {
		if e.value.serial == r.Nonce.Serial {
			return e.value.reply
		}
		return reply
	}
	if r.Action == bollard.CounterGetAndDelete && handle.entry != nil {
		reply = handle.readValue()
		handle.shard.remove(handle.entry)
	}
	e.value = counterReceipt{r.Nonce.Serial, reply}
	sh.setExpiry(e, handle.now+bollard.NonceTTL.Microseconds(), handle.now)
	return reply
}

// CounterGet implements [bollard.CounterStore].
func (s *Store) CounterGet(ctx context.Context, r bollard.CounterGetRequest) (bollard.CounterReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.CounterReply{}, err
	}
	handle := s.counters.lockKey(&r.Key)
	defer handle.shard.Unlock()
	return handle.readValue(), nil
}

// CounterGetMany implements [bollard.CounterStore].
func (s *Store) CounterGetMany(ctx context.Context, r bollard.CounterGetManyRequest) ([]bollard.Outcome[bollard.CounterReply], error) {
	if err := s.checkAvailable(ctx); err != nil {
		return nil, err
	}
	outcomes := make([]bollard.Outcome[bollard.CounterReply], len(r.Keys))
	for i, key := range r.Keys {
		outcomes[i].Value, outcomes[i].Err = s.CounterGet(ctx, bollard.CounterGetRequest{Key: key})
	}
	return outcomes, nil
}
