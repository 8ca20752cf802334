package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// DialFunc opens a connection to addr.
type DialFunc func(ctx context.Context, addr string) (net.Conn, error)

// Dialer opens and tracks the connections of a client that the engine created. The client still
// pools them; the Dialer decides when one must not be used again, identically for both clients.
//
// In its methods, an empty addr means every address.
type Dialer struct {
	// IdleTimeout is how long a connection may stay unused before it is closed. That shrinks the
	// pool.
	IdleTimeout time.Duration

	dial               DialFunc
	timeout            time.Duration
	idleChecksResumeAt atomic.Pointer[time.Time]

	mu           sync.Mutex // guards the fields below
	conns        map[*conn]struct{}
	seedTimeouts map[string]time.Duration
	sweepTimer   *time.Timer // nil while there is no connection
}

const defaultIdleTimeout = 30 * time.Second

// NewDialer returns a Dialer whose dials take at most timeout. If there are several seeds
// (sentinels or Cluster nodes), each gets an equal share of timeout for its dial and first
// reply, so that a silent one leaves time for the next.
func NewDialer(dial DialFunc, seeds []string, timeout time.Duration) *Dialer {
	d := &Dialer{
		IdleTimeout: defaultIdleTimeout, dial: dial, timeout: timeout,
		conns: map[*conn]struct{}{}, seedTimeouts: map[string]time.Duration{},
	}
	if len(seeds) > 1 {
		for _, addr := range seeds {
			d.seedTimeouts[addr] = timeout / time.Duration(len(seeds))
		}
	}
	return d
}

// Dial opens a tracked connection. onFirstReply, unless it is nil, is called when the server
// first sends data on it.
func (d *Dialer) Dial(ctx context.Context, addr string, onFirstReply func()) (net.Conn, error) {
	d.mu.Lock()
	timeout, isSeed := d.seedTimeouts[addr]
	d.mu.Unlock()
	if !isSeed {
		timeout = d.timeout
	}
	deadline := time.Now().Add(timeout)
	dialCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	socket, err := d.dial(dialCtx, addr)
	if err != nil {
		if isSeed && ctx.Err() == nil && !time.Now().Before(deadline) {
			d.extendSeedTimeout(addr)
		}
		return nil, err
	}
	c := &conn{Conn: socket, dialer: d, addr: addr, openedAt: time.Now(), onFirstReply: onFirstReply}
	if isSeed {
		c.firstReplyTimer = time.AfterFunc(time.Until(deadline), func() {
			d.extendSeedTimeout(addr)
			_ = socket.Close()
		})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns[c] = struct{}{}; d.sweepTimer == nil {
		d.sweepTimer = time.AfterFunc(d.IdleTimeout/idleSweepCount, d.closeIdle)
	}
	return c, nil
}

// extendSeedTimeout lengthens a seed's share after it expired, so that a link on which no share
// is enough still connects.
func (d *Dialer) extendSeedTimeout(addr string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.seedTimeouts[addr] = min(d.seedTimeouts[addr]*5/4, d.timeout)
}

// removeConn stops tracking c.
func (d *Dialer) removeConn(c *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if delete(d.conns, c); len(d.conns) == 0 && d.sweepTimer != nil {
		d.sweepTimer.Stop()
		d.sweepTimer = nil
	}
}

func (d *Dialer) listConns(addr string) (conns []*conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for c := range d.conns {
		if addr == "" || c.addr == addr {
			conns = append(conns, c)
		}
	}
	return conns
}

// CountConnections returns the number of open connections to addr on which the server has replied.
func (d *Dialer) CountConnections(addr string) (count int) {
	for _, c := range d.listConns(addr) {
		if c.hasReplied.Load() {
			count++
		}
	}
	return count
}

// Drain makes the connections to addr that were opened before cutoff start no further request.
// Requests in flight are not interrupted.
func (d *Dialer) Drain(addr string, cutoff time.Time) {
	for _, c := range d.listConns(addr) {
		if c.openedAt.Before(cutoff) {
			c.isDrained.Store(true)
		}
	}
}

// DrainIfReachable drains the connections to each address, among addr, that accepts a new
// connection. It is for a timeout: behind one DNS name, the old connections may lead to a host
// that is gone while new ones reach its successor.
func (d *Dialer) DrainIfReachable(ctx context.Context, addr string) {
	cutoff, addrs := time.Now(), map[string]struct{}{}
	for _, c := range d.listConns(addr) {
		addrs[c.addr] = struct{}{}
	}
	var wg sync.WaitGroup
	for addr := range addrs {
		wg.Go(func() {
			if socket, err := d.dial(ctx, addr); err == nil {
				d.Drain(addr, cutoff)
				_ = socket.Close()
			}
		})
	}
	wg.Wait()
}

// idleSweepCount is the number of sweeps per IdleTimeout.
const idleSweepCount = 3

// closeIdle closes the connections that have been unused for IdleTimeout. The client
// discards such a connection when it next takes it from its pool.
func (d *Dialer) closeIdle() {
	for _, c := range d.listConns("") {
		if c.idleSweeps.Add(1) > idleSweepCount {
			c.closeIfIdle()
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.sweepTimer != nil {
		d.sweepTimer.Reset(d.IdleTimeout / idleSweepCount)
	}
}

// IsDialError reports whether err is a failure to connect.
func IsDialError(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial"
}
