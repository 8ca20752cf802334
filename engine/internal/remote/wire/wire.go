// Package wire encodes script arguments and decodes script replies.
package wire

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/bollard-go/bollard"
)

// ErrBadReply is the error of a reply that does not have the format that its script documents.
var ErrBadReply = fmt.Errorf("%w: the server's reply is malformed", bollard.ErrOutcomeUnknown)

// Scripts receive and return numbers packed in strings, in the little-endian formats of Lua's
// struct library, which costs the server much less than one argument per number. A double is exact
// up to 2^53.

// Encoder builds a packed string.
type Encoder []byte

// PutByte appends an unsigned byte (struct format "B").
func (e *Encoder) PutByte(n int) { *e = append(*e, byte(n)) }

// PutUint16 appends an unsigned 16-bit integer (struct format "H").
func (e *Encoder) PutUint16(n int) { *e = binary.LittleEndian.AppendUint16(*e, uint16(n)) }

// PutDouble appends n as a double (struct format "d").
func (e *Encoder) PutDouble(n int64) {
	*e = binary.LittleEndian.AppendUint64(*e, math.Float64bits(float64(n)))
}

// PutString appends s with a 16-bit length prefix (struct format "Hc0").
func (e *Encoder) PutString(s string) {
	e.PutUint16(len(s))
	*e = append(*e, s...)
}

// Decoder reads a packed string. A read past the end returns zeros and sets Truncated.
type Decoder struct {
	Remaining string
	Truncated bool
}

// ReadBytes reads n bytes.
func (d *Decoder) ReadBytes(n int) string {
	if len(d.Remaining) < n {
		d.Remaining, d.Truncated = "", true
		return string(make([]byte, n))
	}
	head := d.Remaining[:n]
	d.Remaining = d.Remaining[n:]
	return head
}

// ReadUint16 reads an unsigned 16-bit integer (struct format "H").
func (d *Decoder) ReadUint16() int { return int(binary.LittleEndian.Uint16([]byte(d.ReadBytes(2)))) }

// ReadDouble reads a double (struct format "d") as an integer.
func (d *Decoder) ReadDouble() int64 {
	return int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(d.ReadBytes(8)))))
}

// Finish returns ErrBadReply unless the reads consumed exactly the whole string.
func (d *Decoder) Finish() error {
	if d.Truncated || d.Remaining != "" {
		return ErrBadReply
	}
	return nil
}
