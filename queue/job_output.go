package queue

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/codec"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const (
	// maxResultBytes is the maximum size of an encoded result.
	maxResultBytes = 1 << 20
	// resultHeader precedes each stored result, so that an empty one differs from none.
	resultHeader = "\x01"
)

var errNoResult = fmt.Errorf("%w: the job has no result", bollard.ErrNotFound)

// SetResult sets the value that is stored with a claimed job if this attempt completes it. It does no
// I/O. v is encoded like a payload, to at most 1 MiB. A later call replaces it.
func (j *Job[T]) SetResult(v any) error {
	const op = "queue.SetResult"
	l := j.getLease()
	if l == nil {
		return &bollard.Error{Op: op, Err: errNotClaimed}
	}
	encoded, err := encodeResult(l.queue.options.Codec, v)
	if err == nil && l.isReported.Load() {
		err = ErrLeaseLost
	}
	if err == nil {
		l.encodedResult.Store(&encoded)
	}
	return l.queue.wrapError(op, l.ID, err)
}

func encodeResult(c bollard.Codec, v any) (encoded string, err error) {
	switch v := v.(type) { // the default codec recognizes these by their static types
	case string:
		encoded, err = codec.EncodeAfter(resultHeader, c, v)
	case []byte:
		encoded, err = codec.EncodeAfter(resultHeader, c, v)
	default:
		if v != nil && c == nil {
			if err := codec.ValidateReflectType(c, reflect.TypeOf(v)); err != nil {
				return "", err
			}
			// JSON calls a marshaler with a pointer receiver only on an addressable value.
			pointer := reflect.New(reflect.TypeOf(v))
			pointer.Elem().Set(reflect.ValueOf(v))
			v = pointer.Interface()
		}
		encoded, err = codec.EncodeAfter(resultHeader, c, v)
	}
	if size := len(encoded) - len(resultHeader); size > maxResultBytes {
		return "", errs.Invalidf("the encoded result has %d bytes; the maximum is 1 MiB", size)
	}
	return encoded, err
}

// HasResult reports whether the job completed with a result, or SetResult was called on it.
func (j *Job[T]) HasResult() bool { return j.getEncodedResult() != "" }

// GetResult decodes the job's result. It does no I/O. It fails with ErrNotFound if there is none,
// and with ErrCorrupt if it does not decode as R. With the default codec, an R of string or []byte
// receives the encoded result.
func (j *Job[T]) GetResult[R any]() (R, error) {
	const op = "queue.GetResult"
	encoded := j.getEncodedResult()
	if encoded == "" {
		return *new(R), &bollard.Error{Op: op, Err: errNoResult}
	}
	result, err := decodeResult[R](j.queue.options.Codec, encoded)
	return result, j.queue.wrapError(op, j.ID, err)
}

func (j *Job[T]) getEncodedResult() string {
	if j == nil {
		return ""
	}
	if j.lease != nil {
		if encoded := j.lease.encodedResult.Load(); encoded != nil {
			return *encoded
		}
	}
	return j.storedResult
}

// decodeResult decodes a [bollard.Job.Result] that is not empty.
func decodeResult[R any](c bollard.Codec, stored string) (R, error) {
	encoded, hasHeader := strings.CutPrefix(stored, resultHeader)
	if !hasHeader {
		return *new(R), fmt.Errorf("%w: the job's result is malformed", bollard.ErrCorrupt)
	}
	return codec.Decode[R](c, encoded)
}

// Progress is how much of an attempt's work is done, in any unit. A Total of zero means unknown.
type Progress struct {
	Done, Total int64
}

// SetProgress stores a claimed job's progress, which Get and List return until its next attempt starts.
// total is zero if it is unknown. It fails with [ErrLeaseLost] if the lease is no longer held.
func (j *Job[T]) SetProgress(ctx context.Context, done, total int64) error {
	const op = "queue.SetProgress"
	l := j.getLease()
	if l == nil {
		return &bollard.Error{Op: op, Err: errNotClaimed}
	}
	if min(done, total) < 0 || max(done, total) > validate.MaxAmount || total > 0 && done > total {
		return l.queue.wrapError(op, l.ID, errs.Invalidf("done is %d and total is %d; both must be from 0 to 10^15, and done at most total unless that is 0", done, total))
	}
	progress := &bollard.JobProgress{Done: done, Total: total}
	err := requireHeld(l.queue.store.JobExtend(ctx, bollard.JobExtendRequest{Queue: l.queue.key, Leases: []bollard.JobLease{l.JobLease}, Progress: progress}))
	if err == nil {
		l.progress.Store(progress)
	}
	return l.queue.wrapError(op, l.ID, err)
}
