package lock_test

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestMain(m *testing.M) {
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if url := os.Getenv(contenderVariable); url != "" {
		runContender(url, os.Args[1])
	}
	m.Run()
}

// leaseCall is the signature of each lease operation.
type leaseCall func(context.Context, bollard.LeaseRequest) (bollard.LeaseReply, error)

// faultyStore is one process's view of a store, with injected faults.
type faultyStore struct {
	bollard.Store
	// fault, if it is set, makes each acquire and extend by calling send, or not.
	fault              func(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error)
	dropsNotifications bool // it gets no notifications
}

func (l *faultyStore) sendWithFault(ctx context.Context, r bollard.LeaseRequest, send leaseCall) (bollard.LeaseReply, error) {
	if l.fault == nil {
		return send(ctx, r)
	}
	return l.fault(ctx, r, send)
}

func (l *faultyStore) LeaseAcquire(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return l.sendWithFault(ctx, r, l.Store.LeaseAcquire)
}

func (l *faultyStore) LeaseExtend(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return l.sendWithFault(ctx, r, l.Store.LeaseExtend)
}

func (l *faultyStore) Watch(key bollard.Key, wake chan<- struct{}) func() {
	if l.dropsNotifications {
		return func() {}
	}
	return l.Store.Watch(key, wake)
}

// fakeTimeFixture is a memory store in fake time, and a locker with the defaults.
type fakeTimeFixture struct {
	*testing.T
	*lock.Locker
	ctx   context.Context
	store *memory.Store
	start time.Time
}

func runInFakeTime(t *testing.T, testCases map[string]func(*fakeTimeFixture)) {
	t.Parallel()
	for name, check := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := memory.New(memory.Options{})
				defer s.Close()
				check(&fakeTimeFixture{t, newLocker(s, lock.Options{}), t.Context(), s, time.Now()})
			})
		})
	}
}

func newLocker(s bollard.Store, o lock.Options) *lock.Locker {
	return testutil.Must(lock.New(s, "n", o))
}

// requireElapsed expects the time since the start to be from minimum to maximum.
func (b *fakeTimeFixture) requireElapsed(minimum, maximum time.Duration) {
	b.Helper()
	if d := time.Since(b.start); d < minimum || d > maximum {
		b.Fatalf("%v elapsed, expected %v to %v", d, minimum, maximum)
	}
}

// runOnNetworkEngines runs test with each scheme.
func runOnNetworkEngines(t *testing.T, test func(t *testing.T, scheme string)) {
	t.Parallel()
	for _, scheme := range []string{"redis", "valkey"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, scheme)
		})
	}
}

// openStore returns a store whose timeout a loaded machine does not reach.
func openStore(t *testing.T, url string) bollard.Store {
	separator := "?"
	if strings.Contains(url, "?") {
		separator = "&"
	}
	s := testutil.Must(engine.Open(url + separator + "timeout=20s"))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// longTTLOptions has leases that outlast a test.
var longTTLOptions = lock.Options{TTL: time.Hour}

// countFields counts the fields with prefix in all of a server's hashes: k for the keys
// that are held, w for waiters.
func countFields(s *testserver.Server, prefix string) (n int) {
	for _, key := range s.ListKeys() {
		if !strings.HasSuffix(key, "/leases:") {
			continue
		}
		for _, field := range testutil.Must(s.Client.HKeys(context.Background(), key).Result()) {
			if strings.HasPrefix(field, prefix) {
				n++
			}
		}
	}
	return n
}
