// Package dispatch sends the commands of every operation family to the right primary. It
// batches concurrent calls, tracks the topology and each node's health, classifies errors, and
// keeps the subscription for notifications.
package dispatch

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// DefaultTimeout bounds a call unless Options.Timeout is set.
const DefaultTimeout = 3 * time.Second

// Options has the fields of the engines' Options.
type Options struct {
	Prefix        string
	Timeout       time.Duration
	AllowEviction bool
	Logger        *slog.Logger
}

// DefaultPoolSize is the number of round trips that may be in flight to one primary.
const DefaultPoolSize = 10

// Pool describes the connections of a transport. The zero value is for the user's own client.
type Pool struct {
	Dialer *transport.Dialer
	Size   int
}

// Dispatcher is the state that the operation families of one store share.
type Dispatcher struct {
	Transport     transport.Transport
	Keys          bollard.Keys
	Timeout       time.Duration
	AllowEviction bool
	logger        *slog.Logger // if nil, slog.Default is looked up for each line

	dialer   *transport.Dialer // nil on the user's own client
	poolSize int               // slots of each node's scheduler

	topology  atomic.Pointer[Topology] // nil until the first call has connected
	discovery sharedTask
	seedNode  *Node // the only node of a non-Cluster server; otherwise it tracks health until the topology is loaded
	listener  listener

	// lifetimeCtx is canceled when Close starts. Background work runs under it.
	lifetimeCtx    context.Context
	cancelLifetime context.CancelFunc
	closeMu        sync.RWMutex // read-locked by registerWork, and write-locked to cancel lifetimeCtx
	activeWork     sync.WaitGroup
	closeOnce      func() error
}

// New returns a dispatcher over t. It does no I/O and starts no goroutine. op names the
// caller in errors.
func New(op string, t transport.Transport, pool Pool, o Options) (*Dispatcher, error) {
	keys, keysErr := bollard.NewKeys(o.Prefix)
	timeout, timeoutErr := validate.DurationOrDefault("Timeout", o.Timeout, DefaultTimeout)
	if err := cmp.Or(keysErr, timeoutErr); err != nil {
		return nil, &bollard.Error{Op: op, Err: err}
	}
	s := &Dispatcher{Transport: t, Keys: keys, Timeout: timeout, AllowEviction: o.AllowEviction, logger: o.Logger}
	s.dialer, s.poolSize = pool.Dialer, cmp.Or(pool.Size, DefaultPoolSize)
	s.seedNode = s.newNode("", false)
	s.lifetimeCtx, s.cancelLifetime = context.WithCancel(context.Background())
	s.closeOnce = sync.OnceValue(func() error {
		s.closeMu.Lock()
		s.cancelLifetime()
		s.closeMu.Unlock()
		s.activeWork.Wait()
		s.listener.hub.NotifyAll(s.listener.hub.Channels()...)
		return errs.Wrap("Close", bollard.Key{}, t.Close())
	})
	return s, nil
}

// Close implements [bollard.Store].
func (s *Dispatcher) Close() error { return s.closeOnce() }

// registerWork registers work that Close must wait for. It reports false if the store is closed.
// Otherwise the caller must call s.activeWork.Done.
func (s *Dispatcher) registerWork() bool {
	s.closeMu.RLock()
	defer s.closeMu.RUnlock()
	if s.lifetimeCtx.Err() != nil {
		return false
	}
	s.activeWork.Add(1)
	return true
}

// RunInBackground runs f in a goroutine that Close waits for, unless the store is closed.
func (s *Dispatcher) RunInBackground(f func()) bool {
	if !s.registerWork() {
		return false
	}
	go func() {
		defer s.activeWork.Done()
		f()
	}()
	return true
}

func (s *Dispatcher) getLogger() *slog.Logger { return cmp.Or(s.logger, slog.Default()) }

// CancelOnClose calls cancel when the store starts to close, unless stop is called first.
func (s *Dispatcher) CancelOnClose(cancel context.CancelFunc) (stop func() bool) {
	return context.AfterFunc(s.lifetimeCtx, cancel)
}

// Ping implements [bollard.Store].
func (s *Dispatcher) Ping(ctx context.Context) error {
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	t, err := s.GetTopology(ctx)
	if err == nil {
		err = cmp.Or(MapConcurrently(t.Nodes, func(n *Node) error {
			_, err := n.SendCommand(ctx, transport.Command{Name: "PING"})
			return err
		})...)
	}
	return errs.Wrap("Ping", bollard.Key{}, err)
}

// WithTimeout limits ctx to the engine's timeout.
func (s *Dispatcher) WithTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return s.WithTimeoutFrom(ctx, time.Now())
}

// WithTimeoutFrom limits ctx to the engine's timeout, counted from start, so that all round trips
// of a call share one timeout.
func (s *Dispatcher) WithTimeoutFrom(ctx context.Context, start time.Time) (context.Context, context.CancelFunc) {
	return context.WithDeadlineCause(ctx, start.Add(s.Timeout), errTimeout)
}

// MapConcurrently runs f on all items at once, and returns its results in their order.
func MapConcurrently[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var wg sync.WaitGroup
	for i := 1; i < len(items); i++ {
		wg.Go(func() { results[i] = f(items[i]) })
	}
	if len(items) > 0 {
		results[0] = f(items[0])
	}
	wg.Wait()
	return results
}
