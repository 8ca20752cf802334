package queue_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var workflowCount = flag.Int("workflows", 40, "how many workflows TestWorkflow_FinishesWhenWorkersAreKilled runs")

const (
	stepURLVariable  = "BOLLARD_STEP_WORKER_URL"
	stepsPerWorkflow = 8
)

var stepQueueNames = []string{"extract", "transform", "load", "report"}

// The result of a step is its payload plus the results of its dependencies.
type sumQueue = queue.Queue[int]

func openSumQueues(s bollard.Store) (queues []*sumQueue) {
	o := crashOptions
	o.KeepCompleted = queue.KeepNone
	for _, name := range stepQueueNames {
		queues = append(queues, testutil.Must(queue.New[int](s, name, o)))
	}
	return queues
}

// runStepWorker is the process that gets killed. It appends each run's start and end to a journal.
func runStepWorker(t *testing.T, url string) {
	journal := testutil.Must(os.OpenFile(os.Getenv(journalVariable), os.O_WRONLY|os.O_APPEND, 0))
	var handlers []queue.Handler
	for _, q := range openSumQueues(openStore(t, url)) {
		handlers = append(handlers, queue.Handle(q, func(ctx context.Context, job *queue.Job[int]) error {
			testutil.Must(fmt.Fprintln(journal, "start", job.ID))
			results, err := job.GetDependencyResults[int](ctx)
			if err != nil {
				return err
			}
			time.Sleep(rand.N(10 * time.Millisecond))
			for _, result := range results {
				job.Data += result
			}
			testutil.Must(fmt.Fprintln(journal, "end", job.ID))
			return job.SetResult(job.Data)
		}))
	}
	testutil.RequireNoError(t, queue.Work(t.Context(), queue.WorkOptions{Concurrency: 12}, handlers...))
}

func TestWorkflow_FinishesWhenWorkersAreKilled(t *testing.T) {
	if url := os.Getenv(stepURLVariable); url != "" {
		runStepWorker(t, url)
		return
	}
	t.Parallel()
	t.Run("standalone", func(t *testing.T) {
		t.Parallel()
		server := testserver.Start(t, testserver.Any)
		runWorkflowsWithKills(t, func(scheme string) string { return server.URL(scheme) + "?timeout=20s" }, server)
	})
	t.Run("Cluster", func(t *testing.T) {
		t.Parallel()
		cluster := testserver.StartCluster(t, testserver.Any)
		runWorkflowsWithKills(t, func(scheme string) string { return cluster.URL(scheme) + "&timeout=20s" }, cluster.Primaries...)
	})
}

// startRandomWorkflow starts a random graph, and returns its ID and the expected result of each step.
func startRandomWorkflow(ctx context.Context, queues []*sumQueue) (id string, results []int) {
	w := queue.NewWorkflow()
	var steps []queue.Step
	for index := range stepsPerWorkflow {
		payload := rand.N(1000)
		result, options := payload, []queue.Option(nil)
		for _, dependency := range rand.Perm(index)[:rand.N(min(index, 3)+1)] {
			result, options = result+results[dependency], append(options, queue.DependsOn(steps[dependency]))
		}
		steps, results = append(steps, w.Add(queues[rand.N(len(queues))], payload, options...)), append(results, result)
	}
	return testutil.Must(w.Start(ctx)), results
}

func runWorkflowsWithKills(t *testing.T, getURL func(scheme string) string, servers ...*testserver.Server) {
	store, ctx, journal := openStore(t, getURL("redis")), t.Context(), filepath.Join(t.TempDir(), "journal")
	testutil.RequireNoError(t, os.WriteFile(journal, nil, 0o600))
	queues, expectedResults := openSumQueues(store), map[string][]int{}
	for range *workflowCount {
		id, results := startRandomWorkflow(ctx, queues)
		expectedResults[id] = results
	}

	startProcess := func(index int) (kill func()) {
		cmd := exec.Command(os.Args[0], "-test.run=^TestWorkflow_FinishesWhenWorkersAreKilled$")
		cmd.Env = append(os.Environ(), stepURLVariable+"="+getURL([]string{"redis", "valkey"}[index%2]), journalVariable+"="+journal)
		cmd.Stderr = os.Stderr
		testserver.KillOnParentExit(cmd)
		testutil.RequireNoError(t, cmd.Start())
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	killFuncs := []func(){startProcess(0), startProcess(1), startProcess(2)}
	defer func() {
		for _, kill := range killFuncs {
			kill()
		}
	}()
	countCompleted := func() (count int) {
		for _, q := range queues {
			count += int(testutil.Must(q.Stats(ctx)).Completed)
		}
		return count
	}
	// Kills are triggered by step count, not time, so a slow machine performs as many.
	killCount, stepCount := 0, *workflowCount*stepsPerWorkflow
	for next := 20; next < stepCount; next += 1 + rand.N(min(stepCount/3, 300)) {
		testutil.WaitUntil(t, "more steps complete", func() bool { return countCompleted() >= next })
		index := rand.N(len(killFuncs))
		killFuncs[index]()
		killFuncs[index], killCount = startProcess(index), killCount+1
	}
	testutil.WaitUntil(t, "all steps complete", func() bool { return countCompleted() == stepCount })

	firstStarts, lastEnds, runCount := readStepJournal(journal)
	for id, results := range expectedResults {
		var status queue.WorkflowStatus
		testutil.WaitUntil(t, "the workflow finishes", func() bool {
			status = testutil.Must(queue.GetWorkflow(ctx, store, id))
			return !status.FinishedAt.IsZero()
		})
		for index, step := range status.Steps {
			job := testutil.Must(testutil.Must(queue.New[int](store, step.Queue, queue.Options{})).Get(ctx, step.ID))
			testutil.RequireEqual(t, testutil.Must(job.GetResult[int]()), results[index], step.ID)
			for _, dependency := range step.DependsOn {
				if end := lastEnds[status.Steps[dependency].ID]; end == 0 || end > firstStarts[step.ID] {
					t.Fatalf("step %s started at line %d of the journal, and step %d ended at line %d", step.ID, firstStarts[step.ID], dependency, end)
				}
			}
		}
	}
	t.Logf("%d workflows, %d steps, %d runs, %d kills", *workflowCount, stepCount, runCount, killCount)
	for _, server := range servers {
		for _, name := range stepQueueNames {
			if shard := store.Shard(bollard.Key{Kind: bollard.KindQueue, Name: name}); shard == "" || shard == server.Addr {
				testutil.RequireNoError(t, testserver.CheckQueue(ctx, server.Client, name))
			}
		}
	}
}

// readStepJournal returns, by job ID, the line numbers of the first start and of the last end.
func readStepJournal(path string) (firstStarts, lastEnds map[string]int, runCount int) {
	firstStarts, lastEnds = map[string]int{}, map[string]int{}
	for index, line := range strings.Split(string(testutil.Must(os.ReadFile(path))), "\n") {
		if event, id, _ := strings.Cut(line, " "); event == "end" {
			lastEnds[id] = index + 1
		} else if event == "start" {
			if runCount++; firstStarts[id] == 0 {
				firstStarts[id] = index + 1
			}
		}
	}
	return firstStarts, lastEnds, runCount
}
