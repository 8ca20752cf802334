package value

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// fastPutRequest is a put on the fast path, value_put_fast.lua.
type fastPutRequest struct {
	store           *Store
	key             bollard.Key
	storedKey, data string
	version         uint64
	lifetime        time.Duration
}

type fastPutCall = dispatch.Call[fastPutRequest, bool]

var (
	putFastOperation = &dispatch.Operation[fastPutRequest, bool]{Build: newFastPutBuilder(script.New("value/value_put_fast", script.DenyOOM), false)}
	// This allows OOM for the same reason as stagedPutOperation.
	stagedPutFastOperation = &dispatch.Operation[fastPutRequest, bool]{Build: newFastPutBuilder(script.New("value/value_put_fast", script.AllowOOM), true)}
)

// canPutFast reports whether the fast path can write r. A value that could expire while the script
// runs needs the general path, which tracks deleted keys.
func canPutFast(r *bollard.ValuePutRequest) bool {
	return !r.Conditional && !r.Pending && len(r.Tags) == 0 && r.Key.Scope+r.TokenHash == "" &&
		r.Lifetime >= time.Second && r.Idle == 0 && r.Created == 0 && r.Deadline == 0
}

// tryFastPut reports false, and has changed nothing, if r needs the general path.
func (s *Store) tryFastPut(ctx context.Context, r *bollard.ValuePutRequest) (bool, error) {
	op, storedKey, dataCost := putFastOperation, s.Keys.Key(r.Key), len(r.Data)
	if isLarge(r) {
		op, dataCost = stagedPutFastOperation, getLargeValueCost(len(r.Data))
		s.hints.recordSize(storedKey, getStoredSize(r))
	}
	c := op.NewCall()
	c.Request = fastPutRequest{s, r.Key, storedKey, r.Data, r.Version, r.Lifetime}
	c.Partition, c.Cost = r.Key.Partition(), len(storedKey)+dataCost
	return op.Do(ctx, s.Dispatcher, c)
}

func newFastPutBuilder(s *script.Script, isStaged bool) func([]*fastPutCall) (transport.Command, func(transport.Reply) error) {
	return func(calls []*fastPutCall) (transport.Command, func(transport.Reply) error) {
		keys, args, rows := make([]string, len(calls)), make([]string, 1, 1+len(calls)), make(wire.Encoder, 0, 16*len(calls))
		var stageCommands []transport.Command
		for i, c := range calls {
			r := &c.Request
			if keys[i] = r.storedKey; isStaged {
				var stagedKey string
				stageCommands, stagedKey = r.store.stageData(stageCommands, r.key, r.data)
				keys = append(keys, stagedKey)
			} else {
				args = append(args, r.data)
			}
			rows = binary.LittleEndian.AppendUint64(rows, r.version)
			rows.PutDouble(r.lifetime.Milliseconds())
		}
		args[0] = string(rows)
		command := s.NewCommand(keys, args...)
		command.PreCommands = stageCommands
		return command, func(reply transport.Reply) error {
			// The reply is null if a migrating slot rejected the command.
			if !reply.Null && len(reply.Items) != len(calls) {
				return wire.ErrBadReply
			}
			for i, c := range calls {
				c.Reply = !reply.Null && reply.Items[i].Int == 1
			}
			return nil
		}
	}
}
