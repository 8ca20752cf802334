package robustness

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

var slotKeyCount = flag.Int("slot-keys", 0, "the number of other keys in the queue's slot in TestLargeSlot_EnqueuesDuringMigration")

// reshardWithCLI moves the count lowest slots of source with the redis-cli beside the server binary.
func reshardWithCLI(t *testing.T, source, target *testserver.Server, count int) {
	t.Helper()
	cli := filepath.Join(filepath.Dir(os.Getenv("BOLLARD_REDIS")), "redis-cli")
	output, err := exec.CommandContext(t.Context(), cli, "--cluster", "reshard", source.Addr, "--cluster-yes",
		"--cluster-from", source.Do("CLUSTER", "MYID"), "--cluster-to", target.Do("CLUSTER", "MYID"),
		"--cluster-slots", strconv.Itoa(count)).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", cli, err, output[max(len(output)-500, 0):])
	}
}

// This test measures the figures in docs/guarantees.md. It starts an Enqueue every 10 ms while the
// queue's slot migrates. Key-by-key migration may fail calls, but must lose no accepted job.
func TestLargeSlot_EnqueuesDuringMigration(t *testing.T) {
	if *slotKeyCount == 0 {
		t.Skip("it needs -slot-keys=COUNT")
	}
	for _, testCase := range []struct {
		name     string
		flavor   testserver.Flavor
		isAtomic bool
	}{{"reshard", testserver.Redis, false}, {"atomic on Redis", testserver.Redis, true}, {"atomic on Valkey", testserver.Valkey, true}} {
		t.Run(testCase.name, func(t *testing.T) {
			cluster, ctx := testserver.StartCluster(t, testCase.flavor), t.Context()
			slotKey := bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindQueue, Name: "large", ID: "filler"})
			slot, source := cluster.LocateKey(slotKey)
			target := cluster.Primaries[(slices.Index(cluster.Primaries, source)+1)%3]
			source.Do("EVAL", fillSlotScript, "1", slotKey, strconv.Itoa(*slotKeyCount))
			migrate := func() { migrateAtomically(t, cluster, testCase.flavor, source, target, []int{slot}) }
			if !testCase.isAtomic {
				// redis-cli moves a node's lowest slots, so move those below the queue's beforehand.
				var lowerSlots []int
				for getOwner, lower := source.GetSlotOwners(), slot-1; getOwner(lower) == source.Addr; lower-- {
					lowerSlots = append(lowerSlots, lower)
				}
				cluster.StartMigration(source, target, lowerSlots...).Finish()
				migrate = func() { reshardWithCLI(t, source, target, 1) }
			}
			q := newFeatures(openClient(t, cluster.URL("redis")).Store, "large").queue
			testutil.Must(q.Enqueue(ctx, "first"))

			var calls history
			var callers sync.WaitGroup
			producerCtx, stopProducer := context.WithCancel(ctx)
			defer stopProducer()
			callers.Go(func() {
				for ; producerCtx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					callers.Go(func() { calls.addEvent(event{err: testutil.ErrorOf(q.Enqueue(ctx, "job"))}) })
				}
			})
			start := time.Now()
			migrate()
			duration := time.Since(start)
			stopProducer()
			callers.Wait()

			var failedCount int64
			for _, call := range calls.events {
				failedCount += boolToInt(call.err != nil)
			}
			t.Logf("the migration took %v; %d of %d enqueues failed", duration.Round(10*time.Millisecond), failedCount, len(calls.events))
			if testCase.isAtomic {
				testutil.AssertEqual(t, failedCount, 0, "failed enqueues")
			}
			_, owner := cluster.LocateKey(slotKey)
			testutil.AssertEqual(t, owner.Addr, target.Addr, "the slot's owner")
			acceptedCount := 1 + int64(len(calls.events)) - failedCount
			if ready := testutil.Must(q.Stats(ctx)).Ready; ready < acceptedCount || ready > acceptedCount+int64(calls.unknownCount) {
				t.Errorf("%d jobs are ready after %d accepted and %d unknown enqueues", ready, acceptedCount, calls.unknownCount)
			}
		})
	}
}
