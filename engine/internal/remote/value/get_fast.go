package value

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// readRequest is a read on a fast path.
type readRequest struct {
	store                   *Store
	storedKey               string
	indexKey, id, tokenHash string
	touch, noData           bool
}

// readResult is the reply to a readRequest: the stored bytes, or null if the key is absent. A
// nonzero Int means that the read needs the general path, and is the size of the value if that is
// large.
type readResult struct {
	transport.Reply
	expiresAt       int64 // nonzero if the script has verified that the value is live
	readAt          int64 // the server's time in Unix milliseconds; zero unless the read is tracked
	isAmbiguousNull bool  // MGET returned null, which it also does for a key that is not a string
}

type readCall = dispatch.Call[readRequest, readResult]

var (
	getFastScript    = script.New("value/value_get_fast", script.AllowOOM)
	getSessionScript = script.New("value/value_get_session", script.AllowOOM)

	mgetOperation         = &dispatch.Operation[readRequest, readResult]{Build: buildMGET, ReadOnly: true}
	getFastOperation      = &dispatch.Operation[readRequest, readResult]{Build: buildGetFast, ReadOnly: true}
	sessionReadOperation  = &dispatch.Operation[readRequest, readResult]{Build: buildGetSession, ReadOnly: true}
	sessionTouchOperation = &dispatch.Operation[readRequest, readResult]{Build: buildGetSession}
)

func (s *Store) initReadCall(c *readCall, r *bollard.ValueGetRequest, storedKey string) {
	c.Request = readRequest{store: s, storedKey: storedKey, tokenHash: r.TokenHash, touch: r.Touch, noData: r.NoData}
	if r.Key.Scope != "" && r.Key.ID != "" { // the script expects an index key exactly when the ID is not empty
		c.Request.indexKey, c.Request.id = getIndexKey(&s.Keys, r.Key), r.Key.ID
	}
	c.Partition, c.Cost = r.Key.Partition(), len(storedKey)
}

// tryFastGet reads with the fast path that suits r, if there is one. The result has needsRetry set
// if the read must continue on the general path.
func (s *Store) tryFastGet(ctx context.Context, r *bollard.ValueGetRequest, storedKey string, start time.Time) (result itemResult, err error) {
	if r.Tracked {
		return s.sendRead(ctx, getTrackedOperation, r, storedKey)
	}
	isSimple := r.Key.Kind == bollard.KindCache && r.Key.Scope == "" && r.TokenHash == "" && !r.Touch && !r.NoData
	switch size := s.hints.getSize(storedKey); {
	case size > 0 && isSimple && !s.IsSharded():
		c := getLargeOperation.NewCall()
		c.Request, c.Cost = storedKey, getLargeValueCost(size)
		if result, err = getLargeOperation.Do(ctx, s.Dispatcher, c); result.value.Version != 0 {
			result.size = size
		}
	case size > 0 || r.Idle != 0:
		result.needsRetry, result.size = true, size
	case isSimple:
		if result, err = s.sendRead(ctx, mgetOperation, r, storedKey); result.isAmbiguousNull {
			ctx, cancel := s.WithTimeoutFrom(ctx, start)
			defer cancel()
			result, err = s.sendRead(ctx, getFastOperation, r, storedKey)
		}
	case r.Touch:
		result, err = s.sendRead(ctx, sessionTouchOperation, r, storedKey)
	default:
		result, err = s.sendRead(ctx, sessionReadOperation, r, storedKey)
	}
	if err == nil && result.tags != nil && result.value.Idle == 0 {
		ctx, cancel := s.WithTimeoutFrom(ctx, start)
		defer cancel()
		result.needsRetry, err = s.hasInvalidatedTag(ctx, r.Key, result.tags)
	}
	return result, err
}

func (s *Store) sendRead(ctx context.Context, op *dispatch.Operation[readRequest, readResult], r *bollard.ValueGetRequest, storedKey string) (itemResult, error) {
	c := op.NewCall()
	s.initReadCall(c, r, storedKey)
	read, err := op.Do(ctx, s.Dispatcher, c)
	result, err := read.toItemResult(err)
	if result.isAmbiguousNull, result.readAt = read.isAmbiguousNull, read.readAt; r.NoData {
		result.value.Data = ""
	}
	return result, err
}

// toItemResult decodes the reply of a read that returned err. A value with tags has needsRetry
// set, since its tags have not been checked.
func (read *readResult) toItemResult(err error) (r itemResult, _ error) {
	switch {
	case err != nil, read.Null:
	case read.Int >= largeSize:
		r.needsRetry, r.size = true, int(read.Int)
	case read.Int != 0:
		r.needsRetry = true
	default:
		if r.value, r.tags, err = decodeValue(read.Text); read.expiresAt != 0 {
			r.value.Expires = read.expiresAt
		} else {
			r.needsRetry = r.tags != nil || r.value.Idle != 0
		}
	}
	return r, err
}

// hasInvalidatedTag reports whether any of tags has a stored version that differs from the one in
// the value's header. Versions are never reused, so a match now implies a match when the value was
// read.
func (s *Store) hasInvalidatedTag(ctx context.Context, key bollard.Key, tags []tagRef) (bool, error) {
	reads, partition := make([]readCall, len(tags)), key.Partition()
	for i, tag := range tags {
		storedKey := getTagKey(&s.Keys, key.Kind, key.Name, partition, tag.name)
		reads[i] = readCall{Request: readRequest{store: s, storedKey: storedKey}, Partition: partition, Cost: len(storedKey)}
	}
	readResults, err := mgetOperation.DoMany(ctx, s.Dispatcher, reads)
	for i, read := range readResults {
		if read.Err != nil || !tags[i].matchesStoredTag(read.Value.Text) {
			return true, read.Err
		}
	}
	return false, err
}

// buildMGET reads a batch with MGET, which costs a server a fraction of what a script does. It
// uses the script instead if many keys are absent, since each null from MGET needs a second round
// trip. It always uses the script on a Cluster, where a user's client may send MGET to a replica
// that still holds a deleted value.
func buildMGET(calls []*readCall) (transport.Command, func(transport.Reply) error) {
	s := calls[0].Request.store
	if len(calls) == 1 || s.IsSharded() || s.hints.hasManyMisses.Load() {
		return buildGetFast(calls)
	}
	keys := make([]string, len(calls))
	for i, c := range calls {
		keys[i] = c.Request.storedKey
	}
	return transport.Command{Name: "MGET", Keys: keys}, func(reply transport.Reply) error {
		if len(reply.Items) != len(calls) {
			return wire.ErrBadReply
		}
		for i, c := range calls {
			c.Reply.Reply, c.Reply.isAmbiguousNull = reply.Items[i], reply.Items[i].Null
		}
		s.hints.recordMisses(reply.Items)
		return nil
	}
}

// buildGetFast builds a call of value_get_fast.lua.
func buildGetFast(calls []*readCall) (transport.Command, func(transport.Reply) error) {
	keys := wire.NewDistinctKeys(calls, getStoredKey)
	return getFastScript.NewCommand(keys.Keys), func(reply transport.Reply) error {
		calls[0].Request.store.hints.recordMisses(reply.Items)
		return keys.DistributeReply(reply.Items, func(i int, item *transport.Reply) { calls[i].Reply.Reply = *item })
	}
}

func getStoredKey(c *readCall) string { return c.Request.storedKey }

// buildGetSession builds a call of value_get_session.lua.
func buildGetSession(calls []*readCall) (transport.Command, func(transport.Reply) error) {
	keys, rows := make([]string, 0, 2*len(calls)), make(wire.Encoder, 0, 64*len(calls))
	for _, c := range calls {
		r := &c.Request
		if keys = append(keys, r.storedKey); r.indexKey != "" {
			keys = append(keys, r.indexKey)
		}
		rows.PutByte(packFlags(r.touch, r.noData))
		rows.PutString(r.id)
		rows.PutByte(len(r.tokenHash))
		rows = append(rows, r.tokenHash...)
	}
	return getSessionScript.NewCommand(keys, string(rows)), func(reply transport.Reply) error {
		if len(reply.Items) != 2*len(calls) {
			return wire.ErrBadReply
		}
		for i, c := range calls {
			c.Reply = readResult{Reply: reply.Items[2*i], expiresAt: reply.Items[2*i+1].Int}
		}
		return nil
	}
}
