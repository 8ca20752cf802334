package queue_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var orderedOptions = func() queue.Options {
	o := crashOptions
	o.GroupMaxRunning, o.GroupRate = 3, queue.Rate{Limit: 10, Per: 50 * time.Millisecond}
	return o
}()

// orderedAttempt identifies an attempt in the journal. position counts the jobs of an order key from 0.
type orderedAttempt struct {
	group, key                string
	position                  int
	claimedAt, leaseExpiresAt int64 // in microseconds, by the store's clock
}

func runOrderedWorker(store bollard.Store, journal io.Writer) error {
	return openQueue(store, orderedOptions).Work(context.Background(), func(_ context.Context, job *textJob) error {
		writeEvent := func(event string) {
			testutil.Must(fmt.Fprintln(journal, job.Group, job.OrderKey, job.Data, job.StartedAt.UnixMicro(), job.LeaseEnds.UnixMicro(), event, time.Now().UnixMicro()))
		}
		writeEvent("start")
		time.Sleep(rand.N(4 * time.Millisecond))
		if rand.N(20) == 0 {
			writeEvent("failed")
			return []error{errInjected, queue.Snooze(time.Millisecond)}[rand.N(2)]
		}
		writeEvent("done")
		return nil
	}, queue.WorkOptions{Concurrency: 25})
}

// With -jobs 100000 this uses 1,000 order keys in 20 groups.
func TestWork_KeepsOrderAndGroupLimitsWhenKilled(t *testing.T) {
	runOnEachTopology(t, func(f crashFixture) {
		keyCount := max(*killJobs/100, 50)
		groupCount, positions := min(keyCount/10, 20), make([]string, *killJobs/keyCount)
		for i := range positions {
			positions[i] = strconv.Itoa(i)
		}
		q := openQueue(f.store, orderedOptions)
		for key := range keyCount {
			testutil.Must(q.EnqueueMany(f.Context(), positions, queue.OrderKey(strconv.Itoa(key)), queue.Group(strconv.Itoa(key%groupCount))))
		}
		jobCount := keyCount * len(positions)
		doneCounts, stopTimes := checkJournalOrder(f.T, f.killWorkersUntilFinished("ordered", q, jobCount))
		for key := range keyCount {
			testutil.RequireEqual(f, doneCounts[strconv.Itoa(key)], len(positions), "jobs done")
		}
		checkClaims(f.T, stopTimes)
		testutil.RequireEqual(f, testutil.Must(q.Stats(f.Context())), queue.Stats{Completed: int64(jobCount)})
		testutil.RequireEqual(f, len(testutil.Must(q.ListGroups(f.Context(), queue.ListOptions{})).Groups), 0, "groups")
		testutil.RequireEqual(f, len(testutil.Must(q.ListOrderKeys(f.Context(), queue.ListOptions{})).Groups), 0, "order keys")
	})
}

// checkJournalOrder requires that no handler starts before the previous job of its key is done. It
// returns how many jobs of each key are done, and the earliest time at which each attempt can have
// stopped running. The workers and the server share a clock.
func checkJournalOrder(t *testing.T, journal string) (doneCounts map[string]int, stopTimes map[orderedAttempt]int64) {
	doneCounts, stopTimes = map[string]int{}, map[orderedAttempt]int64{}
	for line := range strings.Lines(journal) {
		var a orderedAttempt
		var event string
		var timestamp int64
		testutil.Must(fmt.Sscan(line, &a.group, &a.key, &a.position, &a.claimedAt, &a.leaseExpiresAt, &event, &timestamp))
		if a.position > doneCounts[a.key] {
			t.Fatalf("%+v started after only %d jobs of its key were done", a, doneCounts[a.key])
		}
		if stopTimes[a] = a.leaseExpiresAt; event != "start" {
			stopTimes[a] = min(timestamp, a.leaseExpiresAt)
		}
		if event == "done" {
			doneCounts[a.key] = max(doneCounts[a.key], a.position+1)
		}
	}
	return doneCounts, stopTimes
}

// checkClaims requires that the attempts of a key were claimed in order and did not overlap, and that
// no group exceeded its limits.
func checkClaims(t *testing.T, stopTimes map[orderedAttempt]int64) {
	attempts := slices.SortedFunc(maps.Keys(stopTimes), func(a, b orderedAttempt) int { return cmp.Compare(a.claimedAt, b.claimedAt) })
	previousByKey, runningByGroup, startsByGroup := map[string]orderedAttempt{}, map[string][]orderedAttempt{}, map[string][]int64{}
	rate, maxRunningCount, minPeriod := orderedOptions.GroupRate, 0, time.Hour
	for _, a := range attempts {
		if previous := previousByKey[a.key]; a.position < previous.position || a.claimedAt < stopTimes[previous] {
			t.Fatalf("%+v was claimed after or during %+v", a, previous)
		}
		previousByKey[a.key] = a
		running := slices.DeleteFunc(runningByGroup[a.group], func(other orderedAttempt) bool { return stopTimes[other] <= a.claimedAt })
		runningByGroup[a.group], maxRunningCount = append(running, a), max(maxRunningCount, len(running)+1)
		starts := startsByGroup[a.group]
		if first := len(starts) - int(rate.Limit); first >= 0 {
			minPeriod = min(minPeriod, time.Duration(a.claimedAt-starts[first])*time.Microsecond)
		}
		startsByGroup[a.group] = append(starts, a.claimedAt)
	}
	t.Logf("%d attempts; a group ran at most %d jobs at once, and took at least %v for %d starts", len(attempts), maxRunningCount, minPeriod, rate.Limit+1)
	if maxRunningCount != orderedOptions.GroupMaxRunning || minPeriod < rate.Per {
		t.Fatalf("expected %d jobs at once, and at least %v", orderedOptions.GroupMaxRunning, rate.Per)
	}
}
