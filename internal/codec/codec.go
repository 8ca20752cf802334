// Package codec encodes the typed values of caches, sessions and jobs. An encoded value is a
// string, so it is immutable once it has been passed to a store.
package codec

import (
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"fmt"
	"unsafe"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// MaxSize is the maximum size of an encoded value in bytes.
const MaxSize = 32 << 20

// marshalOptions are those of json.Marshal, except that invalid UTF-8 is an error instead of being replaced.
var marshalOptions = jsonv2.JoinOptions(json.DefaultOptionsV1(), jsontext.AllowInvalidUTF8(false))

// Encode encodes v with c, or with the default codec if c is nil. It fails with ErrInvalid.
func Encode[T any](c bollard.Codec, v T) (string, error) { return EncodeAfter("", c, v) }

// EncodeAfter returns header followed by the encoding of v, and copies the encoding only once.
func EncodeAfter[T any](header string, c bollard.Codec, v T) (string, error) {
	var data []byte
	var err error
	if p, ok := any(&v).(*[]byte); ok && c == nil {
		data = *p
	} else if p, ok := any(&v).(*string); ok && c == nil {
		if header == "" && len(*p) <= MaxSize {
			return *p, nil
		}
		data = unsafe.Slice(unsafe.StringData(*p), len(*p)) // only read, by the copy below
	} else if data, err = marshal(c, v); err != nil {
		return "", errs.Invalidf("cannot encode the value: %w", err)
	}
	if len(data) > MaxSize {
		return "", errs.Invalidf("the encoded value has %d bytes; the maximum is 32 MiB", len(data))
	}
	return header + string(data), nil
}

// marshal is a separate function so that v escapes to the heap only when it is marshaled.
func marshal[T any](c bollard.Codec, v T) ([]byte, error) {
	if c != nil {
		return c.Marshal(v)
	}
	return jsonv2.Marshal(&v, marshalOptions)
}

// Decode is the inverse of Encode. It fails with ErrCorrupt.
func Decode[T any](c bollard.Codec, data string) (T, error) {
	var v T
	var err error
	if c != nil {
		err = c.Unmarshal([]byte(data), &v)
	} else {
		switch p := any(&v).(type) {
		case *string:
			*p = data
		case *[]byte:
			*p = []byte(data)
		default:
			err = json.Unmarshal([]byte(data), &v)
		}
	}
	if err != nil {
		var zero T
		return zero, fmt.Errorf("%w: cannot decode the value as %T: %w", bollard.ErrCorrupt, zero, err)
	}
	return v, nil
}
