package engine_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

// schemes has one URL scheme for each network engine.
var schemes = []string{"redis", "valkey"}

func TestMain(m *testing.M) {
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// runOnBothEngines runs test with each scheme.
func runOnBothEngines(t *testing.T, test func(t *testing.T, scheme string)) {
	t.Parallel()
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, scheme)
		})
	}
}

// storeFactory creates a store for the standalone server at addr.
type storeFactory func(t *testing.T, addr string, timeout time.Duration) bollard.Store

// runOnEveryClient runs test with each engine, on its own client and on a user's
// client with default settings.
func runOnEveryClient(t *testing.T, test func(*testing.T, storeFactory)) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		t.Run("URL", func(t *testing.T) {
			test(t, func(t *testing.T, addr string, timeout time.Duration) bollard.Store {
				return openStore(t, scheme+"://"+addr+"?timeout="+timeout.String())
			})
		})
		t.Run("user client", func(t *testing.T) {
			test(t, func(t *testing.T, addr string, timeout time.Duration) bollard.Store {
				return newUserClientStore(t, scheme, addr, false, redis.Options{Timeout: timeout})
			})
		})
	})
}

// testTimeout is a timeout that a loaded machine does not reach.
const testTimeout = 20 * time.Second

func openStore(t *testing.T, url string) bollard.Store {
	t.Helper()
	s, err := engine.Open(url)
	return closeOnCleanup(t, s, err)
}

func newUserClientStore(t *testing.T, scheme, addr string, cluster bool, o redis.Options) bollard.Store {
	t.Helper()
	if scheme == "redis" {
		client := goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: []string{addr}, IsClusterMode: cluster})
		t.Cleanup(func() { _ = client.Close() })
		s, err := redis.New(client, o)
		return closeOnCleanup(t, s, err)
	}
	client, err := valkeygo.NewClient(valkeygo.ClientOption{InitAddress: []string{addr}})
	testutil.RequireNoError(t, err)
	t.Cleanup(client.Close)
	s, err := valkey.New(client, valkey.Options(o))
	return closeOnCleanup(t, s, err)
}

func closeOnCleanup(t *testing.T, s bollard.Store, err error) bollard.Store {
	t.Helper()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { testutil.RequireNoError(t, s.Close()) })
	return s
}

const windowLimit = 1000

// callCounter is a limiter that counts the calls that reach it.
type callCounter struct {
	*limiter.Limiter
	t *testing.T
}

func newCallCounter(t *testing.T, s bollard.Store) callCounter {
	t.Helper()
	l, err := limiter.New(s, "meter", limiter.IndividualFixedWindow{Limit: windowLimit, Window: time.Hour})
	testutil.RequireNoError(t, err)
	return callCounter{l, t}
}

func (c callCounter) consume(key string) error {
	_, err := c.Allow(c.t.Context(), key)
	return err
}

// requireCount requires that exactly n calls have run on key.
func (c callCounter) requireCount(key string, n int64) {
	c.t.Helper()
	r, err := c.Peek(c.t.Context(), key)
	if testutil.RequireNoError(c.t, err); windowLimit-r.Remaining != n {
		c.t.Fatalf("%d calls ran on %q, expected %d", windowLimit-r.Remaining, key, n)
	}
}

// requireWorkingStore requires that s can write a key and read it back.
func requireWorkingStore(t *testing.T, s bollard.Store) {
	t.Helper()
	testutil.RequireNoError(t, s.Ping(t.Context()))
	counter := newCallCounter(t, s)
	testutil.RequireNoError(t, counter.Reset(t.Context(), "works"))
	testutil.RequireNoError(t, counter.consume("works"))
	counter.requireCount("works", 1)
}

// collectErrors returns the errors of n calls made at once.
func collectErrors(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = call(i) })
	}
	wg.Wait()
	return errs
}

// logRecorder collects a logger's lines.
type logRecorder struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logRecorder) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logRecorder) countOccurrences(message string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), message)
}

func (b *logRecorder) newLogger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }
