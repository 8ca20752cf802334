package queue

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/validate"
)

// body is the part of a job that is opaque to the store. It is stored as the timeout
// in milliseconds, the number of metadata entries, each key and value after its
// length, and the payload. The numbers are uvarints.
type body struct {
	timeout  time.Duration
	metadata map[string]string
	payload  string
}

var errMalformedBody = fmt.Errorf("%w: the job's body is malformed", bollard.ErrCorrupt)

// encodeBodyHeader encodes the part of a body that precedes the payload.
func encodeBodyHeader(timeout time.Duration, metadata map[string]string) string {
	if timeout == 0 && len(metadata) == 0 {
		return "\x00\x00"
	}
	header := binary.AppendUvarint(binary.AppendUvarint(nil, uint64(timeout.Milliseconds())), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		for _, text := range [...]string{key, metadata[key]} {
			header = append(binary.AppendUvarint(header, uint64(len(text))), text...)
		}
	}
	return string(header)
}

func decodeBody(stored string) (body, error) {
	r := bodyReader{remaining: stored}
	timeout := r.readUvarint()
	b := body{timeout: time.Duration(timeout) * time.Millisecond}
	for n := r.readUvarint(); n > 0 && !r.failed; n-- {
		if b.metadata == nil {
			b.metadata = map[string]string{}
		}
		key := r.readString()
		b.metadata[key] = r.readString()
	}
	if r.failed || timeout > uint64(validate.MaxDuration.Milliseconds()) {
		return body{}, errMalformedBody
	}
	b.payload = r.remaining
	return b, nil
}

type bodyReader struct {
	remaining string
	failed    bool
}

func (r *bodyReader) readUvarint() uint64 {
	v, n := binary.Uvarint([]byte(r.remaining[:min(len(r.remaining), binary.MaxVarintLen64)]))
	r.remaining, r.failed = r.remaining[max(n, 0):], r.failed || n <= 0
	return v
}

func (r *bodyReader) readString() string {
	n := r.readUvarint()
	if n > uint64(len(r.remaining)) {
		r.failed = true
		return ""
	}
	text := r.remaining[:n]
	r.remaining = r.remaining[n:]
	return text
}
