package conformance

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

var storeCases = []testCase{
	{"Ping succeeds", func(e *env) { e.requireNoError(e.store.Ping(e.ctx)) }},

	{"Inspect describes the primary of every partition", func(e *env) {
		reply, err := e.store.Inspect(e.ctx, bollard.InspectRequest{})
		e.requireNoError(err)
		requireEqual(e, "the topology is named", reply.Topology != "", true)
		partitionCounts := map[string]int{}
		for _, p := range reply.Primaries {
			e.requireNoError(cmp.Or(p.Err, p.ScriptErr))
			partitionCounts[p.Addr] += p.PartitionCount
		}
		total := 0
		for _, n := range partitionCounts {
			total += n
		}
		requireEqual(e, "partitions", total, bollard.PartitionCount)
		shard := e.store.Shard(bollard.Key{Kind: bollard.KindLimit, Name: e.name, ID: "k"})
		requireEqual(e, "a key's shard is among them", partitionCounts[shard] > 0, true)
		e.requireNoError(e.store.Close())
		_, err = e.store.Inspect(e.ctx, bollard.InspectRequest{})
		requireEqual(e, "after Close it is ErrClosed", errors.Is(err, bollard.ErrClosed), true)
	}},

	{"Close can be repeated, and later calls are ErrClosed", func(e *env) {
		l := e.newLimiter(newHourWindow(5))
		e.requireAllowed(l, "k", 1, 4)
		e.requireNoError(e.store.Close())
		e.requireNoError(e.store.Close())
		e.requireErrorIs(testutil.ErrorOf(l.Allow(e.ctx, "k")), bollard.ErrClosed)
		e.requireErrorIs(testutil.ErrorOf(l.AllowBatch(e.ctx, []string{"k"})), bollard.ErrClosed)
		e.requireErrorIs(l.Reset(e.ctx, "k"), bollard.ErrClosed)
		e.requireErrorIs(e.store.Ping(e.ctx), bollard.ErrClosed)
	}},

	{"a call whose context is canceled does not run", func(e *env) {
		l := e.newLimiter(newHourWindow(5))
		ctx, cancel := context.WithCancel(e.ctx)
		cancel()
		e.requireErrorIs(testutil.ErrorOf(l.Allow(ctx, "k")), context.Canceled, bollard.ErrUnavailable)
		e.requireErrorIs(l.Block(ctx, "k", longDuration), context.Canceled, bollard.ErrUnavailable)
		e.requireAllowed(l, "k", 1, 4)
	}},

	{"names, scopes and keys hold any bytes and share no state", func(e *env) {
		// Two rules, so that a call has two stored keys which a Cluster must keep together.
		rules := []limiter.Rule{newHourWindow(9), limiter.SlidingWindow{Limit: 9, Window: longDuration}}
		base := e.newLimiter(rules...)
		for _, text := range specialStrings {
			named, err := limiter.New(e.store, e.name+text, rules...)
			e.requireNoError(err)
			e.requireAllowed(named, "k", 1, 8)
			e.requireAllowed(base, text, 1, 8)
			e.requireAllowed(base.In(text), "k", 1, 8)
			e.requireAllowed(base.In(text), text, 1, 8)
		}
		ab, err := limiter.New(e.store, e.name+":x", rules...)
		e.requireNoError(err)
		e.requireAllowed(ab, "y", 1, 8)
		e.requireAllowed(base, "x:y", 1, 8)
		e.requireAllowed(base.In("x"), "y", 1, 8)
		e.requireAllowed(base.In("x"), "y:z", 1, 8)
		e.requireAllowed(base.In("x:y"), "z", 1, 8)
	}},

	{"input at each stated limit works, and input past it is ErrInvalid", func(e *env) {
		const maxAmount, century = 1_000_000_000_000_000, 36525 * 24 * time.Hour
		name := e.name + strings.Repeat("n", 256-len(e.name))
		l, err := limiter.New(e.store, name, limiter.IndividualFixedWindow{Limit: maxAmount, Window: century})
		e.requireNoError(err)
		key := strings.Repeat("k", 8192)
		e.requireAllowed(l, key, maxAmount-1, 1)
		e.requireJustUnder("RetryAfter", e.requireDenied(l, key, 2).RetryAfter, century)
		e.requireErrorIs(testutil.ErrorOf(l.Allow(e.ctx, key+"k")), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(l.Allow(e.ctx, "")), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(l.AllowBatch(e.ctx, make([]string, 1_000_001))), bollard.ErrInvalid)
		e.requireErrorIs(l.Block(e.ctx, "k", century+1), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(limiter.New(e.store, name+"n", newHourWindow(1))), bollard.ErrInvalid)
		e.requireErrorIs(testutil.ErrorOf(limiter.New(e.store, name, newHourWindow(maxAmount+1))), bollard.ErrInvalid)
	}},

	{"a zero or negative duration is ErrInvalid, and a microsecond is a millisecond", func(e *env) {
		l := e.newLimiter(limiter.IndividualFixedWindow{Limit: 1, Window: time.Microsecond})
		requireEqual(e, "ResetAfter", e.requireAllowed(l, "k", 1, 0).ResetAfter, time.Millisecond)
		e.requireErrorIs(l.Block(e.ctx, "k", 0), bollard.ErrInvalid)
		e.requireErrorIs(l.Block(e.ctx, "k", -time.Second), bollard.ErrInvalid)
		e.requireNoError(l.Block(e.ctx, "k", time.Microsecond))
		time.Sleep(2 * time.Millisecond)
		e.requireAllowed(l, "k", 1, 0)
	}},
}
