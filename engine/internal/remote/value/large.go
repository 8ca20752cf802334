package value

import (
	"math/rand/v2"
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// Copying a large value into Lua costs a server several times as much as sending it. So the data
// is sent with plain commands, pipelined before the script that makes the decision.
//
//   - A put stages the data in a temporary list, which the script renames to the key.
//   - A get prefetches the list, and uses the data only if the script finds the same version. So
//     it is harmless if a user's client sends the prefetch to a replica.
//
// If either fails, as during a slot migration, the data is sent inline, through the script.

// largeSize is the stored size from which a value is a list. MGET returns null for a list, which
// bounds the size of its reply.
const largeSize = 8 << 10

func isLarge(r *bollard.ValuePutRequest) bool { return getStoredSize(r) >= largeSize }

// getLargeValueCost returns the batch cost of size bytes that do not enter Lua.
func getLargeValueCost(size int) int { return max(size/4, largeSize) }

var stageScript = script.New("value/value_stage", script.DenyOOM)

// stageData appends to commands, which is nil at first, what writes data to a new staging list.
func (s *Store) stageData(commands []transport.Command, key bollard.Key, data string) (_ []transport.Command, stagedKey string) {
	if commands == nil {
		// EVAL with the source avoids a second round trip on a server that has not cached the script.
		commands = []transport.Command{{Name: "EVAL", Script: stageScript.Source(), Args: []string{strconv.FormatInt(s.Timeout.Milliseconds(), 10)}}}
	}
	stagedKey = s.Keys.PartitionPart(key.Kind, key.Name, key.Partition(), "new="+strconv.FormatUint(rand.Uint64(), 36))
	start := &commands[0]
	start.Keys, start.Args = append(start.Keys, stagedKey), append(start.Args, strconv.Itoa(len(data)))
	return append(commands, transport.Command{Name: "RPUSHX", Keys: []string{stagedKey}, Args: []string{data}}), stagedKey
}

// buildStageCommands assigns a staging list to each call, and returns the commands that fill the
// lists.
func buildStageCommands(calls []*itemCall) (commands []transport.Command) {
	for _, c := range calls {
		it := &c.Request
		commands, it.stagedKey = it.store.stageData(commands, it.Key, it.Data)
	}
	return commands
}

func newPrefetchCommand(storedKey string) transport.Command {
	return transport.Command{Name: "LRANGE", Keys: []string{storedKey}, Args: []string{"0", "3"}}
}

// buildPrefetchCommands returns a command for each call that uses a prefetch, in the order of
// calls.
func buildPrefetchCommands(calls []*itemCall) (commands []transport.Command) {
	for _, c := range calls {
		if c.Request.usesPrefetch() {
			commands = append(commands, newPrefetchCommand(c.Request.storedKey))
		}
	}
	return commands
}

// decodePrefetchReply returns the value that a prefetch command has read, or else the zero Value.
func decodePrefetchReply(c *transport.Command) (v bollard.Value, tags []tagRef) {
	if list := c.Reply.Items; c.Err == nil && len(list) == 3 {
		if v, tags, err := decodeValue(list[0].Text); err == nil && v.Data == "" {
			v.Data = list[2].Text
			return v, tags
		}
	}
	return v, nil
}

// getLargeOperation is the fast path for large cache entries. Like MGET it uses no script, so it
// is not used on a Cluster. The reads are pre-commands, which can fail individually; EXISTS is
// only the batch's required main command.
var getLargeOperation = &dispatch.Operation[string, itemResult]{ReadOnly: true, Build: func(calls []*dispatch.Call[string, itemResult]) (transport.Command, func(transport.Reply) error) {
	prefetches := make([]transport.Command, len(calls))
	for i, c := range calls {
		prefetches[i] = newPrefetchCommand(c.Request)
	}
	return transport.Command{Name: "EXISTS", Keys: prefetches[0].Keys, PreCommands: prefetches}, func(transport.Reply) error {
		for i, c := range calls {
			r := &c.Reply
			r.value, r.tags = decodePrefetchReply(&prefetches[i])
			r.needsRetry = r.value.Version == 0 || r.value.Idle != 0 || r.tags != nil
		}
		return nil
	}
}}
