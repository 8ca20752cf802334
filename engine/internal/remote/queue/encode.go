package queue

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// nonceSet is a set of nonces that lua/queue/dedup.lua keeps in one word of one block.
type nonceSet struct {
	block     bollard.Nonce
	wordIndex int // from 1
	mask      uint32
}

// newNonceSet returns the set that contains only n, or an empty set for the zero nonce.
func newNonceSet(n bollard.Nonce) nonceSet {
	const bitsPerWord = 32
	if n == (bollard.Nonce{}) {
		return nonceSet{}
	}
	block := bollard.Nonce{Source: n.Source, Serial: n.Serial / bollard.NonceBlockSize}
	return nonceSet{block, 1 + int(n.Serial%bollard.NonceBlockSize/bitsPerWord), 1 << (n.Serial % bitsPerWord)}
}

// putToken appends a nonce as a "c16".
func putToken(e *wire.Encoder, n bollard.Nonce) {
	*e = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(*e, n.Source), n.Serial)
}

// putNonceField appends the hash field of a nonce block as an "Hc0".
func putNonceField(e *wire.Encoder, block bollard.Nonce) {
	const fieldSize = 17
	e.PutUint16(fieldSize)
	e.PutByte('n')
	putToken(e, block)
}

// putNonceMask appends a set's word index and mask as a "BI4".
func putNonceMask(e *wire.Encoder, set nonceSet) {
	e.PutByte(set.wordIndex)
	*e = binary.LittleEndian.AppendUint32(*e, set.mask)
}

// putTime appends microseconds since the epoch as a "d". The zero time is 0.
func putTime(e *wire.Encoder, t time.Time) { e.PutDouble(max(t.UnixMicro(), 0)) }

// putFlag appends 1 or 0 as a "B".
func putFlag(e *wire.Encoder, isSet bool) {
	if isSet {
		e.PutByte(1)
	} else {
		e.PutByte(0)
	}
}

// A stored name has each zero byte escaped, and ends in nameTerminator. That keeps the byte order
// of names, and makes none a prefix of another.
const escapedZero, nameTerminator = "\x00\x01", "\x00\x00"

// encodeName returns the stored form of a group's name or a key. An empty name stays empty.
func encodeName(name string) string {
	if name == "" {
		return ""
	}
	return strings.ReplaceAll(name, "\x00", escapedZero) + nameTerminator
}

func decodeName(encoded string) string {
	return strings.ReplaceAll(strings.TrimSuffix(encoded, nameTerminator), escapedZero, "\x00")
}
