package bollard

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// Kind is the type of state that a key holds.
type Kind uint8

// The kinds. Beside each is what it puts in a [Key]'s Name, Scope and ID.
const (
	KindLimit         Kind = iota + 1 // limiter, scope if any, key
	KindLock                          // locker, none, key
	KindCounter                       // counter, none, key
	KindSequence                      // sequence, none, key
	KindCache                         // cache, none, key
	KindSession                       // manager, hash of the user if any, session
	KindQueue                         // queue, none, part of it
	KindQueueLock                     // queue, none, what is locked; for the application's own use
	KindWorker                        // queue, none, none
	KindWorkerHealth                  // queue, none, none
	KindWorkerMetrics                 // queue, "hour" or "day", its start in Unix seconds
	KindBullMQ                        // queue, none, part of it; for BullMQ's own keys
	KindWorkflow                      // none, none, workflow
)

// layout is how the keys of a kind are spread over a Cluster.
type layout uint8

const (
	byScope  layout = iota // by Scope, or by ID if there is none
	byName                 // all keys of a name together
	verbatim               // another program's keys: no escaping and no hash tag
)

var kinds = [256]struct {
	label  string
	layout layout
}{
	KindLimit:         {"limit", byScope},
	KindLock:          {"lock", byScope},
	KindCounter:       {"counter", byScope},
	KindSequence:      {"sequence", byScope},
	KindCache:         {"cache", byScope},
	KindSession:       {"session", byScope},
	KindQueue:         {"queue", byName},
	KindQueueLock:     {"queue-lock", byName},
	KindWorker:        {"worker", byName},
	KindWorkerHealth:  {"worker-health", byName},
	KindWorkerMetrics: {"worker-metrics", byName},
	KindBullMQ:        {"bull", verbatim},
	KindWorkflow:      {"workflow", byScope},
}

// String is the kind's label in stored keys.
func (k Kind) String() string { return kinds[k].label }

// Key identifies one piece of state. Its strings may hold any bytes, and keys
// that differ in any field share nothing.
type Key struct {
	Kind  Kind
	Name  string // the name given to the feature's New
	Scope string // optional; keys of one scope are in one partition
	ID    string
}

// PartitionCount is the number of partitions that keys are hashed into. The keys of one partition are
// in one Cluster slot, so one script can serve many calls on them. It is part of
// the stored format.
const PartitionCount = 32

// Partition returns the key's partition, from 0 to PartitionCount-1. Locks use every fourth.
func (k Key) Partition() int {
	hashInput := k.ID
	if kinds[k.Kind].layout == byName {
		hashInput = k.Name
	} else if k.Scope != "" {
		hashInput = k.Scope
	}
	h := uint32(2166136261) // FNV-1a
	for i := range len(hashInput) {
		h = (h ^ uint32(hashInput[i])) * 16777619
	}
	partition := int(h * 2654435769 / (1 << 32 / PartitionCount)) // the top bits, after mixing in the rest
	if k.Kind == KindLock {
		// Leases are read and written a partition at a time, so fewer partitions cost less.
		partition -= partition % 4
	}
	return partition
}

// String formats the key for display. [Keys.Key] gives the stored form.
func (k Key) String() string {
	fields := make([]string, 0, 4)
	for _, f := range [...]string{k.Kind.String(), k.Name, k.Scope, k.ID} {
		if f != "" {
			fields = append(fields, f)
		}
	}
	return strings.Join(fields, ":")
}

// Redact is [Key.String] with the Scope and the ID replaced by their [HashKey].
func (k Key) Redact() string {
	if k.Scope != "" {
		k.Scope = HashKey(k.Scope)
	}
	if k.ID != "" {
		k.ID = HashKey(k.ID)
	}
	return k.String()
}

// HashKey returns the text that stands for a user's key in errors and logs: "#" and the
// first 8 hexadecimal digits of its SHA-256. Use it to search a log for a key.
func HashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return "#" + hex.EncodeToString(sum[:4])
}
