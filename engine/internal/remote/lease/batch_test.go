package lease

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/testserver"
)

// The script has fast paths for a batch, and the differential tests compare only single calls
// with the memory engine.
func TestBatch_MatchesSingleCalls(t *testing.T) {
	t.Parallel()
	batched, single := testserver.Start(t, testserver.Any), testserver.Start(t, testserver.Any)
	random, now := rand.New(rand.NewPCG(1, 0)), time.Date(2060, 1, 1, 0, 0, 0, 0, time.UTC)
	operations := []*leaseOperation{leaseAcquire, leaseAcquire, leaseAcquire, leaseRelease, leaseRelease, leaseRelease, leaseExtend, leaseGet}
	s, notificationCount := &Store{new(dispatch.Dispatcher)}, 0
	for step := range 600 {
		op, requests := operations[random.IntN(len(operations))], make([]bollard.LeaseRequest, 2+random.IntN(8))
		ttl, heartbeatInterval := time.Duration(1+random.IntN(4))*time.Second, time.Duration(random.IntN(2))*time.Second
		for i := range requests {
			key := random.IntN(12)
			requests[i] = bollard.LeaseRequest{
				Key:   bollard.Key{Kind: bollard.KindLock, Name: "n", ID: strconv.Itoa(key)},
				Token: bollard.LeaseToken{1, byte(key), byte(random.IntN(3))}, Permits: 1 + key/10, TTL: ttl, HeartbeatInterval: heartbeatInterval,
			}
			requests[i].Shared = key < 4 && requests[i].Token[2] > 0
		}
		actual, actualMessages := runLeases(t, batched, s, op, now, requests...)
		var expected []bollard.LeaseReply
		var expectedMessages []string
		for _, r := range requests {
			reply, messages := runLeases(t, single, s, op, now, r)
			expected, expectedMessages = append(expected, reply...), append(expectedMessages, messages...)
		}
		slices.Sort(actualMessages)
		slices.Sort(expectedMessages)
		if !slices.Equal(actual, expected) || !slices.Equal(actualMessages, expectedMessages) {
			t.Fatalf("step %d, %+v:\ntogether: %+v, notified %q\nalone:    %+v, notified %q", step, requests, actual, actualMessages, expected, expectedMessages)
		}
		now, notificationCount = now.Add(time.Duration(random.IntN(300))*time.Millisecond), notificationCount+len(actualMessages)
	}
	if notificationCount == 0 {
		t.Error("no notification was published")
	}
}

// runLeases runs one script at a set time, and returns its replies and notifications. Each
// fence is given as 1, since the grants of a batch share one.
func runLeases(t *testing.T, server *testserver.Server, s *Store, op *leaseOperation, now time.Time, requests ...bollard.LeaseRequest) (replies []bollard.LeaseReply, messages []string) {
	calls := make([]*leaseCall, len(requests))
	for i := range calls {
		calls[i] = s.prepareCall(new(leaseCall), &requests[i])
	}
	c, read := op.Build(calls)
	source := strings.NewReplacer(
		"redis.call('TIME')", "{0, "+strconv.FormatInt(now.UnixMicro(), 10)+"}",
		"redis.pcall('PUBLISH',", "redis.call('RPUSH', 'messages',",
	).Replace(c.Origin.Source())
	text, err := server.Client.Eval(t.Context(), source, c.Keys, c.Args).Text()
	if err != nil || read(transport.Reply{Text: text}) != nil {
		t.Fatalf("reply is %q, %v", text, err)
	}
	for _, c := range calls {
		if c.Err != nil {
			t.Fatal(c.Err)
		}
		c.Reply.Fence = min(c.Reply.Fence, 1)
		replies = append(replies, c.Reply)
	}
	return replies, server.Client.LPopCount(t.Context(), "messages", 1000).Val()
}
