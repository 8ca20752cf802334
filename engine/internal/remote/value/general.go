package value

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// The general path handles any get, put or delete. script/lua/value/batch.lua defines its request
// and reply format.

// item is one get, put or delete on the general path. The fields that its operation does not use
// are zero.
type item struct {
	bollard.ValuePutRequest
	touch, noData bool
	asList        bool // a put writes a list even if it is not staged
	retryParameters

	store     *Store
	partition int
	storedKey string // formatted on the caller's goroutine, so that building the batch is faster
	stagedKey string // set by buildStageCommands
}

// retryParameters holds what an earlier attempt revealed about the stored value or the server.
type retryParameters struct {
	tags       []tagRef // the stored value's tags, whose keys a script must declare
	size       int      // of the stored value if it is large, and otherwise zero
	inline     bool     // the data must be sent through the script
	isReadOnly bool     // the server rejects writes, so a get must use a script that cannot write
}

func (n *retryParameters) usesPrefetch() bool { return n.size > 0 && !n.inline }

// itemResult is the result of an item, or the parameters with which to send it again.
type itemResult struct {
	value           bollard.Value
	isApplied       bool  // a put or a delete took effect
	isAmbiguousNull bool  // see readResult
	readAt          int64 // see readResult
	needsRetry      bool  // send the item again, with retryParameters
	retryParameters
}

type (
	itemCall      = dispatch.Call[item, itemResult]
	itemOperation = dispatch.Operation[item, itemResult]
)

func (s *Store) newItem(key bollard.Key, storedKey string) item {
	it := item{store: s, storedKey: storedKey, partition: key.Partition(),
		Key: key}
	return it
}

// newBatchBuilder returns the Build function of an operation that runs s. buildPreCommands is nil,
// buildStageCommands or buildPrefetchCommands.
func newBatchBuilder(s *script.Script, isPut bool, buildPreCommands func([]*itemCall) []transport.Command) func([]*itemCall) (transport.Command, func(transport.Reply) error) {
	return func(calls []*itemCall) (transport.Command, func(transport.Reply) error) {
		var preCommands []transport.Command
		if buildPreCommands != nil {
			preCommands = buildPreCommands(calls)
		}
		keys, rows, args := wire.NewKeySet(2*len(calls)), make(wire.Encoder, 0, 96*len(calls)), []string{""}
		if isPut {
			args = append(args, string(binary.LittleEndian.AppendUint64(nil, rand.Uint64())))
		}
		for _, c := range calls {
			it := &c.Request
			if it.encodeRow(&rows, &keys); isPut && it.stagedKey == "" {
				args = append(args, it.Data)
			} else if isPut {
				args = append(args, "")
			}
		}
		args[0] = string(rows)
		command := s.NewCommand(keys.Keys, args...)
		command.PreCommands = preCommands
		return command, func(reply transport.Reply) error { return decodeBatchReply(calls, reply, preCommands) }
	}
}

func (it *item) encodeRow(row *wire.Encoder, keys *wire.KeySet) {
	names, index, stagedKey := &it.store.Keys, 0, 0
	if it.Key.Scope != "" {
		index = 1 + keys.Add(getIndexKey(names, it.Key))
	}
	if it.stagedKey != "" {
		stagedKey = 1 + keys.Add(it.stagedKey)
	}
	row.PutUint16(1 + keys.Add(it.storedKey))
	row.PutUint16(index)
	row.PutUint16(stagedKey)
	row.PutUint16(len(names.NamePrefix(it.Key.Kind, it.Key.Name)))
	row.PutUint16(len(it.Key.ID))
	row.PutByte(packFlags(it.touch, it.noData, it.Pending, it.Conditional, it.KeepTimes, it.asList, it.usesPrefetch(), it.inline))
	*row = binary.LittleEndian.AppendUint64(*row, it.Version)
	*row = binary.LittleEndian.AppendUint64(*row, it.IfVersion)
	row.PutDouble(it.Created)
	row.PutDouble(it.Deadline)
	row.PutDouble(it.Lifetime.Milliseconds())
	row.PutDouble(it.Idle.Milliseconds())
	row.PutByte(len(it.TokenHash))
	*row = append(*row, it.TokenHash...)
	row.PutUint16(len(it.Tags))
	row.PutUint16(len(it.Tags) + len(it.tags))
	for tag := range it.declaredTags {
		row.PutUint16(1 + keys.Add(getTagKey(names, it.Key.Kind, it.Key.Name, it.partition, tag)))
		row.PutString(tag)
	}
}

// packFlags returns a bit mask of flags, with the first as the lowest bit.
func packFlags(flags ...bool) (n int) {
	for bit, set := range flags {
		if set {
			n |= 1 << bit
		}
	}
	return n
}

// declaredTags yields the tags to write, and then those of the stored value.
func (it *item) declaredTags(yield func(string) bool) {
	for _, name := range it.Tags {
		if !yield(name) {
			return
		}
	}
	for _, tag := range it.tags {
		if !yield(tag.name) {
			return
		}
	}
}

// The statuses that script/lua/value/batch.lua defines. Any other negative status means that the
// item must be sent again unchanged.
const (
	statusYes         = 1
	statusCorrupt     = -1
	statusNeedsTags   = -2
	statusNeedsSize   = -3
	statusNeedsInline = -4
)

func decodeBatchReply(calls []*itemCall, reply transport.Reply, prefetches []transport.Command) error {
	if !reply.Null && len(reply.Items) != 2*len(calls) {
		return wire.ErrBadReply
	}
	for i, c := range calls {
		it := &c.Request
		if reply.Null { // a migrating slot rejected the command
			c.Reply, c.Err = it.decodeStatus(statusNeedsInline, nil)
			continue
		}
		c.Reply, c.Err = it.decodeStatus(reply.Items[2*i].Int, &reply.Items[2*i+1])
		if !it.usesPrefetch() {
			continue
		}
		// A header without data belongs to a list, whose data was prefetched, or to an empty value.
		if v := &c.Reply.value; v.Version != 0 && v.Data == "" {
			if read, _ := decodePrefetchReply(&prefetches[0]); read.Version == v.Version {
				v.Data, c.Reply.size = read.Data, max(len(read.Data), largeSize)
			} else {
				c.Reply, c.Err = it.decodeStatus(statusNeedsInline, nil)
			}
		}
		prefetches = prefetches[1:]
	}
	return nil
}

func (it *item) decodeStatus(status int64, detail *transport.Reply) (r itemResult, err error) {
	switch {
	case status == statusCorrupt:
		return r, script.NewCorruptError(detail.Text)
	case status >= statusYes && detail.Text == "":
		r.isApplied = true
	case status >= statusYes:
		r.value, r.tags, err = decodeValue(detail.Text)
		if r.value.Expires = status - statusYes; it.Idle != 0 && r.value.Deadline != 0 {
			r.value.Idle = it.Idle
		}
	case status < 0:
		r.needsRetry, r.retryParameters = true, it.retryParameters
	}
	switch status {
	case statusNeedsTags:
		_, r.tags, err = decodeValue(detail.Text)
	case statusNeedsSize: // after a prefetch, this means that the value is a string
		r.size, r.inline = max(int(detail.Int), largeSize), it.size > 0
	case statusNeedsInline:
		r.inline = it.size > 0 || it.stagedKey != ""
	}
	return r, err
}

// getCost returns the share of a batch that the item uses. Each tag counts as at least one call.
func (it *item) getCost(op *itemOperation) int {
	cost := len(it.Data) + it.size
	if op == stagedPutOperation || it.usesPrefetch() {
		cost = getLargeValueCost(cost)
	}
	for tag := range it.declaredTags {
		cost += max(dispatch.MinCallCost, 2*len(tag))
	}
	return cost + len(it.storedKey)
}
