package counter

import (
	"context"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// request is the argument of every counter operation.
type request struct {
	storedKey  string
	receiptKey string // for delete.lua
	value      int64  // an amount, a value to set, or a receipt's serial
	ttl        time.Duration
	action     bollard.CounterAction
	isUnmerged bool // an add that must not be summed with others
}

type (
	call      = dispatch.Call[request, bollard.CounterReply]
	operation = dispatch.Operation[request, bollard.CounterReply]
)

var (
	getScript = script.New("counter/get", script.AllowOOM)
	setScript = script.New("counter/set", script.DenyOOM)

	counterAdd    = &operation{Build: buildAdds}
	sequenceAdd   = &operation{Build: buildAdds, Durable: true}
	counterSet    = &operation{Build: newSwapBuilder(setScript)}
	sequenceSet   = &operation{Build: newSwapBuilder(setScript), Durable: true}
	counterDelete = &operation{Build: newSwapBuilder(script.New("counter/delete", script.AllowOOM))}
	counterGet    = &operation{Build: buildGets, ReadOnly: true}
)

// CounterAdd implements [bollard.CounterStore].
func (s *Store) CounterAdd(ctx context.Context, r bollard.CounterAddRequest) (bollard.CounterReply, error) {
	op, add := counterAdd, request{value: r.Amount, ttl: r.TTL}
	if r.Key.Kind == bollard.KindSequence {
		op = sequenceAdd
	}
	reply, err := op.Do(ctx, s.Dispatcher, s.prepareCall(op.NewCall(), &r.Key, add))
	if reply == mergedOverflow {
		add.isUnmerged = true
		return op.Do(ctx, s.Dispatcher, s.prepareCall(op.NewCall(), &r.Key, add))
	}
	return reply, err
}

// CounterSwap implements [bollard.CounterStore].
func (s *Store) CounterSwap(ctx context.Context, r bollard.CounterSwapRequest) (bollard.CounterReply, error) {
	op, swap := counterSet, request{value: r.Value, ttl: r.TTL, action: r.Action}
	switch {
	case r.Action == bollard.CounterDelete:
		op, swap.receiptKey = counterDelete, s.Keys.Key(r.Key)
	case r.Action == bollard.CounterGetAndDelete || r.Action == bollard.CounterGetReceipt:
		op, swap.receiptKey = counterDelete, s.Keys.Part(r.Key, "receipt="+strconv.FormatUint(r.Nonce.Source, 36))
		swap.value, swap.ttl = int64(r.Nonce.Serial), bollard.NonceTTL
	case r.Key.Kind == bollard.KindSequence:
		op = sequenceSet
	}
	return op.Do(ctx, s.Dispatcher, s.prepareCall(op.NewCall(), &r.Key, swap))
}

// CounterGet implements [bollard.CounterStore].
func (s *Store) CounterGet(ctx context.Context, r bollard.CounterGetRequest) (bollard.CounterReply, error) {
	return counterGet.Do(ctx, s.Dispatcher, s.prepareCall(counterGet.NewCall(), &r.Key, request{}))
}

// CounterGetMany implements [bollard.CounterStore].
func (s *Store) CounterGetMany(ctx context.Context, r bollard.CounterGetManyRequest) ([]bollard.Outcome[bollard.CounterReply], error) {
	calls := make([]call, len(r.Keys))
	for i := range calls {
		s.prepareCall(&calls[i], &r.Keys[i], request{})
	}
	return counterGet.DoMany(ctx, s.Dispatcher, calls)
}

func (s *Store) prepareCall(c *call, key *bollard.Key, r request) *call {
	r.storedKey = s.Keys.Key(*key)
	c.Request, c.Partition, c.Cost = r, key.Partition(), len(r.storedKey)
	return c
}

// putValueAndTTL appends an "sd": a value as text, and a TTL.
func putValueAndTTL(p *wire.Encoder, value int64, ttl time.Duration) {
	*p = append(strconv.AppendInt(*p, value, 10), 0)
	p.PutDouble(ttl.Microseconds())
}

func newSwapBuilder(s *script.Script) func([]*call) (transport.Command, func(transport.Reply) error) {
	return func(calls []*call) (transport.Command, func(transport.Reply) error) {
		keys, rows := make([]string, 0, len(calls)), wire.Encoder{}
		for _, c := range calls {
			if keys = append(keys, c.Request.storedKey); c.Request.receiptKey != "" {
				keys = append(keys, c.Request.receiptKey)
			}
			rows.PutByte(int(c.Request.action))
			putValueAndTTL(&rows, c.Request.value, c.Request.ttl)
		}
		return s.NewCommand(keys, string(rows)), func(reply transport.Reply) error {
			if len(reply.Items) != len(calls) {
				return wire.ErrBadReply
			}
			for i, c := range calls {
				c.Reply, c.Err = decodeValue(&reply.Items[i])
			}
			return nil
		}
	}
}

func buildGets(calls []*call) (transport.Command, func(transport.Reply) error) {
	keys := wire.NewDistinctKeys(calls, func(c *call) string { return c.Request.storedKey })
	return getScript.NewCommand(keys.Keys), func(reply transport.Reply) error {
		return keys.DistributeReply(reply.Items, func(i int, item *transport.Reply) { calls[i].Reply, calls[i].Err = decodeValue(item) })
	}
}

// decodeValue accepts exactly what INCRBY does: no plus sign and no leading zero.
func decodeValue(r *transport.Reply) (bollard.CounterReply, error) {
	if r.Null {
		return bollard.CounterReply{}, nil
	}
	v, err := strconv.ParseInt(r.Text, 10, 64)
	if err != nil || strconv.FormatInt(v, 10) != r.Text {
		return bollard.CounterReply{}, bollard.ErrCorrupt
	}
	return bollard.CounterReply{Value: v, Existed: true}, nil
}
