package redis

import (
	"context"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

// slotReloadTimeout is a hook that applies an adaptive timeout to CLUSTER SHARDS and CLUSTER
// SLOTS. A Cluster client queries one node at a time, so a hung node would otherwise delay the
// discovery of its own replacement by the full read timeout.
type slotReloadTimeout struct {
	// timeout is twice the duration of the last reload, and at least minReloadTimeout. It is zero,
	// meaning none, until the first reload succeeds.
	timeout atomic.Int64
}

const minReloadTimeout = 200 * time.Millisecond

func (h *slotReloadTimeout) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		switch cmd.(type) {
		case *goredis.ClusterShardsCmd, *goredis.ClusterSlotsCmd:
		default:
			return next(ctx, cmd)
		}
		start, timeout := time.Now(), time.Duration(h.timeout.Load())
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		err := next(ctx, cmd)
		if elapsed := time.Since(start); err == nil || timeout > 0 && elapsed >= timeout {
			h.timeout.Store(int64(max(2*elapsed, minReloadTimeout)))
		}
		return err
	}
}

func (*slotReloadTimeout) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (*slotReloadTimeout) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}
