package differential

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

func TestLease_MatchesMemoryEngine(t *testing.T) {
	t.Parallel()
	compareEngines(t, runLeaseScenario, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		r.advanceClock(101 * year)
		for i := range 300 { // enough keys to pass through every partition
			request := newLeaseRequest(strconv.Itoa(i), 1)
			request.TTL = time.Second
			_, acquireErr := r.store.LeaseAcquire(r.ctx, request)
			if reply, err := r.store.LeaseRelease(r.ctx, request); acquireErr != nil || !reply.Held {
				t.Fatalf("acquire: %v; release: %+v, %v", acquireErr, reply, err)
			}
		}
		for _, key := range server.ListKeys() {
			if strings.Contains(key, "leases") && server.Do("HLEN", key) != "1" {
				t.Fatalf("%s was not swept: %q", key, server.Do("HKEYS", key))
			}
		}
	})
}

func newLeaseRequest(id string, token int) bollard.LeaseRequest {
	return bollard.LeaseRequest{
		Key:   bollard.Key{Kind: bollard.KindLock, Name: "n", ID: id},
		Token: bollard.LeaseToken([]byte(strings.Repeat(string(byte(token)), 15) + id[:1])), Permits: 1,
	}
}

// recordAdminStep occasionally lists, inspects or force-releases.
func recordAdminStep(r *scenarioRun, key bollard.Key) {
	switch n := r.IntN(100); {
	case n < 2:
		count, err := r.store.LeaseForceRelease(r.ctx, bollard.LeaseForceReleaseRequest{Key: key})
		r.recordStep("force release", key.ID, count, err)
	case n < 4:
		ids, err := r.store.LeaseList(r.ctx, bollard.LeaseListRequest{Key: bollard.Key{Kind: key.Kind, Name: key.Name}})
		r.recordStep("list", ids, err)
	case n < 12:
		// The engines remove expired waiters at different times, so MaxWaiters covers them all.
		entries, err := r.store.LeaseInspect(r.ctx, bollard.LeaseInspectRequest{Key: key, MaxWaiters: 1000})
		slices.SortFunc(entries, func(a, b bollard.LeaseEntry) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		r.recordStep("inspect", key.ID, entries, err)
	}
}

// runLargeSemaphoreSteps grows a semaphore past 256 holders, and then drains it.
func runLargeSemaphoreSteps(r *scenarioRun) {
	for step := range 700 {
		request := newLeaseRequest("large", 1)
		binary.LittleEndian.PutUint16(request.Token[:], uint16(step))
		request.Permits, request.TTL, request.HeartbeatInterval = 280, time.Duration(1+r.IntN(3000))*time.Millisecond, time.Second
		call := r.store.LeaseAcquire
		if step >= 300 {
			binary.LittleEndian.PutUint16(request.Token[:], uint16(r.IntN(400)))
			call = pickRandom(r, call, call, r.store.LeaseExtend, r.store.LeaseRelease)
			r.advanceClock(time.Duration(r.IntN(step/30)) * time.Millisecond)
		}
		reply, err := call(r.ctx, request)
		r.recordStep("large", step, reply, err)
		if step > 600 {
			recordAdminStep(r, request.Key)
		}
	}
}

func runLeaseScenario(r *scenarioRun) {
	runLargeSemaphoreSteps(r)
	durations := []time.Duration{time.Millisecond, 300 * time.Millisecond, time.Second, 4 * time.Second}
	calls := map[string]func(context.Context, bollard.LeaseRequest) (bollard.LeaseReply, error){
		"acquire": r.store.LeaseAcquire, "extend": r.store.LeaseExtend, "release": r.store.LeaseRelease, "get": r.store.LeaseGet,
	}
	for range 1500 {
		id := pickRandom(r, "mutex", "semaphore", "either")
		request := newLeaseRequest(id, 1+r.IntN(8))
		request.Permits = map[string]int{"mutex": 1, "semaphore": 3, "either": 1 + r.IntN(3)}[id]
		request.Shared = id == "either" && request.Token[0]%2 == 0
		request.Label = strings.Repeat("x", int(request.Token[0]%3))
		recordAdminStep(r, request.Key)
		action := pickRandom(r, "acquire", "acquire", "acquire", "acquire", "release", "release", "extend", "get")
		switch action {
		case "acquire":
			request.TTL, request.HeartbeatInterval = pickRandom(r, durations...), pickRandom(r, append(durations, 0)...)
		case "extend":
			request.TTL, request.RevokeToken = pickRandom(r, durations...), r.IntN(40) == 0
		case "release":
			request.RevokeToken = r.IntN(40) == 0
		}
		reply, err := calls[action](r.ctx, request)
		r.recordStep(action, id, request.Token[0], request.Permits, request.TTL, request.HeartbeatInterval, request.RevokeToken, reply, err)

		switch n := r.IntN(200); {
		case n == 0:
			r.advanceClock(bollard.LeaseRevocationTTL)
		case n < 10 && reply.RetryAfter > 0:
			r.advanceClock(reply.RetryAfter - pickRandom(r, 0, time.Microsecond))
		case n < 30:
			r.advanceClock(time.Duration(r.Int64N(int64(time.Second) >> r.IntN(12))).Truncate(time.Microsecond))
		}
	}
}
