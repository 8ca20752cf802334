package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

var (
	errTimeout      = fmt.Errorf("no reply within the engine's timeout: %w", context.DeadlineExceeded)
	errDialCanceled = errors.New("the dial was canceled by a concurrent call")
	errClusterNode  = errs.Invalidf("the server is a Cluster node; add cluster=true to the URL, or use a Cluster client")
)

// rejectionCodes are the prefixes of the error replies that mean that a command did not run.
var rejectionCodes = []string{
	"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "NOREPLICAS", "BUSY",
	"OOM", "MISCONF", "NOAUTH", "WRONGPASS", "NOPERM", "NOSCRIPT", "DENIED", "AUTH", "max number of clients",
	"unknown command", "DB index",
}

// isRejection reports whether err is an error reply that means that the command did not run.
func isRejection(err error) bool {
	return slices.ContainsFunc(rejectionCodes, func(code string) bool { return HasErrorCode(err, code) })
}

// HasErrorCode reports whether err is an error reply that starts with code and did
// not come from inside a script.
func HasErrorCode(err error, code string) bool {
	if err == nil {
		return false
	}
	reply, ok := errors.AsType[transport.ServerError](err)
	return ok && strings.HasPrefix(strings.TrimPrefix(string(reply), "ERR "), code) &&
		!strings.Contains(string(reply), "user_script")
}

// classifyError converts c.Err to one of Bollard's errors. If c is read-only, a missing reply is
// ErrUnavailable instead of ErrOutcomeUnknown.
func (n *Node) classifyError(ctx context.Context, c *transport.Command) error {
	cause := n.dispatcher.redactKeys(c)
	hasCode := func(code string) bool { return HasErrorCode(cause, code) }
	switch {
	case hasCode("OOM"):
		return fmt.Errorf("%w: %w", bollard.ErrFull, cause)
	case !n.IsCluster && slices.ContainsFunc([]string{"MOVED", "SELECT is not allowed"}, hasCode):
		return errClusterNode
	case hasCode("CROSSSLOT"):
		n.isSharded.Store(true)
		return errs.Invalidf("the server puts the keys of one call in different slots; "+
			"if it hashes by the last brace in a key, remove { and } from the key: %w", cause)
	case isRejection(cause), errors.Is(cause, transport.ErrTooManyClients):
		return errs.Unavailable(cause)
	}
	reply, replied := errors.AsType[transport.ServerError](cause)
	if replied && c.Origin != nil && strings.Contains(string(reply), "user_script") {
		return c.Origin.ExplainError(reply.Error(), c.ReadOnly)
	}
	if !replied {
		cause = explainFailure(ctx, cause)
	}
	return newNoReplyError(cause, !c.Unsent && !c.ReadOnly && !errors.Is(c.Err, transport.ErrStaleConnection))
}

// explainFailure returns the cause to report for err, a connection failure under ctx. It is the
// unwrapped error of a context only if the caller ended the call: that is how [errs.Unavailable]
// distinguishes the caller's deadline from the engine's timeout.
func explainFailure(ctx context.Context, err error) error {
	reason := GetContextError(ctx)
	switch {
	case errors.Is(reason, errTimeout):
		return fmt.Errorf("%w (%w)", reason, err)
	case reason != nil:
		return reason
	case errors.Is(err, context.DeadlineExceeded): // a timeout inside the client
		return fmt.Errorf("connection timed out: %w", err)
	case errors.Is(err, context.Canceled): // valkey-go shares one dial error among concurrent calls
		return errDialCanceled
	}
	return err
}

// redactKeys returns c.Err. If that is an error reply, each of the command's keys in it is
// replaced by its hash, because stored keys contain the user's key. A queue's keys contain only
// its name, and are left readable.
func (s *Dispatcher) redactKeys(c *transport.Command) error {
	reply, ok := errors.AsType[transport.ServerError](c.Err)
	if !ok {
		return c.Err
	}
	text, queuePrefix := string(reply), s.Keys.Prefix(bollard.KindQueue)
	// The longest key goes first, since one key can be a prefix of another.
	for _, key := range slices.SortedFunc(slices.Values(c.Keys), func(a, b string) int { return len(b) - len(a) }) {
		if !strings.HasPrefix(key, queuePrefix) {
			text = strings.ReplaceAll(text, newlineReplacer.Replace(key), bollard.HashKey(key))
		}
	}
	return transport.ServerError(text)
}

// newlineReplacer changes a key as a server does when it includes it in an error reply.
var newlineReplacer = strings.NewReplacer("\r", " ", "\n", " ")

// newNoReplyError returns the error of a call that received no reply.
func newNoReplyError(cause error, mayHaveRun bool) error {
	if mayHaveRun {
		return fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, cause)
	}
	return errs.Unavailable(cause)
}

// GetContextError returns why ctx is done, or nil. The result is the engine's timeout, a failover,
// or else the unwrapped ctx.Err() of the caller. A socket deadline can fire slightly before the
// context's timer, so it waits for that timer once the deadline has passed.
func GetContextError(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	if cause := context.Cause(ctx); errors.Is(cause, errTimeout) || errors.Is(cause, errPrimaryReplaced) {
		return cause
	}
	return ctx.Err()
}
