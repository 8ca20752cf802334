package engine_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// startProxiedCounter returns a counter that is connected through a proxy, and one that is
// connected directly.
func startProxiedCounter(t *testing.T, connect storeFactory, timeout time.Duration) (proxy *testserver.Proxy, proxied, direct callCounter) {
	server := testserver.Start(t, testserver.Any)
	proxy = testserver.StartProxy(t, server.Addr)
	proxied = newCallCounter(t, connect(t, proxy.Addr, timeout))
	testutil.WaitUntil(t, "a call succeeds", func() bool { return proxied.consume("warm") == nil })
	return proxy, proxied, newCallCounter(t, connect(t, server.Addr, testTimeout))
}

func TestLostReply_WriteRunsOnce(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		proxy, counter, direct := startProxiedCounter(t, connect, testTimeout)
		proxy.DropReplies(10)
		testutil.RequireErrorContains(t, counter.consume("k"), bollard.ErrOutcomeUnknown)
		direct.requireCount("k", 1)

		keys := make([]string, 500)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		var err error
		testutil.WaitUntil(t, "a batch is sent", func() bool {
			_, err = counter.AllowBatch(t.Context(), keys)
			return !errors.Is(err, bollard.ErrUnavailable)
		})
		testutil.RequireErrorContains(t, err, bollard.ErrOutcomeUnknown)
		batch, _ := errors.AsType[*bollard.BatchError](err)
		testutil.RequireErrorContains(t, batch.Errs[0], bollard.ErrOutcomeUnknown)
		testutil.RequireErrorContains(t, batch.Errs[499], bollard.ErrUnavailable)
		direct.requireCount("0", 1)
		direct.requireCount("499", 0)

		_, err = counter.Peek(t.Context(), "k")
		testutil.RequireErrorContains(t, err, bollard.ErrUnavailable) // a read is never ErrOutcomeUnknown
	})
}

func TestHungServer_CallsReturnByDeadline(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		// The clients' default timeouts are 5 s or more, so maxElapsed distinguishes them from
		// shortTimeout.
		const shortTimeout, maxElapsed = 100 * time.Millisecond, 4 * time.Second
		for _, c := range []struct{ engine, caller time.Duration }{{shortTimeout, time.Hour}, {time.Hour, shortTimeout}} {
			proxy, counter, direct := startProxiedCounter(t, connect, c.engine)
			proxy.Hang()
			start := time.Now()
			errs := collectErrors(200, func(i int) error {
				ctx, cancel := context.WithTimeout(t.Context(), c.caller)
				defer cancel()
				_, err := counter.Allow(ctx, strconv.Itoa(i))
				return err
			})
			if elapsed := time.Since(start); elapsed > maxElapsed {
				t.Errorf("%+v: the calls took %v", c, elapsed)
			}
			proxy.Restore()
			testutil.WaitUntil(t, "service resumes", func() bool { return counter.consume("after") == nil })
			for i, err := range errs {
				if testutil.RequireErrorContains(t, err, context.DeadlineExceeded); errors.Is(err, bollard.ErrUnavailable) {
					direct.requireCount(strconv.Itoa(i), 0)
				}
			}
		}
	})
}

func TestBatcher_DropsCanceledCalls(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		proxy, counter, direct := startProxiedCounter(t, connect, testTimeout)
		proxy.Hang()
		const blockedCallCount = 40
		blockedResults := make(chan []error)
		go func() {
			blockedResults <- collectErrors(blockedCallCount, func(int) error { return counter.consume("blocked") })
		}()

		// Until the blocked calls occupy every in-flight slot, a canceled call may have been sent.
		var canceledKey string
		testutil.WaitUntil(t, "a queued call is canceled", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
			defer cancel()
			canceledKey += "k"
			_, err := counter.Allow(ctx, canceledKey)
			return errors.Is(err, bollard.ErrUnavailable)
		})
		proxy.Restore()
		testutil.RequireNoError(t, errors.Join(<-blockedResults...))
		direct.requireCount("blocked", blockedCallCount)
		direct.requireCount(canceledKey, 0)
	})
}

// A TLS handshake with no reply keeps the dial in progress.
func TestCancellation_DuringDialDidNotRun(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.StartTLS(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.TLSAddr)
		counter := newCallCounter(t, openStore(t, strings.Replace(server.URL(scheme), server.TLSAddr, proxy.Addr, 1)+"&timeout=1m"))
		testutil.RequireNoError(t, counter.consume("warm"))
		proxy.Hang()
		testutil.WaitUntil(t, "a call is cancelled as it dials", func() bool {
			proxy.CloseConnections()
			ctx, cancel := context.WithCancel(t.Context())
			defer time.AfterFunc(50*time.Millisecond, cancel).Stop()
			start := time.Now()
			_, err := counter.Allow(ctx, "k")
			if elapsed := time.Since(start); elapsed > 30*time.Second {
				t.Fatalf("the call took %v", elapsed)
			}
			if !errors.Is(err, context.Canceled) {
				return false
			}
			requireCallerError(t, err, context.Canceled, bollard.ErrUnavailable)
			return true
		})
		proxy.Restore()
		newCallCounter(t, openStore(t, server.URL(scheme))).requireCount("k", 0)
	})
}

func TestBatcher_CoalescesConcurrentCalls(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.Addr)
		counter := newCallCounter(t, openStore(t, proxy.URL(scheme)+"?timeout=20s"))
		testutil.RequireNoError(t, counter.consume("warm"))
		foreignWrites := map[int][]string{ // each is written under the stored form of key i
			3: {"RPUSH", "x"}, 50: {"SET", "text"}, 51: {"SET", ""}, 70: {"SET", "\xb0\x02" + strings.Repeat("\x00", 40)},
		}
		getStoredKey := func(i int) string {
			return bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindLimit, Name: "meter", ID: strconv.Itoa(i)})
		}
		dumps := map[int]string{}
		for i, command := range foreignWrites {
			server.Do(command[0], getStoredKey(i), command[1])
			dumps[i] = server.Do("DUMP", getStoredKey(i))
		}

		proxy.SetLatency(100 * time.Millisecond)
		server.Do("CONFIG", "RESETSTAT")
		errs := collectErrors(400, func(i int) error { return counter.consume(strconv.Itoa(i % 100)) })
		proxy.SetLatency(0)
		text, _, _ := strings.Cut(strings.TrimPrefix(server.GetInfoField("cmdstat_evalsha"), "calls="), ",")
		if scripts, _ := strconv.Atoi(text); scripts == 0 || scripts > 100 {
			t.Errorf("400 calls took %d scripts", scripts)
		}
		for i, err := range errs {
			if foreignWrites[i%100] == nil {
				testutil.RequireNoError(t, err)
			} else {
				testutil.RequireErrorContains(t, err, bollard.ErrCorrupt, "limit:meter:"+bollard.HashKey(strconv.Itoa(i%100)))
			}
		}
		counter.requireCount("4", 4)

		for i, dump := range dumps {
			key := strconv.Itoa(i)
			testutil.RequireErrorContains(t, counter.consume(key), bollard.ErrCorrupt)
			testutil.RequireErrorContains(t, counter.Refund(t.Context(), key, 1), bollard.ErrCorrupt)
			if testutil.RequireErrorContains(t, counter.Block(t.Context(), key, time.Hour), bollard.ErrCorrupt); server.Do("DUMP", getStoredKey(i)) != dump {
				t.Errorf("key %d was changed", i)
			}
			testutil.RequireNoError(t, counter.Reset(t.Context(), key))
			testutil.RequireNoError(t, counter.consume(key))
		}
	})
}

func TestSlidingWindow_HandlesCorruptOrEvictedLog(t *testing.T) {
	t.Parallel()
	ctx, server := t.Context(), testserver.Start(t, testserver.Any)
	s := openStore(t, server.URL("redis"))
	l, err := limiter.New(s, "meter", limiter.IndividualFixedWindow{Limit: windowLimit, Window: time.Hour}, limiter.SlidingWindow{Limit: 1, Window: time.Hour})
	testutil.RequireNoError(t, err)
	counter, log := callCounter{l, t}, bollard.Keys{}.Part(bollard.Key{Kind: bollard.KindLimit, Name: "meter", ID: "k"}, "log3600000")
	for _, command := range []string{"SET", "RPUSH"} {
		server.Do(command, log, "theirs")
		testutil.RequireErrorContains(t, counter.consume("k"), bollard.ErrCorrupt)
		newCallCounter(t, s).requireCount("k", 0)
		testutil.RequireNoError(t, counter.Reset(ctx, "k"))
	}
	testutil.RequireNoError(t, counter.consume("k"))
	if server.Do("DEL", log) != "1" {
		t.Fatal("there was no log")
	}
	if r, err := l.Allow(ctx, "k"); err != nil || !r.Allowed {
		t.Fatalf("actual %+v, %v", r, err)
	}
}

func TestStore_RecoversFromScriptFlushAndIdleDisconnect(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		counter := newCallCounter(t, openStore(t, server.URL(scheme)+"?timeout=20s"))
		for range 5 {
			testutil.RequireNoError(t, errors.Join(collectErrors(50, func(int) error { return counter.consume("k") })...))
			server.Do("SCRIPT", "FLUSH")
			server.Do("CLIENT", "KILL", "TYPE", "normal")
		}
		counter.requireCount("k", 250)
	})
}

func TestCancellation_SkipsNoScriptRetry(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		counter := newCallCounter(t, openStore(t, server.URL(scheme)+"?timeout=20s"))
		testutil.RequireNoError(t, counter.consume("k"))
		server.Do("SCRIPT", "FLUSH")
		server.Do("CONFIG", "RESETSTAT")
		server.Pause()
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, func() { cancel(); server.Resume() })
		_, err := counter.Allow(ctx, "k")
		requireCallerError(t, err, context.Canceled, bollard.ErrUnavailable)
		server.Do("PING")
		if evals := server.GetInfoField("cmdstat_eval"); evals != "" {
			t.Errorf("EVAL has %s; expected no call", evals)
		}
	})
}

func TestOutage_LogsOnceAndReconnects(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		var recorder logRecorder
		server := testserver.Start(t, testserver.Any)
		counter := newCallCounter(t, newUserClientStore(t, scheme, server.Addr, false, redis.Options{Logger: recorder.newLogger()}))
		for outage := 1; outage <= 2; outage++ {
			testutil.RequireNoError(t, counter.consume("k"))
			server.Kill()
			for _, err := range collectErrors(50, func(int) error { return counter.consume("k") }) {
				if err == nil {
					t.Fatal("a call succeeded with no server")
				}
			}
			server.Restart()
			testutil.WaitUntil(t, "service resumes", func() bool { return counter.consume("k") == nil })
			if lost, restored := recorder.countOccurrences("connection lost"), recorder.countOccurrences("connection restored"); lost != outage || restored != outage {
				t.Fatalf("after %d outages, the log has %d losses and %d restorations", outage, lost, restored)
			}
		}
	})
}

func TestFullServer_RejectsAllowButAcceptsRefundAndReset(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		counter := newCallCounter(t, openStore(t, server.URL(scheme)))
		testutil.RequireNoError(t, errors.Join(counter.consume("k"), counter.consume("k")))
		server.Do("CONFIG", "SET", "maxmemory", "1")
		testutil.RequireErrorContains(t, counter.consume("k"), bollard.ErrFull, "maxmemory")
		testutil.RequireNoError(t, counter.Refund(t.Context(), "k", 1))
		counter.requireCount("k", 1)
		testutil.RequireNoError(t, counter.Reset(t.Context(), "k"))
		counter.requireCount("k", 0)
	})
}

// It counts goroutines, so it runs alone.
func TestClose_LeaksNoGoroutineOrConnection(t *testing.T) {
	server := testserver.Start(t, testserver.Any)
	clients, goroutines := server.GetInfoField("connected_clients"), runtime.NumGoroutine()
	for _, scheme := range schemes {
		s := openStore(t, server.URL(scheme))
		counter := newCallCounter(t, s)
		defer s.Watch(bollard.Key{Kind: bollard.KindLock, Name: "n"}, make(chan struct{}, 1))()
		testutil.RequireNoError(t, counter.consume("k"))
		for _, err := range collectErrors(300, func(i int) error {
			if i == 150 {
				return s.Close()
			}
			return counter.consume("k")
		}) {
			if err != nil {
				testutil.RequireErrorContains(t, err, bollard.ErrClosed)
			}
		}
	}
	testutil.WaitUntil(t, "all goroutines and connections are closed", func() bool {
		return server.GetInfoField("connected_clients") == clients && runtime.NumGoroutine() <= goroutines
	})
}
