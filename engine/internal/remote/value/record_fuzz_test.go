package value

import (
	"errors"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
)

func FuzzDecodeValue(f *testing.F) {
	header := "bv\x01\x00\x2b\x00\x00\x00version!" + strings.Repeat("\x00", 27)
	if v, _, err := decodeValue(header + "data"); err != nil || v.Data != "data" {
		f.Fatalf("the seed decodes as %+v, %v", v, err)
	}
	f.Add(header + "data")
	f.Add(header[:41] + "\xff\xff")
	f.Fuzz(func(t *testing.T, encoded string) {
		v, _, err := decodeValue(encoded)
		if err != nil && !errors.Is(err, bollard.ErrCorrupt) ||
			err == nil && (!strings.HasPrefix(encoded, "bv\x01") || !strings.HasSuffix(encoded, v.Data) || v.Version == 0) {
			t.Fatalf("actual %+v, %v; expected ErrCorrupt or a value that matches the input", v, err)
		}
	})
}
