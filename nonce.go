package bollard

import (
	"strconv"
	"time"
)

// Nonce is an idempotency key, which distinguishes a resent request from a new one. A sender
// picks Source at random and counts Serial up from 1, so that a store can record many nonces
// in a bit set.
type Nonce struct {
	Source, Serial uint64
}

const (
	// NonceTTL is the minimum time for which a queue recognizes a [Nonce].
	NonceTTL = 5 * time.Minute
	// NonceBlockSize is the number of consecutive serials that a queue stores, and expires, together.
	NonceBlockSize = 512
)

// JobID returns the ID of a job that is added without one: Source in 13 digits of base 32, a
// hyphen, and Serial in base 32.
func (n Nonce) JobID() string {
	const digits, width = "0123456789abcdefghijklmnopqrstuv", 13
	var id [2*width + 1]byte
	for i := range width {
		id[width-1-i] = digits[n.Source>>(5*i)%32]
	}
	id[width] = '-'
	return string(strconv.AppendUint(id[:width+1], n.Serial, 32))
}
