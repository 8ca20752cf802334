package differential

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 3, "how many seeds to run on each server")
)

// epoch is when every run starts. It is in the server's future, so that no key
// expires there until the run's clock says so.
var epoch = time.Date(2060, 1, 1, 0, 0, 0, 0, time.UTC)

// scenarioRun is one pass of a scenario over one store. A scenario takes every choice
// from Rand and from the replies, so equal stores get equal requests.
type scenarioRun struct {
	*rand.Rand
	ctx   context.Context
	store bollard.Store
	now   time.Time

	setClock   func(time.Time)
	transcript []string
}

// advanceClock moves the store's clock forward.
func (r *scenarioRun) advanceClock(d time.Duration) {
	r.now = r.now.Add(d)
	r.setClock(r.now)
}

// recordStep records a request and its results for the comparison.
func (r *scenarioRun) recordStep(values ...any) {
	r.transcript = append(r.transcript, fmt.Sprintf("at %v: %+v", r.now.Sub(epoch), values))
}

func pickRandom[T any](r *scenarioRun, from ...T) T { return from[r.IntN(len(from))] }

// compareEngines runs scenario on the memory engine and on each server. after, if it is
// not nil, then gets the server's run.
func compareEngines(t *testing.T, scenario func(*scenarioRun), after func(*testing.T, *scenarioRun, *testserver.Server)) {
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, flavor)
			for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
				expected, actual := runOnMemory(t, seed, scenario), newServerRun(t, seed, server)
				scenario(actual)
				for i := range min(len(expected), len(actual.transcript)) {
					if actual.transcript[i] != expected[i] {
						t.Fatalf("-seed=%d, step %d, after\n%s\nmemory: %s\nserver: %s",
							seed, i, strings.Join(expected[max(0, i-12):i], "\n"), expected[i], actual.transcript[i])
					}
				}
				if len(expected) == 0 || len(expected) != len(actual.transcript) {
					t.Fatalf("-seed=%d: %d steps in memory, %d on the server", seed, len(expected), len(actual.transcript))
				}
				if after != nil {
					after(t, actual, server)
				}
			}
		})
	}
}

func newRun(seed uint64, s bollard.Store, setClock func(time.Time)) *scenarioRun {
	setClock(epoch)
	return &scenarioRun{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: context.Background(), store: s, now: epoch, setClock: setClock}
}

func runOnMemory(t *testing.T, seed uint64, scenario func(*scenarioRun)) (transcript []string) {
	synctest.Test(t, func(*testing.T) {
		s := memory.New(memory.Options{})
		defer s.Close()
		r := newRun(seed, s, func(to time.Time) { time.Sleep(time.Until(to)) })
		scenario(r)
		transcript = r.transcript
	})
	return transcript
}

// setClockScript sets the clock, and deletes the keys that a server would have
// expired by then. So a TTL that ends too early shows as a difference.
const setClockScript = `
redis.call('HSET', 'clock', 's', ARGV[1], 'us', ARGV[2])
for _, key in ipairs(redis.call('KEYS', '*')) do
  local at = redis.call('PEXPIRETIME', key)
  if at > 0 and at < tonumber(ARGV[3]) then redis.call('DEL', key) end
end
return 1`

// newServerRun empties the server, and returns a run on it whose clock may also be
// set back.
func newServerRun(t *testing.T, seed uint64, server *testserver.Server) *scenarioRun {
	server.Do("FLUSHALL")
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = client.Close() })
	client.AddHook(clockHook)
	s, err := redis.New(client, redis.Options{Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return newRun(seed, s, func(to time.Time) {
		server.Do("EVAL", setClockScript, "0", fmt.Sprint(to.Unix()), fmt.Sprint(to.Nanosecond()/1000), fmt.Sprint(to.UnixMilli()))
	})
}

// clockHook makes the real scripts read the clock from a key.
var clockHook = scriptRewriteHook{"redis.call('TIME')", "redis.call('HMGET', 'clock', 's', 'us')"}

// scriptRewriteHook replaces text in the scripts that a client sends. The server never
// sees their own text, so each call falls back to EVAL and passes through here.
type scriptRewriteHook struct{ oldText, newText string }

func (scriptRewriteHook) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (h scriptRewriteHook) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		h.rewriteScript(cmd)
		return next(ctx, cmd)
	}
}

func (h scriptRewriteHook) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		for _, cmd := range cmds {
			h.rewriteScript(cmd)
		}
		return next(ctx, cmds)
	}
}

func (h scriptRewriteHook) rewriteScript(cmd goredis.Cmder) {
	if args := cmd.Args(); cmd.Name() == "eval" {
		args[1] = strings.ReplaceAll(fmt.Sprint(args[1]), h.oldText, h.newText)
	}
}
