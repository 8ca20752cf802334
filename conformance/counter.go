package conformance

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/internal/testutil"
)

var counterCases = []testCase{
	{"a retried GetAndReset gets its first reply, and a delayed one does nothing", func(e *env) {
		c, key := e.newCounter(0), bollard.Key{Kind: bollard.KindCounter, Name: e.name, ID: "k"}
		requireSwap := func(action bollard.CounterAction, serial uint64, expected int64) {
			e.Helper()
			reply, err := e.store.CounterSwap(e.ctx, bollard.CounterSwapRequest{Key: key, Action: action, Nonce: bollard.Nonce{Source: 1, Serial: serial}})
			e.requireNoError(err)
			requireEqual(e, "the removed count", reply.Value, expected)
		}
		e.requireAdd(c, "k", -7, -7)
		requireSwap(bollard.CounterGetAndDelete, 9, -7)
		e.requireAdd(c, "k", 2, 2)
		requireSwap(bollard.CounterGetAndDelete, 9, -7)
		requireSwap(bollard.CounterGetReceipt, 9, -7)
		requireSwap(bollard.CounterGetReceipt, 10, 0)
		requireSwap(bollard.CounterGetAndDelete, 10, 0)
		requireSwap(bollard.CounterGetAndDelete, 9, 0)
		e.requireCount(c, "k", 2)
	}},

	{"Add goes up and down, and an absent key is zero", func(e *env) {
		c := e.newCounter(0)
		e.requireCount(c, "k", 0)
		e.requireAdd(c, "k", 5, 5)
		e.requireAdd(c, "k", -8, -3)
		e.requireCount(c, "k", -3)
		e.requireCount(c, "other", 0)
	}},

	{"values are exact over the whole range of int64", func(e *env) {
		c := e.newCounter(longDuration)
		for i, v := range []int64{1e8, 1e12, 1<<53 - 1, 1 << 53, 1<<53 + 1, -1<<53 - 1, 1e17, math.MaxInt64, math.MinInt64} {
			key := strconv.Itoa(i)
			e.requireAdd(c, key, v, v)
			e.requireCount(c, key, v)
			e.requireNoError(c.Set(e.ctx, key, ^v))
			actual, err := c.GetAndReset(e.ctx, key)
			e.requireNoError(err)
			requireEqual(e, "GetAndReset", actual, ^v)
		}
	}},

	{"an overflow is an error and changes nothing", func(e *env) {
		c := e.newCounter(0)
		e.requireAdd(c, "up", math.MaxInt64-1, math.MaxInt64-1)
		e.requireErrorIs(testutil.ErrorOf(c.Add(e.ctx, "up", 2)), counter.ErrOverflow, bollard.ErrInvalid)
		e.requireAdd(c, "up", 1, math.MaxInt64)
		e.requireAdd(c, "down", -1, -1)
		e.requireErrorIs(testutil.ErrorOf(c.Add(e.ctx, "down", math.MinInt64)), counter.ErrOverflow)
		e.requireCount(c, "down", -1)
	}},

	{"of adds at once near the end of the range, just those that fit succeed", func(e *env) {
		c := e.newCounter(0)
		e.requireNoError(c.Set(e.ctx, "k", math.MaxInt64-25))
		fitted := testutil.CountSuccesses(e, 100, counter.ErrOverflow, func() error { return testutil.ErrorOf(c.Add(e.ctx, "k", 1)) })
		requireEqual(e, "adds that fitted", fitted, 25)
		e.requireCount(c, "k", math.MaxInt64)
	}},

	{"each add is counted by exactly one GetAndReset", func(e *env) {
		c := e.newCounter(0)
		var taken atomic.Int64
		testutil.RunConcurrently(e, 220, func(i int) error {
			if i%11 != 0 {
				return testutil.ErrorOf(c.Add(e.ctx, "k", int64(i%2*10-3)))
			}
			v, err := c.GetAndReset(e.ctx, "k")
			taken.Add(v)
			return err
		})
		e.requireCount(c, "k", 100*7-100*3-taken.Load())
	}},

	{"Reset says whether the key existed", func(e *env) {
		c := e.newCounter(0)
		e.requireNoError(c.Set(e.ctx, "k", 0))
		for _, expected := range []bool{true, false} {
			existed, err := c.Reset(e.ctx, "k")
			e.requireNoError(err)
			requireEqual(e, "existed", existed, expected)
		}
	}},

	{"later writes do not extend a window, and the next one opens with any write", func(e *env) {
		c := e.newCounter(20 * time.Millisecond)
		e.requireAdd(c, "k", 1, 1)
		testutil.WaitUntil(e, "an add finds the key gone", func() bool {
			v, err := c.Add(e.ctx, "k", -2)
			e.requireNoError(err)
			return v == -2
		})
		e.waitUntilCountExpires(c, "k")
	}},

	{"Set keeps the current expiry unless it has a TTL", func(e *env) {
		c, brief := e.newCounter(0), counter.TTL(20*time.Millisecond)
		e.requireAdd(c, "kept", 1, 1)
		e.requireNoError(e.newCounter(time.Millisecond).Set(e.ctx, "kept", 7))
		e.requireNoError(testutil.ErrorOf(c.Add(e.ctx, "kept", 1, brief)))
		e.requireNoError(c.Set(e.ctx, "replaced", 1))
		e.requireNoError(c.Set(e.ctx, "replaced", 2, brief))
		e.requireNoError(c.Set(e.ctx, "brief", 1, brief))
		e.requireNoError(e.newCounter(20*time.Millisecond).Set(e.ctx, "brief", 2))
		e.waitUntilCountExpires(c, "replaced")
		e.waitUntilCountExpires(c, "brief")
		e.requireCount(c, "kept", 8)
	}},

	{"GetMany keeps its order, and keys hold any bytes", func(e *env) {
		c := e.newCounter(0)
		var keys []string
		var expected []int64
		for i, key := range specialStrings {
			e.requireAdd(c, key, int64(i+1), int64(i+1))
			keys, expected = append(keys, key, "absent"+key), append(expected, int64(i+1), 0)
		}
		actual, err := c.GetMany(e.ctx, slices.Repeat(keys, 8))
		e.requireNoError(err)
		requireEqual(e, "GetMany is right", slices.Equal(actual, slices.Repeat(expected, 8)), true)
	}},

	{"a sequence gives each number once, in order", func(e *env) {
		s := e.newSequence()
		var firsts [150]int64
		testutil.RunConcurrently(e, len(firsts), func(i int) (err error) {
			firsts[i], err = s.NextN(e.ctx, "k", 3)
			return err
		})
		slices.Sort(firsts[:])
		for i, first := range firsts {
			requireEqual(e, "a block's first number", first, int64(3*i+1))
		}
		e.requireNext(s, "k", 451)
		e.requireNext(s, "other", 1)
	}},

	{"a Counter cannot reach a sequence", func(e *env) {
		s, c := e.newSequence(), e.newCounter(time.Millisecond)
		e.requireNext(s, "k", 1)
		e.requireCount(c, "k", 0)
		e.requireNoError(testutil.ErrorOf(c.Reset(e.ctx, "k")))
		e.requireNext(s, "k", 2)
	}},

	{"AdvanceTo moves a sequence forward, never back", func(e *env) {
		s := e.newSequence()
		for _, step := range [][2]int64{{0, 0}, {9, 9}, {10, 10}, {9, 10}, {0, 10}, {1<<53 + 1, 1<<53 + 1}, {1 << 53, 1<<53 + 1}} {
			actual, err := s.AdvanceTo(e.ctx, "k", step[0])
			e.requireNoError(err)
			requireEqual(e, "AdvanceTo", actual, step[1])
			actual, err = s.Current(e.ctx, "k")
			e.requireNoError(err)
			requireEqual(e, "Current", actual, step[1])
		}
		e.requireNoError(testutil.ErrorOf(s.AdvanceTo(e.ctx, "k", math.MaxInt64-1)))
		e.requireErrorIs(testutil.ErrorOf(s.NextN(e.ctx, "k", 2)), counter.ErrOverflow)
		e.requireNext(s, "k", math.MaxInt64)
	}},

	{"bad input is ErrInvalid", func(e *env) {
		c, s := e.newCounter(0), e.newSequence()
		for _, err := range []error{
			testutil.ErrorOf(c.Add(e.ctx, "k", 0)), testutil.ErrorOf(c.Add(e.ctx, "", 1)), testutil.ErrorOf(c.Add(e.ctx, "k", 1, counter.TTL(0))),
			c.Set(e.ctx, "k", 1, counter.TTL(-1)), testutil.ErrorOf(c.Get(e.ctx, strings.Repeat("k", 8193))),
			testutil.ErrorOf(c.Reset(e.ctx, "")), testutil.ErrorOf(c.GetMany(e.ctx, []string{"k", ""})),
			testutil.ErrorOf(s.NextN(e.ctx, "k", 0)), testutil.ErrorOf(s.AdvanceTo(e.ctx, "k", -1)),
			testutil.ErrorOf(counter.New(e.store, e.name, counter.Options{TTL: -1})), testutil.ErrorOf(counter.NewSequence(e.store, "")),
		} {
			e.requireErrorIs(err, bollard.ErrInvalid)
		}
		e.requireCount(c, "k", 0)
	}},
}

func (e *env) newCounter(ttl time.Duration) *counter.Counter {
	e.Helper()
	c, err := counter.New(e.store, e.name, counter.Options{TTL: ttl})
	e.requireNoError(err)
	return c
}

func (e *env) newSequence() *counter.Sequence {
	e.Helper()
	s, err := counter.NewSequence(e.store, e.name)
	e.requireNoError(err)
	return s
}

func (e *env) requireAdd(c *counter.Counter, key string, n, expected int64) {
	e.Helper()
	actual, err := c.Add(e.ctx, key, n)
	e.requireNoError(err)
	requireEqual(e, "Add", actual, expected)
}

func (e *env) requireCount(c *counter.Counter, key string, expected int64) {
	e.Helper()
	actual, err := c.Get(e.ctx, key)
	e.requireNoError(err)
	requireEqual(e, "Get", actual, expected)
}

func (e *env) waitUntilCountExpires(c *counter.Counter, key string) {
	e.Helper()
	testutil.WaitUntil(e, "the counter expires", func() bool {
		v, err := c.Get(e.ctx, key)
		e.requireNoError(err)
		return v == 0
	})
}

func (e *env) requireNext(s *counter.Sequence, key string, expected int64) {
	e.Helper()
	actual, err := s.Next(e.ctx, key)
	e.requireNoError(err)
	requireEqual(e, "Next", actual, expected)
}
