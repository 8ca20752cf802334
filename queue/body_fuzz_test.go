package queue

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
)

func FuzzDecodeBody(f *testing.F) {
	f.Add(encodeBodyHeader(0, nil) + "payload")
	f.Add(encodeBodyHeader(time.Minute, map[string]string{"a": "b", "": ""}))
	f.Add("\x00\xff\xff\xff\xff\xff\xff\xff\xff\x7f")
	f.Add("\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x00")
	f.Fuzz(func(t *testing.T, stored string) {
		b, err := decodeBody(stored)
		if errors.Is(err, bollard.ErrCorrupt) {
			return
		}
		decoded, decodeErr := decodeBody(encodeBodyHeader(b.timeout, b.metadata) + b.payload)
		if err != nil || decodeErr != nil || b.timeout < 0 ||
			decoded.timeout != b.timeout || decoded.payload != b.payload || !maps.Equal(decoded.metadata, b.metadata) {
			t.Fatalf("actual %+v, %v, and from that %+v, %v", b, err, decoded, decodeErr)
		}
	})
}
