package bollard

import (
	"context"
	"time"
)

// CounterStore is the family of operations under package counter. A key holds an
// int64, and an absent key counts as zero. Keys of [KindSequence] must never be
// evicted.
type CounterStore interface {
	// CounterAdd adds to a key, and replies with the new value.
	CounterAdd(ctx context.Context, r CounterAddRequest) (CounterReply, error)
	// CounterSwap replaces or removes a key's value, and replies with the old one.
	CounterSwap(ctx context.Context, r CounterSwapRequest) (CounterReply, error)
	// CounterGet reads a key.
	CounterGet(ctx context.Context, r CounterGetRequest) (CounterReply, error)
	// CounterGetMany reads each key separately.
	CounterGetMany(ctx context.Context, r CounterGetManyRequest) ([]Outcome[CounterReply], error)
}

// CounterAddRequest is an amount to add to a key.
type CounterAddRequest struct {
	Key    Key
	Amount int64
	// TTL, in whole milliseconds, is the lifetime of the key if this request creates
	// it. Zero means no expiry.
	TTL time.Duration
}

// IsIdempotent reports whether the request is safe to send twice.
func (CounterAddRequest) IsIdempotent() bool { return false }

// CounterAction is what a [CounterSwapRequest] does. Scripts rely on its values.
type CounterAction uint8

// The actions.
const (
	// CounterSet stores Value. A key that exists keeps its expiry, and a new one
	// gets TTL.
	CounterSet CounterAction = iota + 1
	// CounterSetWithTTL stores Value, and gives the key TTL even if it exists.
	CounterSetWithTTL
	// CounterSetIfGreater is CounterSet if Value is greater than the key's. Value is positive.
	CounterSetIfGreater
	// CounterGetAndDelete removes the key, and stores its reply as a receipt for [NonceTTL]. A
	// retry gets that reply again. A request whose Nonce is older than the receipt's does nothing.
	CounterGetAndDelete
	// CounterDelete removes the key whatever it contains. The reply has no Value.
	CounterDelete
	// CounterGetReceipt returns what the CounterGetAndDelete with the same Nonce returned. If
	// that has not run, it never will. The key itself is unchanged.
	CounterGetReceipt
)

// CounterSwapRequest replaces or removes a key's value.
type CounterSwapRequest struct {
	Key    Key
	Action CounterAction
	Value  int64
	TTL    time.Duration // whole milliseconds; zero means no expiry
	// Nonce identifies a CounterGetAndDelete. Each Source has one call in progress at a time.
	Nonce Nonce
}

// IsIdempotent reports whether the request is safe to send twice. A second set or
// delete is not: it would undo what was added since the first.
func (r CounterSwapRequest) IsIdempotent() bool {
	return r.Action == CounterSetIfGreater || r.Action == CounterGetAndDelete || r.Action == CounterGetReceipt
}

// CounterGetRequest names a key to read.
type CounterGetRequest struct {
	Key Key
}

// IsIdempotent reports whether the request is safe to send twice.
func (CounterGetRequest) IsIdempotent() bool { return true }

// CounterGetManyRequest names keys to read.
type CounterGetManyRequest struct {
	Keys []Key
}

// IsIdempotent reports whether the request is safe to send twice.
func (CounterGetManyRequest) IsIdempotent() bool { return true }

// CounterReply is a key's value.
type CounterReply struct {
	Value int64
	// Existed, from a swap or a read, says whether the key was there.
	Existed bool
	// Overflow, from an add, means that the sum is not an int64 and nothing changed.
	Overflow bool
}
