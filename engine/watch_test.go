package engine_test

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestWatch_ResubscribesAfterDisconnect(t *testing.T) {
	runOnEveryClient(t, func(t *testing.T, connect storeFactory) {
		server := testserver.Start(t, testserver.Any)
		s := connect(t, server.Addr, testTimeout)
		watch := func(name, id string) chan struct{} {
			notifications := make(chan struct{}, 1)
			t.Cleanup(s.Watch(bollard.Key{Kind: bollard.KindCache, Name: name, ID: id}, notifications))
			return notifications
		}
		requireNotification := func(description string, notifications chan struct{}) {
			t.Helper()
			select {
			case <-notifications:
			case <-time.After(testTimeout):
				t.Fatalf("no notification %s", description)
			}
		}
		requireNotification("once subscribed", watch("first", "k"))
		requireNotification("once the second channel is subscribed", watch("second", "k"))
		testutil.WaitUntil(t, "one connection has both channels", func() bool {
			return server.Do("PUBSUB", "NUMSUB", "bollard:cache:first:", "bollard:cache:second:") == "[bollard:cache:first: 1 bollard:cache:second: 1]"
		})

		notified, other := watch("second", "mine"), watch("second", "other")
		server.Do("PUBLISH", "bollard:cache:second:", "mine")
		if requireNotification("from a message", notified); len(other) > 0 {
			t.Fatal("a message notified the watcher of another key")
		}
		server.Do("CLIENT", "KILL", "TYPE", "pubsub")
		requireNotification("after a gap in the subscription", other)
	})
}
