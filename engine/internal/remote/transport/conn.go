package transport

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// Errors of a command that did not reach the server, and that another connection may carry.
var (
	ErrStaleConnection = errors.New("the pooled connection was drained or closed while idle")
	ErrTooManyClients  = errors.New("max number of clients reached")
)

// conn is a connection of a [Dialer]. It fails with ErrStaleConnection instead of starting a
// request after it was drained, closed or dropped, so the request's outcome is known.
//
// A client marks the start of a request by setting a write deadline: go-redis always, and
// valkey-go only if the connection has no other request in flight.
type conn struct {
	net.Conn
	dialer          *Dialer
	addr            string
	openedAt        time.Time
	onFirstReply    func()
	firstReplyTimer *time.Timer // set for a seed

	hasReplied     atomic.Bool
	isDrained      atomic.Bool
	startsRequest  atomic.Bool  // the next Write starts a request
	needsPeerCheck atomic.Bool  // and the client has not checked whether the server closed the connection
	isBusy         atomic.Bool  // a reply is outstanding, or a Read is blocked
	idleSweeps     atomic.Int32 // sweeps of the Dialer since the last Read or Write
	isSubscribed   atomic.Bool

	// Each of these is a time.Duration. An age is a time relative to openedAt.
	deadlineAge  atomic.Int64 // of the current request; negative if it has none
	requestAge   atomic.Int64 // zero once the reply has started
	lastReplyAge atomic.Int64
	minRoundTrip atomic.Int64
}

func (c *conn) getAge() time.Duration { return time.Since(c.openedAt) }

// SetWriteDeadline is how go-redis starts a request, after its own check of the socket.
func (c *conn) SetWriteDeadline(t time.Time) error {
	c.startsRequest.Store(true)
	c.deadlineAge.Store(int64(t.Sub(c.openedAt)))
	return c.Conn.SetWriteDeadline(t)
}

// SetDeadline is how valkey-go starts a request.
func (c *conn) SetDeadline(t time.Time) error {
	c.startsRequest.Store(!t.IsZero())
	// Until the first reply, pending input may be a TLS session ticket.
	c.needsPeerCheck.Store(!t.IsZero() && c.hasReplied.Load())
	if !t.IsZero() {
		c.deadlineAge.Store(int64(t.Sub(c.openedAt)))
	}
	return c.Conn.SetDeadline(t)
}

func (c *conn) Write(p []byte) (int, error) {
	hasReader := c.isBusy.Swap(true)
	c.idleSweeps.Store(0)
	if c.startsRequest.Swap(false) {
		if c.isDrained.Load() || c.needsPeerCheck.Swap(false) && isClosedByPeer(c) ||
			!hasReader && c.isIdle() && !c.checkIdleConnection() {
			return 0, wrapForClient(ErrStaleConnection)
		}
		if c.requestAge.Store(int64(c.getAge())); isSubscribeRequest(p) {
			c.isSubscribed.Store(true)
		}
	}
	return c.Conn.Write(p)
}

// recordReply notes that data has arrived.
func (c *conn) recordReply() {
	age := int64(c.getAge())
	c.lastReplyAge.Store(age)
	if requestAge, minimum := c.requestAge.Swap(0), c.minRoundTrip.Load(); requestAge != 0 && (minimum == 0 || age-requestAge < minimum) {
		c.minRoundTrip.Store(age - requestAge)
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.isBusy.Store(true)
	n, err := c.Conn.Read(p)
	c.isBusy.Store(false)
	c.idleSweeps.Store(0)
	if n == 0 {
		return n, err
	}
	if c.recordReply(); c.hasReplied.Load() {
		return n, err
	}
	// The server closes the connection after this reply. go-redis would take it for the reply
	// of a server that lacks HELLO, and report only the EOF that follows.
	if bytes.HasPrefix(p[:n], []byte("-ERR max number of clients")) {
		return 0, wrapForClient(ErrTooManyClients)
	}
	if c.hasReplied.Store(true); c.firstReplyTimer != nil {
		c.firstReplyTimer.Stop()
	}
	if c.onFirstReply != nil {
		c.onFirstReply()
	}
	return n, err
}

// wrapForClient adds a layer to err, because go-redis removes one from the error of a handshake.
func wrapForClient(err error) error { return fmt.Errorf("%w", err) }

// closeIfIdle closes c unless a request is in flight. It sets isDrained before it reads isBusy,
// and Write does the reverse, so a request that starts concurrently is either seen or rejected.
func (c *conn) closeIfIdle() {
	if c.isDrained.Store(true); !c.isBusy.Load() && c.idleSweeps.Load() > idleSweepCount {
		_ = c.Close()
	}
}

func (c *conn) Close() error {
	if c.firstReplyTimer != nil {
		c.firstReplyTimer.Stop()
	}
	c.dialer.removeConn(c)
	return c.Conn.Close()
}

// SyscallConn exposes the socket, so that a client can detect that the server has closed it.
func (c *conn) SyscallConn() (syscall.RawConn, error) { return c.Conn.(syscall.Conn).SyscallConn() }
