package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// requireCallerError requires that err matches targets and does not blame the store.
func requireCallerError(t *testing.T, err error, targets ...error) {
	t.Helper()
	testutil.RequireErrorIs(t, err, targets...)
	requireOmitted(t, err, bollard.ErrUnavailable.Error())
}

func requireOmitted(t *testing.T, err error, substring string) {
	t.Helper()
	if strings.Contains(err.Error(), substring) {
		t.Fatalf("the error contains %q: %v", substring, err)
	}
}

func TestCallerDeadline_DoesNotBlameStore(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		proxy, counter, _ := startProxiedCounter(t, connect, testTimeout)
		unconnected := newCallCounter(t, connect(t, proxy.Addr, testTimeout))
		keys := make([]string, 500)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		proxy.Hang()
		defer proxy.Restore()
		newContext := func() context.Context {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			t.Cleanup(cancel)
			return ctx
		}

		// The first page is written to an established connection. The last is never sent.
		_, err := counter.AllowBatch(newContext(), keys)
		requireCallerError(t, err, context.DeadlineExceeded)
		batch, _ := errors.AsType[*bollard.BatchError](err)
		requireCallerError(t, batch.Errs[0], context.DeadlineExceeded, bollard.ErrOutcomeUnknown)
		requireCallerError(t, batch.Errs[499], context.DeadlineExceeded, bollard.ErrUnavailable)

		_, err = counter.Peek(newContext(), "k")
		requireCallerError(t, err, context.DeadlineExceeded, bollard.ErrUnavailable)
		_, err = unconnected.Allow(newContext(), "k")
		requireCallerError(t, err, context.DeadlineExceeded, bollard.ErrUnavailable)
	})
}

func TestCallerDeadline_DuringHandshakeDidNotRun(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		s := openStore(t, server.URL(scheme)+"?timeout=20s")
		counter, values := newCallCounter(t, s), testutil.Must(cache.New[string](s, "values", cache.Options{TTL: time.Hour}))
		for range 20 { // enough for an accurate estimate of the round trip
			testutil.RequireNoError(t, counter.consume("warm"))
		}
		server.Do("CLIENT", "KILL", "TYPE", "normal")
		server.Pause() // the kernel still accepts connections
		_, scriptErr := counter.Allow(newTimeoutContext(t, 200*time.Millisecond), "k")
		commandErr := values.Delete(newTimeoutContext(t, 200*time.Millisecond), "k")
		server.Resume()
		requireCallerError(t, scriptErr, context.DeadlineExceeded, bollard.ErrUnavailable)
		requireCallerError(t, commandErr, context.DeadlineExceeded, bollard.ErrUnavailable)
		counter.requireCount("k", 0)
	})
}

// A Cluster client runs in another goroutine, whose result a loaded machine can delay. The error is
// then ErrOutcomeUnknown, so the test allows several attempts.
func TestCallerDeadline_DuringClusterHandshakeDidNotRun(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		cluster := testserver.StartShardedPubSub(t, testserver.Any) // a Cluster of one node
		server, counter := cluster.Primaries[0], newCallCounter(t, openStore(t, cluster.URL(scheme)+"&timeout=20s"))
		testutil.WaitUntil(t, "a call that ends in the handshake is ErrUnavailable", func() bool {
			for range 20 {
				testutil.RequireNoError(t, counter.Reset(t.Context(), "k"))
			}
			server.Do("CLIENT", "KILL", "TYPE", "normal")
			server.Pause()
			defer server.Resume()
			_, err := counter.Allow(newTimeoutContext(t, 200*time.Millisecond), "k")
			testutil.RequireErrorIs(t, err, context.DeadlineExceeded)
			return errors.Is(err, bollard.ErrUnavailable) && !errors.Is(err, bollard.ErrShed)
		})
		counter.requireCount("k", 0)
	})
}

func TestEngineTimeout_BlamesStore(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		server.Pause()
		for _, options := range []string{"", "&cluster=true", "&sentinel=main"} {
			err := newCallCounter(t, openStore(t, server.URL(scheme)+"?timeout=100ms"+options)).consume("k")
			testutil.RequireErrorContains(t, err, bollard.ErrUnavailable, "store unavailable")
		}
	})
}

// replyRewriter is a go-redis hook that changes replies, to imitate other servers.
type replyRewriter func(goredis.Cmder)

func (rewrite replyRewriter) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		cmd.SetErr(next(ctx, cmd))
		rewrite(cmd)
		return cmd.Err()
	}
}

func (replyRewriter) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (rewrite replyRewriter) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		err := next(ctx, cmds)
		for _, cmd := range cmds {
			rewrite(cmd)
		}
		return err
	}
}

func newRewritingStore(t *testing.T, server *testserver.Server, rewrite replyRewriter) bollard.Store {
	t.Helper()
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr, Protocol: 2})
	t.Cleanup(func() { _ = client.Close() })
	client.AddHook(rewrite)
	s, err := redis.New(client, redis.Options{Timeout: testTimeout})
	return closeOnCleanup(t, s, err)
}

// errorReply implements goredis.Error.
type errorReply string

func (e errorReply) Error() string { return string(e) }
func (errorReply) RedisError()     {}

func TestServerError_OmitsKey(t *testing.T) {
	t.Parallel()
	const key = "sk_live_secret'\nsecret"
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			server := testserver.Start(t, flavor)
			server.Do("ACL", "SETUSER", "ann", "on", ">pw", "~other:*", "+@all")
			for _, scheme := range schemes {
				err := newCallCounter(t, openStore(t, scheme+"://ann:pw@"+server.Addr+"?timeout=20s")).consume(key)
				testutil.RequireErrorContains(t, err, bollard.ErrUnavailable, "NOPERM")
				requireOmitted(t, err, "secret")
			}
		})
	}
	server := testserver.Start(t, testserver.Any)
	for format, expected := range map[string]error{
		"NOPERM User ann has no permissions to access the '%s' key":                                bollard.ErrUnavailable,
		"ERR ACL failure in script: no permissions to access the '%s2' key script: @user_script:1": bollard.ErrOutcomeUnknown,
		"ERR proxy cannot route (first-key='%s')":                                                  bollard.ErrOutcomeUnknown,
	} {
		s := newRewritingStore(t, server, func(cmd goredis.Cmder) {
			if cmd.Name() == "evalsha" {
				cmd.SetErr(errorReply(strings.ReplaceAll(fmt.Sprintf(format, cmd.Args()[3]), "\n", " ")))
			}
		})
		err := newCallCounter(t, s).consume(key)
		testutil.RequireErrorIs(t, err, expected)
		requireOmitted(t, err, "secret")
	}
}

func TestEviction_AcceptsOnlyKnownSafePolicies(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any, "--maxmemory", "100mb")
	for policy, isSafe := range map[string]bool{
		"noeviction": true, "volatile-lru": true, "volatile-ttl": true,
		"allkeys-lfu": false, "optimistic-volatile": false, "eviction": false,
	} {
		s := newRewritingStore(t, server, func(cmd goredis.Cmder) {
			if info, ok := cmd.(interface {
				Val() any
				SetVal(any)
			}); ok && cmd.Name() == "info" {
				info.SetVal(strings.Replace(fmt.Sprint(info.Val()), "policy:noeviction", "policy:"+policy, 1))
			}
		})
		_, err := testutil.Must(queue.New[string](s, "q", queue.Options{})).Enqueue(t.Context(), "job")
		if isSafe {
			testutil.RequireNoError(t, err)
		} else {
			testutil.RequireErrorContains(t, err, bollard.ErrInvalid, policy, "allow_eviction")
		}
	}
}
