package transport

import (
	"bytes"
	"regexp"
	"time"
)

// A NAT or a load balancer can drop an idle connection without a reset. A request on it would get
// no reply, and a write could not be resent. So an idle connection must first answer PING.
const (
	// idleCheckThreshold is how long a connection may be idle and still be used without PING.
	idleCheckThreshold = time.Second
	// minPingTimeout is the timeout of that PING on a fast link, if the request's deadline allows.
	minPingTimeout = 100 * time.Millisecond
	// maxSchedulingDelay is the usual bound on this process's delay in reading a reply.
	maxSchedulingDelay = 5 * time.Millisecond
)

// subscribePattern matches a request after which the server sends messages at any time.
var subscribePattern = regexp.MustCompile(`(?i)^\*\d+\r\n\$\d+\r\n[ps]?subscribe\r\n`)

// isSubscribeRequest reports whether request starts with a SUBSCRIBE command.
func isSubscribeRequest(request []byte) bool {
	// Only a name of 9 or 10 bytes reaches the slower pattern.
	_, name, _ := bytes.Cut(request, []byte("$"))
	return (bytes.HasPrefix(name, []byte("9")) || bytes.HasPrefix(name, []byte("10"))) && subscribePattern.Match(request)
}

// isIdle reports whether c is a pooled connection that has had no reply for idleCheckThreshold.
func (c *conn) isIdle() bool {
	return c.getAge()-time.Duration(c.lastReplyAge.Load()) >= idleCheckThreshold && c.hasReplied.Load() && !c.isSubscribed.Load()
}

// checkIdleConnection reports whether an idle connection may carry a request. If it does not answer
// PING, the other idle connections to its address are drained too. PING gets at most a third of the
// request's time, so that a new connection can still carry the request. If that is too short to
// tell a dropped connection from a live one, no PING is sent.
func (c *conn) checkIdleConnection() bool {
	deadline, roundTrip := c.openedAt.Add(time.Duration(c.deadlineAge.Load())), time.Duration(c.minRoundTrip.Load())
	timeout := min(max(4*roundTrip, minPingTimeout), time.Until(deadline)/3)
	if timeout < 2*roundTrip+maxSchedulingDelay || c.dialer.areIdleChecksSuspended() {
		return true
	}
	if c.sendPing(timeout) {
		return c.SetReadDeadline(deadline) == nil
	}
	for _, other := range c.dialer.listConns(c.addr) {
		if other.isIdle() {
			other.isDrained.Store(true)
		}
	}
	return false
}

// sendPing reports whether the server replies to PING within timeout. An error reply counts.
func (c *conn) sendPing(timeout time.Duration) bool {
	if _, err := c.Conn.Write([]byte("*1\r\n$4\r\nPING\r\n")); err != nil || c.SetReadDeadline(time.Now().Add(timeout)) != nil {
		return false
	}
	for buffer := make([]byte, 256); ; {
		n, err := c.Conn.Read(buffer)
		if err != nil {
			return false
		}
		if end := bytes.IndexByte(buffer[:n], '\n'); end >= 0 {
			return end == n-1
		}
	}
}

// SuspendIdleChecks makes idle connections carry requests without PING until deadline. It is for a
// call that has time for one round trip, but not for two.
func (d *Dialer) SuspendIdleChecks(deadline time.Time) { d.idleChecksResumeAt.Store(&deadline) }

func (d *Dialer) areIdleChecksSuspended() bool {
	resumeAt := d.idleChecksResumeAt.Load()
	return resumeAt != nil && time.Now().Before(*resumeAt)
}
