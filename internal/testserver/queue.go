package testserver

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
)

// storedQueue is the contents of a queue's keys, without their sentinel entries.
// docs/internals/queue.md describes the format.
type storedQueue struct {
	records, bodies, dedupEntries map[string]string
	index                         []string
	lists                         [bollard.MaxJobPriority][]string
	summary                       string
	// The fields of the marks hash and the index members that format 2 derives from the records.
	extensionFields  map[string]string
	extensionMembers []string
}

// CheckQueue reads a whole queue under the default prefix in one transaction, and returns the
// first inconsistency between its keys.
func CheckQueue(ctx context.Context, c goredis.Cmdable, name string) error {
	q, err := readQueue(ctx, c, name)
	if q == nil {
		return err
	}
	referenceCounts := map[string]int{}
	if err := errors.Join(q.checkLists(referenceCounts), q.checkIndex(referenceCounts)); err != nil {
		return err
	}
	if err := q.checkExtensions(); err != nil {
		return err
	}
	for id, n := range referenceCounts {
		if _, ok := q.bodies[id]; !ok || n != 1 {
			return fmt.Errorf("job %q is referenced %d times; it has a body: %v", id, n, ok)
		}
	}
	for _, stored := range []map[string]string{q.bodies, q.records} {
		for id := range stored {
			if referenceCounts[id] == 0 {
				return fmt.Errorf("job %q is stored, but is in no list and not in the index", id)
			}
		}
	}
	return nil
}

func readQueue(ctx context.Context, c goredis.Cmdable, name string) (*storedQueue, error) {
	key := bollard.Key{Kind: bollard.KindQueue, Name: name}
	keyPrefix, tx := bollard.Keys{}.Key(key), c.TxPipeline()
	var ttls []*goredis.DurationCmd
	var lists []*goredis.StringSliceCmd
	for i, part := range []string{"low", "normal", "high", "critical", "records", "bodies", "marks", "index"} {
		if ttls = append(ttls, tx.TTL(ctx, keyPrefix+part)); i < bollard.MaxJobPriority {
			lists = append(lists, tx.LRange(ctx, keyPrefix+part, 1, -1))
		}
	}
	records, bodies, dedupEntries := tx.HGetAll(ctx, keyPrefix+"records"), tx.HGetAll(ctx, keyPrefix+"bodies"), tx.HGetAll(ctx, keyPrefix+"marks")
	index := tx.ZRange(ctx, keyPrefix+"index", 1, -1)
	registered := tx.HExists(ctx, bollard.Keys{}.PartitionPart(bollard.KindQueue, "", key.Partition(), "registry"), "q"+name)
	if _, err := tx.Exec(ctx); err != nil {
		return nil, err
	}
	const absent, persistent = -2, -1
	if !slices.ContainsFunc(ttls, func(ttl *goredis.DurationCmd) bool { return ttl.Val() != absent }) {
		return nil, nil
	}
	if slices.ContainsFunc(ttls, func(ttl *goredis.DurationCmd) bool { return ttl.Val() != persistent }) || !registered.Val() {
		return nil, fmt.Errorf("a key is missing or expires: %v, %v", ttls, registered)
	}
	q := &storedQueue{records: records.Val(), bodies: bodies.Val(), dedupEntries: dedupEntries.Val(), index: index.Val(), summary: records.Val()[""]}
	for i := range lists {
		q.lists[i] = lists[i].Val()
	}
	for _, hash := range []map[string]string{q.records, q.bodies, q.dedupEntries} {
		if _, ok := hash[""]; !ok {
			return nil, errors.New("a hash has lost its sentinel")
		}
		delete(hash, "")
	}
	q.extensionFields = map[string]string{}
	for field, value := range q.dedupEntries {
		if strings.ContainsAny(field[:1], "fgmr") {
			q.extensionFields[field] = value
			delete(q.dedupEntries, field)
		} else if field[0] == 'w' { // a workflow's message
			delete(q.dedupEntries, field)
		}
	}
	return q, nil
}

func decodeBigEndian(s string) (n int) {
	for _, b := range []byte(s) {
		n = n<<8 | int(b)
	}
	return n
}

// readSummaryField returns the i-th double of the summary. One that format 1 lacks is zero.
func (q *storedQueue) readSummaryField(i int) int {
	const extensionFlagCount = 3
	offset := 7 + 8*i
	if i >= groupCountField {
		offset += extensionFlagCount
	}
	if offset >= len(q.summary) {
		return 0
	}
	return int(math.Float64frombits(binary.LittleEndian.Uint64([]byte(q.summary[offset:]))))
}

// countJobs returns how many jobs are stored under an id: more than one for a bundle.
func (q *storedQueue) countJobs(id string) (int, error) {
	const recordSize = 60 // with no error
	record, body := q.records[id], q.bodies[id]
	if len(record) <= recordSize || decodeBigEndian(record[recordSize-2:recordSize]) > 0 || record[recordSize] == 0 {
		return 1, nil
	}
	idSuffixes := record[recordSize:]
	for i := range len(idSuffixes) {
		member := id[:len(id)-1] + idSuffixes[i:i+1]
		if _, hasBody := q.bodies[member]; hasBody != (i == 0) || hasBody && member != id || i > 0 && idSuffixes[i] <= idSuffixes[i-1] || len(body) < 2 {
			return 0, fmt.Errorf("the bundle %q has the ID suffixes %q, which do not match job %q", id, idSuffixes, member)
		}
		body = body[min(2+int(binary.LittleEndian.Uint16([]byte(body))), len(body)):]
	}
	if body != "" {
		return 0, fmt.Errorf("the bundle %q has more bodies than ID suffixes", id)
	}
	return len(idSuffixes), nil
}

func (q *storedQueue) checkLists(referenceCounts map[string]int) error {
	for i, list := range q.lists {
		jobCount := 0
		for offset, id := range list {
			if id == "" {
				continue
			}
			jobs, err := q.countJobs(id)
			if err != nil {
				return err
			}
			jobCount, referenceCounts[id] = jobCount+jobs, referenceCounts[id]+1
			var state, priority, position int
			if record, ok := q.records[id]; ok {
				state, position, priority = int(record[0]), decodeBigEndian(record[8:14]), int(record[14])
			} else if body, ok := q.bodies[id]; ok {
				priority, position = int(body[0]), decodeBigEndian(body[11:17])
			}
			if expected := q.readSummaryField(2+i) + 1 + offset; state != 0 || priority != i+1 || position != expected {
				return fmt.Errorf("job %q is at %d in list %d, but says state %d, priority %d, position %d", id, expected, i+1, state, priority, position)
			}
		}
		if summaryCount := q.readSummaryField(6 + i); jobCount != summaryCount {
			return fmt.Errorf("list %d has %d jobs, and the summary says %d", i+1, jobCount, summaryCount)
		}
	}
	return nil
}

// The states in the first byte of an index member.
const lastDelayedState, runningState, dedupState, startTimeState = 4, 5, 8, 9

// decodeChunkIDs decodes a MessagePack string, or the non-empty strings of an array.
func decodeChunkIDs(packed string) (ids []string) {
	const fixedString, array16, str8, str16, fixedSize = 0xa0, 0xdc, 0xd9, 0xda, 0x1f
	if packed[0] == array16 {
		packed = packed[3:]
	} else if packed[0] < fixedString {
		packed = packed[1:]
	}
	for packed != "" {
		head, size := 1, int(packed[0]&fixedSize)
		if packed[0] == str8 || packed[0] == str16 {
			head = 2 + int(packed[0]-str8)
			size = decodeBigEndian(packed[1:head])
		}
		if size > 0 {
			ids = append(ids, packed[head:head+size])
		}
		packed = packed[head+size:]
	}
	return ids
}

// isWaitingState reports whether the state code is that of a delayed, blocked or grouped job.
func isWaitingState(state byte) bool {
	return state <= lastDelayedState || state >= blockedState && state < retainedCompletedState
}

func (q *storedQueue) checkIndexed(id, sortKey string, referenceCounts map[string]int) error {
	state, record := sortKey[0], q.records[id]
	if !strings.HasPrefix(record, sortKey) || state <= lastDelayedState && state != record[14] {
		return fmt.Errorf("job %q has the record %q, and the index says %q", id, record, sortKey)
	}
	referenceCounts[id]++
	extension, _ := decodeExtendedJob(id, record)
	hasRun := state >= runningState && !isWaitingState(state) && !extension.isStep // a step can die of a dependency
	if attempt, maxAttempts := decodeBigEndian(record[15:18]), decodeBigEndian(record[18:21]); attempt > maxAttempts || hasRun && attempt == 0 {
		return fmt.Errorf("job %q is in state %d on attempt %d of %d", id, state, attempt, maxAttempts)
	}
	return nil
}

func (q *storedQueue) checkIndex(referenceCounts map[string]int) error {
	dedupCount, stateCounts := 0, map[byte]int{}
	for _, member := range q.index {
		if code := member[0]; code > retainedDeadState {
			if code < firstWorkflowCode || code > lastWorkflowCode {
				q.extensionMembers = append(q.extensionMembers, member)
			}
			continue
		}
		sortKey, id := member[:14], member[14:]
		switch state := sortKey[0]; {
		case state == startTimeState:
		case state == dedupState:
			if dedupCount++; !strings.HasPrefix(q.dedupEntries[id], sortKey[1:8]) {
				return fmt.Errorf("deduplication entry %q is %q, and the index says %q", id, q.dedupEntries[id], sortKey)
			}
		case state <= lastDelayedState && q.summary[6] == 0:
			return fmt.Errorf("job %q is delayed, and the summary says that none is", id)
		case isWaitingState(state):
			if err := q.checkIndexed(id, sortKey, referenceCounts); err != nil {
				return err
			}
		default:
			size := 0
			for _, id := range decodeChunkIDs(id[1:]) {
				jobs, err := q.countJobs(id)
				if err = cmp.Or(err, q.checkIndexed(id, sortKey, referenceCounts)); err != nil {
					return err
				}
				size += jobs
			}
			if stateCounts[state] += size; size == 0 || size != int(id[0]) {
				return fmt.Errorf("the chunk %q has %d jobs", member, size)
			}
		}
	}
	for state, field := range map[byte]int{
		runningState: 10, runningState + 1: 11, runningState + 2: 12,
		retainedCompletedState: retainedCompletedField, retainedDeadState: retainedCompletedField + 1,
	} {
		if summaryCount := q.readSummaryField(field); stateCounts[state] != summaryCount {
			return fmt.Errorf("state %d has %d jobs, and the summary says %d", state, stateCounts[state], summaryCount)
		}
	}
	if dedupCount != len(q.dedupEntries) {
		return fmt.Errorf("%d deduplication entries, of which %d are in the index", len(q.dedupEntries), dedupCount)
	}
	return nil
}
