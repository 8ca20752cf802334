package dispatch

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/retry"
)

// sendFunc is [transport.Transport.Do], or DoOn bound to a key.
type sendFunc func(context.Context, []transport.Command)

func hasFailed(c transport.Command) bool { return c.Err != nil }

// sendWithResends runs commands, and resends those that failed because of their connection and
// are safe to send again.
func (n *Node) sendWithResends(ctx context.Context, commands []transport.Command, send sendFunc) {
	start := time.Now()
	if send(ctx, commands); !slices.ContainsFunc(commands, hasFailed) {
		if commands[len(commands)-1].Name != "WAIT" {
			n.latency.recordSample(time.Since(start), n.scheduler.callerCount.Load())
		}
		return
	}
	dialer := n.dispatcher.dialer

	// After a failover behind one address, the old connections lead to a replica. After a NAT
	// dropped one idle connection, it has probably dropped the others.
	needsNewConnection := func(c *transport.Command) bool {
		return dialer != nil && HasErrorCode(c.Err, "READONLY") || !c.Unsent && isDisconnect(c.Err)
	}
	n.resendUnsent(ctx, commands, send)
	if dialer != nil && slices.ContainsFunc(commands, func(c transport.Command) bool { return needsNewConnection(&c) }) {
		dialer.Drain(n.Addr, time.Now())
	}
	if resendIf(ctx, commands, send, func(c *transport.Command) bool {
		return needsNewConnection(c) && (c.ReadOnly || !isDisconnect(c.Err))
	}) {
		n.resendUnsent(ctx, commands, send)
	}
}

// resendUnsent resends the commands that found no usable connection, for as long as ctx allows.
func (n *Node) resendUnsent(ctx context.Context, commands []transport.Command, send sendFunc) {
	isStale := func(c *transport.Command) bool { return errors.Is(c.Err, transport.ErrStaleConnection) }
	for delays := retry.NewBackoff(time.Millisecond, 50*time.Millisecond); ; {
		if resendIf(ctx, commands, send, isStale) {
			continue
		}
		if !slices.ContainsFunc(commands, func(c transport.Command) bool { return n.isOverClientLimit(&c) }) ||
			WaitToRetry(ctx, delays.NextBackOff()) != nil || !resendIf(ctx, commands, send, n.isOverClientLimit) {
			return
		}
	}
}

// isOverClientLimit reports whether c failed because the server accepts no more connections. Under
// TLS a server closes such a connection without a message, so that is assumed if it keeps others.
func (n *Node) isOverClientLimit(c *transport.Command) bool {
	dialer := n.dispatcher.dialer
	return errors.Is(c.Err, transport.ErrTooManyClients) || HasErrorCode(c.Err, "max number of clients") ||
		c.Unsent && isDisconnect(c.Err) && dialer != nil && dialer.CountConnections(n.Addr) > 0
}

// isDisconnect reports whether err means that the peer closed or reset the connection.
func isDisconnect(err error) bool {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true
	}
	op, ok := errors.AsType[*net.OpError](err)
	for ok && op.Op == "dial" { // a TLS handshake's error is inside
		op, ok = errors.AsType[*net.OpError](op.Err)
	}
	return ok && (op.Op == "read" || op.Op == "write") && !op.Timeout()
}

// resendIf sends again, as one pipeline, each failed command that shouldResend accepts, and
// reports whether it sent any. shouldResend may modify a command that it accepts. If ctx is done,
// those commands keep their error.
func resendIf(ctx context.Context, commands []transport.Command, send sendFunc, shouldResend func(*transport.Command) bool) bool {
	var retries []transport.Command
	var indexes []int
	for i := range commands {
		if c := &commands[i]; c.Err != nil && ctx.Err() == nil && shouldResend(c) {
			retries, indexes = append(retries, *c), append(indexes, i)
			last := &retries[len(retries)-1]
			last.Err, last.Unsent = nil, false
		}
	}
	if retries == nil {
		return false
	}
	send(ctx, retries)
	for i, index := range indexes {
		commands[index] = retries[i]
	}
	return true
}

// resendWithSource resends with EVAL each script that the server rejected with NOSCRIPT. Such a
// script has not run. A restart, a failover or SCRIPT FLUSH can empty the script cache at any time.
func resendWithSource(ctx context.Context, commands []transport.Command, send sendFunc) {
	lacksSource := func(c *transport.Command) bool { return c.Origin != nil && HasErrorCode(c.Err, "NOSCRIPT") }
	resendIf(ctx, commands, send, func(c *transport.Command) bool {
		if !lacksSource(c) {
			return false
		}
		c.Name, c.Script = "EVAL", c.Origin.Source()
		return true
	})
	for i := range commands {
		if c := &commands[i]; lacksSource(c) && ctx.Err() != nil {
			c.Err, c.Unsent = ctx.Err(), true
		}
	}
}
