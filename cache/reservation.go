package cache

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/values"
)

// A load reserves its key with a pending value. Set, Delete and Invalidate remove that value, and
// the result is stored only in place of it, so a superseded load stores nothing.
//
// A stalled load replaces its reservation with a takeover offer, which one other load can replace
// with its own reservation. Each step is a compare-and-swap that copies a generation ID. So while
// the key holds a pending value of a load's generation, nothing has superseded that load, and
// whichever load of the generation finishes first stores its result.
//
// The data of the first reservation is empty. Later values have one of these prefixes and the
// generation ID.
const (
	offerPrefix    = "o"
	takeoverPrefix = "t"
)

// isTakeoverOffer reports whether v is pending, but allows another load to start.
func isTakeoverOffer(v bollard.Value) bool {
	return v.Pending && strings.HasPrefix(v.Data, offerPrefix)
}

// reservation is the state in the store of one load.
type reservation[T any] struct {
	*loadRequest[T]
	key string

	replacedVersion uint64 // of the value that the leader read, or zero
	version         uint64
	offerVersion    uint64 // zero until offerTakeover
	// accepted is the offer of an earlier load whose generation this one continues, or zero.
	accepted bollard.Value
}

// newReservation returns a reservation that is to replace current. It does no I/O.
func (r *loadRequest[T]) newReservation(key string, current bollard.Value) *reservation[T] {
	created := &reservation[T]{loadRequest: r, key: key, replacedVersion: current.Version, version: values.NewVersion()}
	// A reservation with other tags would survive an Invalidate that supersedes the earlier load,
	// so it starts a new generation.
	if isTakeoverOffer(current) && strings.HasSuffix(current.Data, hashTags(r.tags)) {
		created.accepted = current
	}
	return created
}

func hashTags(tags []string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", tags))
	return string(sum[:16])
}

// getGenerationID returns the version of the generation's first reservation and the hash of its tags.
func (r *reservation[T]) getGenerationID() string {
	if r.accepted.Pending {
		return r.accepted.Data[len(offerPrefix):]
	}
	return string(binary.LittleEndian.AppendUint64(nil, r.version)) + hashTags(r.tags)
}

// newPendingRequest returns the write of a pending value in place of ifVersion. The value has
// the entry's tags, so that Invalidate removes it too.
func (r *reservation[T]) newPendingRequest(version, ifVersion uint64, data string, lifetime time.Duration) bollard.ValuePutRequest {
	return bollard.ValuePutRequest{
		Key: r.cache.newKey(r.key), Tags: r.tags, Pending: true, Version: version, Data: data, Lifetime: lifetime,
		Conditional: true, IfVersion: ifVersion,
	}
}

// put writes the reservation in place of ifVersion. With r.version that is a renewal.
func (r *reservation[T]) put(ctx context.Context, ifVersion uint64) (bool, error) {
	var data string
	if r.accepted.Pending {
		data = takeoverPrefix + r.getGenerationID()
	}
	return r.cache.store.ValuePut(ctx, r.newPendingRequest(r.version, ifVersion, data, r.cache.loadLease))
}

// offerTakeover replaces the reservation with an offer that expires after LoadGrace. If the store
// fails, the reservation expires instead, which also allows another load.
func (r *reservation[T]) offerTakeover(ctx context.Context) {
	r.offerVersion = values.NewVersion()
	_, _ = r.cache.store.ValuePut(ctx, r.newPendingRequest(r.offerVersion, r.version, offerPrefix+r.getGenerationID(), r.cache.loadGrace))
}

// commit stores result as the entry, unless the load has been superseded.
func (r *reservation[T]) commit(ctx context.Context, result *loadResult[T]) error {
	request := r.newCommitRequest(r.key, result, r.version)
	for {
		isStored, err := r.cache.store.ValuePut(ctx, request)
		if isStored || err != nil || r.offerVersion == 0 {
			return err
		}
		current := r.cache.readEntry(ctx, r.key)
		if current.err != nil || !current.Pending || current.Version == request.IfVersion || !strings.HasSuffix(current.Data, r.getGenerationID()) {
			return current.err
		}
		request.IfVersion = current.Version
	}
}

// release removes the pending value of a load that has no result to store. It restores an
// accepted offer that has not expired, since the earlier load can still succeed.
func (r *reservation[T]) release(ctx context.Context) error {
	for _, version := range []uint64{r.offerVersion, r.version} {
		if version == 0 {
			continue
		}
		if r.accepted.Pending {
			request := r.newPendingRequest(values.NewVersion(), version, r.accepted.Data, r.cache.loadLease)
			request.Deadline = r.accepted.Deadline
			if isRestored, _ := r.cache.store.ValuePut(ctx, request); isRestored {
				return nil
			}
		}
		if err := r.cache.deleteEntry(ctx, r.key, version); err != nil {
			return err
		}
	}
	return nil
}
