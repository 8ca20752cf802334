// Package workflow implements the network engine's operations on workflow records, with the
// scripts in script/lua/workflow. Package queue has the operations on steps.
package workflow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// Store implements [bollard.WorkflowStore].
type Store struct {
	*dispatch.Dispatcher
}

// request is a record's key and its argument to the script.
type request struct{ key, argument string }

type (
	operation = dispatch.Operation[request, bollard.Workflow]
	call      = dispatch.Call[request, bollard.Workflow]
)

// Creating a record is allowed on a full server: an abort frees memory, and a commit follows
// staging, which a full server rejects.
var (
	workflowCreate = &operation{Build: newBuilder(script.New("workflow/workflow_create", script.AllowOOM)), Durable: true}
	workflowGet    = &operation{Build: newBuilder(script.New("workflow/workflow_get", script.AllowOOM)), ReadOnly: true}
	workflowUpdate = &operation{Build: newBuilder(script.New("workflow/workflow_update", script.AllowOOM)), HighPriority: true}
)

// The cost of a call, which is high because the size of its record is unknown, and of each update.
const recordCost, updateCost = 4 * dispatch.MinCallCost, dispatch.MinCallCost / 8

// WorkflowCreate implements [bollard.WorkflowStore].
func (s *Store) WorkflowCreate(ctx context.Context, r bollard.WorkflowCreateRequest) (bollard.Workflow, error) {
	var e wire.Encoder
	e.PutDouble(int64(r.StepCount))
	return s.runCall(ctx, workflowCreate, r.Key, string(e)+r.Graph, len(r.Graph))
}

// WorkflowGet implements [bollard.WorkflowStore].
func (s *Store) WorkflowGet(ctx context.Context, r bollard.WorkflowGetRequest) (bollard.Workflow, error) {
	return s.runCall(ctx, workflowGet, r.Key, string(encodeGraphFlag(r.NoGraph)), 0)
}

// WorkflowUpdate implements [bollard.WorkflowStore].
func (s *Store) WorkflowUpdate(ctx context.Context, r bollard.WorkflowUpdateRequest) (bollard.Workflow, error) {
	e := encodeGraphFlag(r.NoGraph)
	for _, update := range slices.SortedFunc(slices.Values(r.Updates), func(a, b bollard.StepUpdate) int { return a.Index - b.Index }) {
		e.PutDouble(int64(update.Index))
		e.PutByte(int(update.Outcome))
		e.PutDouble(update.Version)
	}
	return s.runCall(ctx, workflowUpdate, r.Key, string(e), updateCost*len(r.Updates))
}

func encodeGraphFlag(noGraph bool) wire.Encoder {
	if noGraph {
		return wire.Encoder{0}
	}
	return wire.Encoder{1}
}

func (s *Store) runCall(ctx context.Context, o *operation, key bollard.Key, argument string, extraCost int) (bollard.Workflow, error) {
	c := o.NewCall()
	c.Request, c.Partition, c.Cost = request{s.Keys.Key(key), argument}, key.Partition(), recordCost+extraCost
	return o.Do(ctx, s.Dispatcher, c)
}

// newBuilder returns the Build function of a script that ends in for_each_record.
func newBuilder(s *script.Script) func([]*call) (transport.Command, func(transport.Reply) error) {
	return func(calls []*call) (transport.Command, func(transport.Reply) error) {
		keys, args := make([]string, len(calls)), make([]string, len(calls))
		for i, c := range calls {
			keys[i], args[i] = c.Request.key, c.Request.argument
		}
		return s.NewCommand(keys, args...), func(reply transport.Reply) error {
			if len(reply.Items) != len(calls) {
				return wire.ErrBadReply
			}
			for i, c := range calls {
				c.Reply, c.Err = decodeRecord(c.Request.key, reply.Items[i])
			}
			return nil
		}
	}
}

// decodeRecord decodes one reply of lua/workflow/record.lua.
func decodeRecord(key string, reply transport.Reply) (none bollard.Workflow, _ error) {
	switch {
	case reply.Text != "":
		return none, script.NewCorruptError(reply.Text)
	case len(reply.Items) == 0:
		return none, bollard.ErrNotFound
	case len(reply.Items) != 3:
		return none, wire.ErrBadReply
	}
	d := wire.Decoder{Remaining: reply.Items[0].Text}
	_, revision, _, createdAt, finishedAt := d.ReadBytes(1), d.ReadDouble(), d.ReadDouble(), d.ReadDouble(), d.ReadDouble()
	record := bollard.Workflow{
		Outcomes: []bollard.StepOutcome(reply.Items[1].Text), Graph: reply.Items[2].Text,
		Revision: revision, CreatedAt: time.UnixMicro(createdAt),
	}
	if finishedAt != 0 {
		record.FinishedAt = time.UnixMicro(finishedAt)
	}
	if len(record.Outcomes) > 0 && slices.Max(record.Outcomes) > bollard.StepCanceled {
		return none, fmt.Errorf("%w: key %q has an unknown step outcome", bollard.ErrCorrupt, key)
	}
	return record, d.Finish()
}
