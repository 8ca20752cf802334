package queue

import (
	"context"
	"slices"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/errs"
)

// keyParts names a queue's own keys, in the order that lua/queue/dispatch.lua expects.
var keyParts = [...]string{"records", "bodies", "marks", "index", "low", "normal", "high", "critical"}

// What for_each_queue replies in place of a queue's result.
const (
	retryLaterReply    = 1
	corruptReplyPrefix = "!"
)

// queueLoadCost is the cost of a call that does little more than load its queue.
const queueLoadCost = 6 * dispatch.MinCallCost

// errScriptBudgetExceeded has the code TRYAGAIN, so that the dispatcher resends the call.
var errScriptBudgetExceeded = errs.Unavailable(transport.ServerError("TRYAGAIN the script reached its write budget on other queues"))

// getRegistryKey returns the key that lists a partition's queues, pauses and schedules.
func getRegistryKey(keys *bollard.Keys, partition int) string {
	return keys.PartitionPart(bollard.KindQueue, "", partition, "registry")
}

// queueRequest is a request's parameters and the queue that it applies to.
type queueRequest[Q any] struct {
	keys       *bollard.Keys
	queue      bollard.Key
	parameters Q
}

type queueCall[Q, R any] = dispatch.Call[queueRequest[Q], R]

// scriptSpec describes how calls are sent to a script that ends in for_each_queue.
type scriptSpec[Q, R any] struct {
	script                          *script.Script
	readOnly, durable, highPriority bool
	// canMerge reports whether two calls on one queue can share a request. If it is nil, none can.
	canMerge func(a, b *Q) bool
	// encode writes the request of merged calls. It may append arguments that the request refers to.
	encode func(e *wire.Encoder, args *[]string, calls []*queueCall[Q, R])
	// decode sets the results of merged calls. Its error fails them all.
	decode func(reply transport.Reply, calls []*queueCall[Q, R]) error
}

type operation[Q, R any] struct {
	dispatch.Operation[queueRequest[Q], R]
}

func newOperation[Q, R any](spec scriptSpec[Q, R]) *operation[Q, R] {
	return &operation[Q, R]{dispatch.Operation[queueRequest[Q], R]{
		Build: spec.buildCommand, ReadOnly: spec.readOnly, Durable: spec.durable, HighPriority: spec.highPriority,
		GroupCalls: spec.mergeCalls,
	}}
}

// The values of newUnmergedOperation's readOnly parameter.
const readOnly, readWrite = true, false

// newUnmergedOperation returns an operation in which each call is a request of its own.
func newUnmergedOperation[Q, R any](
	s *script.Script, readOnly bool, encode func(*wire.Encoder, *Q), decode func(transport.Reply) (R, error),
) *operation[Q, R] {
	return newOperation(scriptSpec[Q, R]{
		script: s, readOnly: readOnly,
		encode: func(e *wire.Encoder, _ *[]string, calls []*queueCall[Q, R]) { encode(e, &calls[0].Request.parameters) },
		decode: func(reply transport.Reply, calls []*queueCall[Q, R]) (err error) {
			calls[0].Reply, err = decode(reply)
			return err
		},
	})
}

func (o *operation[Q, R]) runCall(ctx context.Context, s *Store, queue bollard.Key, cost int, parameters Q) (R, error) {
	c := o.NewCall()
	c.Request, c.Partition, c.Cost = queueRequest[Q]{&s.Keys, queue, parameters}, queue.Partition(), cost
	return o.Do(ctx, s.Dispatcher, c)
}

func (spec scriptSpec[Q, R]) buildCommand(calls []*queueCall[Q, R]) (transport.Command, func(transport.Reply) error) {
	requests := spec.mergeCalls(calls)
	keys, args := make([]string, 0, len(requests)*(len(keyParts)+1)), make([]string, 3*len(requests))
	for i, merged := range requests {
		r := &merged[0].Request
		prefix := r.keys.Key(r.queue) // a stored key ends in its ID, which is empty here
		for _, part := range keyParts {
			keys = append(keys, prefix+part)
		}
		keys = append(keys, getRegistryKey(r.keys, merged[0].Partition))
		var e wire.Encoder
		spec.encode(&e, &args, merged)
		args[3*i], args[3*i+1], args[3*i+2] = r.queue.Name, r.keys.NamePrefix(r.queue.Kind, r.queue.Name), string(e)
	}
	return spec.script.NewCommand(keys, args...), func(reply transport.Reply) error {
		if len(reply.Items) != len(requests) {
			return wire.ErrBadReply
		}
		for i, merged := range requests {
			if err := spec.decodeReply(reply.Items[i], merged); err != nil {
				for _, c := range merged {
					c.Err = err
				}
			}
		}
		return nil
	}
}

func (spec scriptSpec[Q, R]) decodeReply(reply transport.Reply, calls []*queueCall[Q, R]) error {
	switch {
	case reply.Int == retryLaterReply:
		return errScriptBudgetExceeded
	case strings.HasPrefix(reply.Text, corruptReplyPrefix):
		return script.NewCorruptError(reply.Text)
	}
	return spec.decode(reply, calls)
}

// mergeCalls splits calls into those that share a request, without reordering the batch's slice.
func (spec scriptSpec[Q, R]) mergeCalls(calls []*queueCall[Q, R]) (requests [][]*queueCall[Q, R]) {
	for remaining := slices.Clone(calls); len(remaining) > 0; {
		first, merged, others := &remaining[0].Request, remaining[:1], []*queueCall[Q, R](nil)
		for _, c := range remaining[1:] {
			if spec.canMerge != nil && first.queue.Name == c.Request.queue.Name && spec.canMerge(&first.parameters, &c.Request.parameters) {
				merged = append(merged, c)
			} else {
				others = append(others, c)
			}
		}
		requests, remaining = append(requests, merged), others
	}
	return requests
}
