package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// Claims stand in for workers here, because real ones also poll, which makes counts depend on timing.
func TestEnqueue_WakesOneOf100ClaimersOnServer(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"redis", "valkey"} {
		server, ctx := testserver.Start(t, testserver.Any), t.Context()
		store, key := openStore(t, server.URL(scheme)+"?timeout=20s"), bollard.Key{Kind: bollard.KindQueue, Name: "q"}
		watch := func(id string, notifications chan struct{}) {
			t.Cleanup(store.Watch(bollard.Key{Kind: key.Kind, Name: key.Name, ID: id}, notifications))
		}
		wakeups, broadcasts, markers := make(chan struct{}, 1000), make(chan struct{}, 1000), make(chan struct{}, 1000)
		for source := range uint64(100) {
			watch(bollard.GetWakeID(source), wakeups)
		}
		watch(bollard.QueueChanged, broadcasts)
		watch("marker", markers)
		// countNotifications returns what has arrived since its last call. Messages arrive in order.
		countNotifications := func(messages ...string) string {
			for _, message := range append(messages, "marker") {
				server.Do("PUBLISH", bollard.Keys{}.NamePrefix(key.Kind, key.Name), message)
			}
			<-markers
			return fmt.Sprint(drainChannel(wakeups), " wakeups, ", drainChannel(broadcasts), " broadcasts")
		}
		testutil.WaitUntil(t, "the subscription is confirmed", func() bool { return drainChannel(markers) > 0 })
		countNotifications()
		for source := range uint64(100) {
			testutil.Must(store.JobClaim(ctx, bollard.JobClaimRequest{
				Queue: key, Token: bollard.Nonce{Source: source, Serial: 1}, MaxJobs: 1, Lease: time.Hour, WakeWhenIdle: true,
			}))
		}
		job := bollard.NewJob{Nonce: bollard.Nonce{Source: 1, Serial: 1}, Priority: 2}
		testutil.RequireNoError(t, store.JobAdd(ctx, bollard.JobAddRequest{Queue: key, Job: job}))
		testutil.AssertEqual(t, countNotifications(), "1 wakeups, 0 broadcasts", scheme)
		// A producer that predates wake IDs publishes only this.
		testutil.AssertEqual(t, countNotifications(bollard.QueueChanged), "0 wakeups, 1 broadcasts", scheme)
	}
}

func drainChannel(notifications chan struct{}) (count int) {
	for ; len(notifications) > 0; count++ {
		<-notifications
	}
	return count
}
