package counter

import (
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

var addScript = script.New("counter/add", script.DenyOOM)

// mergedOverflow is the reply to adds whose sum overflowed. Nothing
// changed, and each may still succeed separately.
var mergedOverflow = bollard.CounterReply{Overflow: true, Value: -1}

// mergedAdd is adds to one key that are sent as one, which makes a hot key cheap.
// They have one sign, so if the sum fits then so does each step towards it.
type mergedAdd struct {
	calls  []*call
	amount int64
}

func (s *mergedAdd) tryMerge(c *call) bool {
	total, isPositive := s.amount+c.Request.value, s.amount > 0
	if c.Request.isUnmerged || s.calls[0].Request.isUnmerged || isPositive != (c.Request.value > 0) || isPositive != (total > s.amount) {
		return false
	}
	s.calls, s.amount = append(s.calls, c), total
	return true
}

// buildAdds builds a call of script/lua/counter/add.lua, which describes the formats.
func buildAdds(calls []*call) (transport.Command, func(transport.Reply) error) {
	sums, set := make([]mergedAdd, 0, len(calls)), wire.NewKeySet(len(calls))
	latest := make([]int, 0, dispatch.MaxBatchCost/dispatch.MinCallCost) // for each key, its latest sum
	for i, c := range calls {
		key := set.Add(c.Request.storedKey)
		if key == len(latest) {
			latest = append(latest, 0)
		} else if sums[latest[key]].tryMerge(c) {
			continue
		}
		latest[key], sums = len(sums), append(sums, mergedAdd{calls[i : i+1 : i+1], c.Request.value})
	}

	const typicalRowSize = 12
	keys, rows := set.Keys[:0], make(wire.Encoder, 0, len(sums)*typicalRowSize)
	for _, s := range sums {
		first := &s.calls[0].Request
		keys = append(keys, first.storedKey)
		putValueAndTTL(&rows, s.amount, first.ttl)
	}
	return addScript.NewCommand(keys, string(rows)), func(reply transport.Reply) error { return decodeSums(sums, reply.Items) }
}

func decodeSums(sums []mergedAdd, items []transport.Reply) error {
	if len(items)%2 != 1 {
		return wire.ErrBadReply
	}
	u, texts := wire.Decoder{Remaining: items[0].Text}, items[1:]
	for i, s := range sums {
		reply, err := bollard.CounterReply{Value: u.ReadDouble()}, error(nil)
		if len(texts) > 0 && texts[0].Int == int64(i+1) {
			switch {
			case texts[1].Text != "overflow":
				reply, err = decodeValue(&texts[1])
				reply.Existed = false
			case len(s.calls) > 1:
				reply = mergedOverflow
			default:
				reply.Overflow = true
			}
			texts = texts[2:]
		}
		for _, c := range slices.Backward(s.calls) {

			if c.Reply, c.Err = reply, err; err == nil && !reply.Overflow {
				reply.Value -= c.Request.value
			}
		}
	}
	return u.Finish()
}
