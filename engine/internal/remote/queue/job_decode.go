package queue

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// The state codes of lua/queue/format.lua. In a stored record, a delayed job's code is its priority.
const (
	readyCode     = 0
	delayedCode   = 1
	runningCode   = 5
	completedCode = 6
	deadCode      = 7
	blockedCode   = 10
	// retainedOffset is added to the code of a finished job within its Retain.
	retainedOffset = 9
)

// The prefixes of a job's key, as in lua/queue/order_keys.lua.
const orderKeyPrefix, debounceKeyPrefix = "o", "d"

// Field sizes of a stored record. recordSize excludes the last error and a bundle's ID suffixes.
const sequenceSize, tokenSize, recordSize = 6, 16, 60

var errCorruptJob = fmt.Errorf(`%w: the job's entry in the queue's "records" or "bodies" key is malformed`, bollard.ErrCorrupt)

// decodeResult converts a script's reply character.
func decodeResult(result string) error {
	switch result {
	case "y":
		return nil
	case "n":
		return bollard.ErrConflict
	case "?":
		return bollard.ErrNotFound
	case "c":
		return errCorruptJob
	}
	return wire.ErrBadReply
}

// readUint reads a big-endian integer of size bytes.
func readUint(d *wire.Decoder, size int) (value int64) {
	for _, b := range []byte(d.ReadBytes(size)) {
		value = value<<8 | int64(b)
	}
	return value
}

func readTime(d *wire.Decoder) time.Time {
	if microseconds := readUint(d, 7); microseconds != 0 {
		return time.UnixMicro(microseconds)
	}
	return time.Time{}
}

// decodeJobs decodes an ID, a record and a body for each job or bundle. A null record means that
// the job has only an inline header, and an empty one repeats the previous record.
func decodeJobs(items []transport.Reply, now int64) ([]bollard.Job, error) {
	if len(items)%3 != 0 {
		return nil, wire.ErrBadReply
	}
	capacity := 0
	for i := 1; i < len(items); i += 3 {
		if suffixCount := len(items[i].Text) - recordSize; suffixCount > 1 && suffixCount <= len(idAlphabet) {
			capacity += suffixCount
		} else {
			capacity++
		}
	}
	jobs := make([]bollard.Job, 0, capacity)
	var metadata bollard.Job
	for item := range slices.Chunk(items, 3) {
		id, record, body := item[0].Text, &item[1], item[2].Text
		idSuffixes, valid := "", true
		if record.Null {
			metadata = bollard.Job{}
		} else if record.Text != "" {
			metadata, idSuffixes, valid = decodeRecord(record.Text, now)
		}
		j := metadata
		if j.ID, j.Body = id, body; idSuffixes != "" {
			jobs, valid = appendBundledJobs(jobs, &j, idSuffixes)
		} else {
			valid = valid && (!j.EnqueuedAt.IsZero() || stripInlineHeader(&j))
			jobs = append(jobs, j)
		}
		if !valid {
			return nil, errCorruptJob
		}
	}
	return jobs, nil
}

// stripInlineHeader removes the header from j.Body, and takes from it the fields that j lacks.
func stripInlineHeader(j *bollard.Job) (valid bool) {
	d := wire.Decoder{Remaining: j.Body}
	priority, maxAttempts, enqueuedAt := int(readUint(&d, 1)), int(readUint(&d, 3)), readTime(&d)
	d.ReadBytes(sequenceSize)
	if j.EnqueuedAt, j.Body = enqueuedAt, d.Remaining; j.State == 0 {
		j.State, j.Priority, j.MaxAttempts, j.ReadyAt = bollard.JobReady, priority, maxAttempts, enqueuedAt
	}
	return !d.Truncated
}

func decodeRecord(record string, now int64) (j bollard.Job, idSuffixes string, valid bool) {
	d := wire.Decoder{Remaining: record}
	stateCode, timestamp := readUint(&d, 1), readTime(&d)
	d.ReadBytes(sequenceSize)
	j.Priority, j.Attempt, j.MaxAttempts = int(readUint(&d, 1)), int(readUint(&d, 3)), int(readUint(&d, 3))
	j.EnqueuedAt, j.ReadyAt, j.StartedAt = readTime(&d), readTime(&d), readTime(&d)
	d.ReadBytes(tokenSize)
	j.LastError = d.ReadBytes(int(readUint(&d, 2)))
	if strings.HasPrefix(d.Remaining, "\x00") {
		decodeExtension(&d, &j)
	}
	switch {
	case stateCode == blockedCode:
		j.State = bollard.JobBlocked
	case stateCode == runningCode:
		j.State, j.LeaseExpiresAt = bollard.JobRunning, timestamp
	case stateCode == completedCode, stateCode == completedCode+retainedOffset:
		j.State, j.FinishedAt = bollard.JobCompleted, timestamp
	case stateCode == deadCode, stateCode == deadCode+retainedOffset:
		j.State, j.FinishedAt = bollard.JobDead, timestamp
	case stateCode != readyCode && timestamp.UnixMicro() > now:
		j.State = bollard.JobDelayed
	default:
		j.State = bollard.JobReady
	}
	return j, d.Remaining, !d.Truncated
}

// decodeExtension reads the EXTENSION of lua/queue/job.lua, and the result that a reply appends to it.
func decodeExtension(d *wire.Decoder, j *bollard.Job) {
	const flagsAndRetainSize = 9
	d.ReadBytes(flagsAndRetainSize)
	j.Progress = bollard.JobProgress{Done: readUint(d, 7), Total: readUint(d, 7)}
	d.ReadBytes(sequenceSize)
	j.Group = decodeName(d.ReadBytes(int(readUint(d, 2))))
	if key, isOrderKey := strings.CutPrefix(d.ReadBytes(int(readUint(d, 2))), orderKeyPrefix); isOrderKey {
		j.OrderKey = decodeName(key)
	}
	d.ReadBytes(int(readUint(d, 1))) // the state of a workflow step
	j.Result, d.Remaining = d.Remaining, ""
}
