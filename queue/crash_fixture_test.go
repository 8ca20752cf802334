package queue_test

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

const (
	workloadVariable = "BOLLARD_WORKER_WORKLOAD"
	urlVariable      = "BOLLARD_WORKER_URL"
	journalVariable  = "BOLLARD_WORKER_JOURNAL"
)

// workloads has the main functions of the worker processes. All processes append to one journal.
var workloads = map[string]func(store bollard.Store, journal io.Writer) error{
	"plain":   runPlainWorker,
	"ordered": runOrderedWorker,
}

// The test binary is also the worker that gets killed.
func TestMain(m *testing.M) {
	runWorkload := workloads[os.Getenv(workloadVariable)]
	if runWorkload == nil {
		os.Exit(m.Run())
	}
	journal := testutil.Must(os.OpenFile(os.Getenv(journalVariable), os.O_WRONLY|os.O_APPEND, 0))
	panic(runWorkload(testutil.Must(engine.Open(os.Getenv(urlVariable))), journal))
}

// crashFixture is a dedicated server or Cluster, for worker processes that are killed.
type crashFixture struct {
	*testing.T
	store   bollard.Store
	getURL  func(scheme string) string
	servers []*testserver.Server
}

func runOnEachTopology(t *testing.T, runCase func(crashFixture)) {
	t.Parallel()
	run := func(t *testing.T, getURL func(scheme string) string, servers ...*testserver.Server) {
		runCase(crashFixture{t, openStore(t, getURL("redis")), getURL, servers})
	}
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		server := testserver.Start(t, testserver.Any)
		run(t, func(scheme string) string { return server.URL(scheme) + "?timeout=20s" }, server)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testserver.StartCluster(t, testserver.Any)
		run(t, func(scheme string) string { return cluster.URL(scheme) + "&timeout=20s" }, cluster.Primaries...)
	})
}

// killWorkersUntilFinished runs three worker processes, and kills and replaces random ones until
// jobCount jobs of q have finished. It checks the queue's invariants after the first kill and at
// the end, and returns the journal.
func (f crashFixture) killWorkersUntilFinished(workload string, q *queue.Queue[string], jobCount int) string {
	journalPath := filepath.Join(f.TempDir(), "journal")
	testutil.RequireNoError(f, os.WriteFile(journalPath, nil, 0o600))
	startProcess := func(index int) (kill func()) {
		cmd := exec.Command(os.Args[0])
		url := f.getURL([]string{"redis", "valkey"}[index%2])
		cmd.Env = append(os.Environ(), workloadVariable+"="+workload, urlVariable+"="+url, journalVariable+"="+journalPath)
		cmd.Stderr = os.Stderr
		testserver.KillOnParentExit(cmd)
		testutil.RequireNoError(f, cmd.Start())
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	killFuncs := []func(){startProcess(0), startProcess(1), startProcess(2)}
	defer func() {
		for _, kill := range killFuncs {
			kill()
		}
	}()
	countFinishedJobs := func() int {
		stats := testutil.Must(q.Stats(f.Context()))
		return int(stats.Completed + stats.Dead)
	}
	// Kills are triggered by job count, not time, so a slow machine performs as many.
	killCount, stride := 0, min(jobCount/4, 1000)
	for next := stride / 2; next < jobCount; next += 1 + rand.N(2*stride) {
		testutil.WaitUntil(f, "more jobs finish", func() bool { return countFinishedJobs() >= next })
		index := rand.N(len(killFuncs))
		killFuncs[index]()
		if killFuncs[index], killCount = startProcess(index), killCount+1; killCount == 1 {
			f.checkInvariants(q.Name())
		}
	}
	testutil.WaitUntil(f, "all jobs finish", func() bool { return countFinishedJobs() == jobCount })
	f.checkInvariants(q.Name())
	f.Logf("%d jobs, %d kills", jobCount, killCount)
	return string(testutil.Must(os.ReadFile(journalPath)))
}

func (f crashFixture) checkInvariants(queueName string) {
	shard := f.store.Shard(bollard.Key{Kind: bollard.KindQueue, Name: queueName})
	for _, server := range f.servers {
		if shard == "" || shard == server.Addr {
			testutil.RequireNoError(f, testserver.CheckQueue(f.Context(), server.Client, queueName))
		}
	}
}
