package robustness

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func readHeapStats() (stats runtime.MemStats) {
	runtime.GC()
	runtime.GC() // the second collection empties sync.Pool caches
	runtime.ReadMemStats(&stats)
	return stats
}

// This test measures the whole process, so it is not parallel.
func TestSoak_LeaksNothing(t *testing.T) {
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			// The first store of a process also allocates package-level state, which no Close frees.
			first := openClient(t, testserver.Start(t, testserver.Any).URL(scheme), longTimeoutOption)
			smokeTest{t: t, store: first.Store, key: "first"}.run()
			testutil.RequireNoError(t, first.Close())

			server := testserver.Start(t, testserver.Any)
			connections, goroutineCount, before := server.GetInfoField("connected_clients"), runtime.NumGoroutine(), readHeapStats()
			c := openClient(t, server.URL(scheme), longTimeoutOption)

			runCount := 0
			runSoak := func(n int) {
				for range n {
					runCount++
					smokeTest{t: t, store: c.Store, key: "soak" + strconv.Itoa(runCount%4)}.run()
					server.Do("DEL", getSequenceKey("soak"+strconv.Itoa(runCount%4)))
					if runCount%5 == 0 {
						server.Do("CLIENT", "KILL", "TYPE", "pubsub")
					}
				}
			}
			runSoak(8)
			warm, warmGoroutines := readHeapStats().HeapObjects, runtime.NumGoroutine()
			n := scaleIfTimed(40)
			runSoak(n)
			// A smoke test makes about 100 calls, and a new connection allocates a few hundred
			// objects.
			if growth := int(readHeapStats().HeapObjects) - int(warm); growth > 1500 {
				t.Errorf("the heap grew by %d objects in %d smoke tests", growth, n)
			}
			waitUntilRecovered(t, "an open store has no more goroutines than it had", func() bool { return runtime.NumGoroutine() <= warmGoroutines+4 })

			testutil.RequireNoError(t, c.Close())
			waitUntilRecovered(t, "the goroutines have exited", func() bool { return runtime.NumGoroutine() <= goroutineCount })
			waitUntilRecovered(t, "the connections are closed", func() bool { return server.GetInfoField("connected_clients") == connections })
			if growth := int(readHeapStats().HeapAlloc) - int(before.HeapAlloc); growth > 1<<20 {
				t.Errorf("a closed store holds %d bytes", growth)
			}
			for _, key := range server.ListKeys() {
				isFenceRecord := strings.HasSuffix(key, "/leases:") && server.Do("HLEN", key) == "1"
				if !isFenceRecord && server.Do("PTTL", key) == "-1" {
					t.Errorf("%q has no TTL", key)
				}
			}
		})
	}
}
