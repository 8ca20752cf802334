package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// batch is calls of one operation to one node, whatever their request and reply types.
type batch interface {
	// removeLateCalls fails and removes the calls whose context is done, or that have too little
	// time after now for roundTrip. It returns the number of calls that remain.
	removeLateCalls(n *Node, now time.Time, roundTrip time.Duration) int
	// getCallCount returns the number of calls.
	getCallCount() int
	// appendCommands encodes the calls that have no result yet.
	appendCommands(n *Node, commands []transport.Command) []transport.Command
	// readReplies decodes the batch's own commands from the start of commands, and returns the
	// others. A call that gets no result is encoded again by the next appendCommands.
	readReplies(commands []transport.Command) []transport.Command
}

// callBatch implements batch.
type callBatch[Q, R any] struct {
	operation *Operation[Q, R]
	calls     []*Call[Q, R]
	// parts has the calls of each command of the next or current round trip, and readers the
	// decoder of each command.
	parts     [][]*Call[Q, R]
	readers   []func(transport.Reply) error
	isEncoded bool

	// Storage for parts and readers while there is one command.
	firstPart   [1][]*Call[Q, R]
	firstReader [1]func(transport.Reply) error
}

func (b *callBatch[Q, R]) removeLateCalls(n *Node, now time.Time, roundTrip time.Duration) int {
	b.calls = slices.DeleteFunc(b.calls, func(c *Call[Q, R]) bool {
		if c.ctx.Err() != nil {
			c.Err = errs.Unavailable(GetContextError(c.ctx))
		} else if n.dispatcher.Timeout-now.Sub(c.start) < n.latency.getMinimum() {
			c.Err = errs.Unavailable(errTimeout)
		} else if deadline, ok := c.ctx.Deadline(); ok {
			c.Err = n.checkDeadline(deadline.Sub(now), roundTrip)
		}
		return c.Err != nil
	})
	return len(b.calls)
}

func (b *callBatch[Q, R]) getCallCount() int { return len(b.calls) }

func failCalls[Q, R any](calls []*Call[Q, R], err error) {
	for _, c := range calls {
		c.Reply, c.Err = *new(R), err
	}
}

func (b *callBatch[Q, R]) appendCommands(n *Node, commands []transport.Command) []transport.Command {
	if !b.isEncoded {
		b.isEncoded, b.parts = true, append(b.firstPart[:0], b.calls)
		if len(b.calls) > 1 && n.isSharded.Load() {
			b.parts = splitCallsByPartition(b.calls)
		}
	}
	b.readers = b.firstReader[:0]
	for _, part := range b.parts {
		command, read := b.operation.Build(part)
		command.ReadOnly = b.operation.ReadOnly
		commands, b.readers = append(commands, command), append(b.readers, read)
	}
	return commands
}

func splitCallsByPartition[Q, R any](calls []*Call[Q, R]) [][]*Call[Q, R] {
	return SplitByPartition(calls, func(c *Call[Q, R]) int { return c.Partition })
}

func (b *callBatch[Q, R]) readReplies(commands []transport.Command) []transport.Command {
	var retries [][]*Call[Q, R]
	for i, part := range b.parts {
		err := commands[i].Err
		if err == nil {
			err = b.readers[i](commands[i].Reply)
		}
		if err == nil {
			continue
		}
		if smallerParts := b.splitRejected(part, err); len(smallerParts) > 1 {
			retries = append(retries, smallerParts...)
		} else {
			failCalls(part, err)
		}
	}
	commands, b.parts = commands[len(b.parts):], retries
	return commands
}

// splitRejected divides calls whose command the server rejected because of where its keys are.
// During a slot migration, one migrated key rejects the whole command. So does, on a sharded
// server behind one endpoint, a key of another partition, or one that the server hashes by a
// brace in the user's key. It returns nil for any other error.
func (b *callBatch[Q, R]) splitRejected(calls []*Call[Q, R], err error) [][]*Call[Q, R] {
	if HasErrorCode(err, "CROSSSLOT") {
		if parts := splitCallsByPartition(calls); len(parts) > 1 {
			return parts
		}
	} else if !IsSlotMigrating(err) {
		return nil
	}
	if b.operation.GroupCalls != nil {
		return b.operation.GroupCalls(calls)
	}
	return slices.Collect(slices.Chunk(calls, 1))
}

// sendBatches sends batches as one pipeline, and sets the result of each of their calls.
func (n *Node) sendBatches(ctx context.Context, batches ...batch) {
	for {
		var commands []transport.Command
		for _, b := range batches {
			commands = b.appendCommands(n, commands)
		}
		if len(commands) == 0 {
			return
		}
		n.sendPipeline(ctx, commands, n.dispatcher.Transport.Do)
		for _, b := range batches {
			commands = b.readReplies(commands)
		}
	}
}
