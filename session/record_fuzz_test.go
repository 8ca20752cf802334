package session

import (
	"errors"
	"testing"

	"github.com/bollard-go/bollard"
)

func FuzzDecodeRecord(f *testing.F) {
	f.Add(encodeRecord("ann", "data"))
	f.Add("\xff\xffann")
	f.Fuzz(func(t *testing.T, stored string) {
		user, data, err := decodeRecord(stored)
		if !errors.Is(err, bollard.ErrCorrupt) && (err != nil || encodeRecord(user, data) != stored) {
			t.Fatalf("actual %q, %q, %v", user, data, err)
		}
	})
}
