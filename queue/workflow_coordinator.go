package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bollard-go/bollard"
)

// coordinator moves workflows forward: it merges the statuses of steps into a workflow's record,
// and sends the resulting commands to the queues. Each of its operations is idempotent, so any
// number of processes may run them at once, and repeat them after a crash.
type coordinator struct {
	store  bollard.Store
	graphs graphCache
}

// graphCache holds the decoded graphs of recent large workflows. A small graph costs little to
// read with its record.
type graphCache struct {
	once    sync.Once
	entries *lru.Cache[string, *workflowGraph]
}

const maxCachedGraphCount, minCachedGraphBytes = 16, 1 << 10

func (c *graphCache) getEntries() *lru.Cache[string, *workflowGraph] {
	c.once.Do(func() { c.entries, _ = lru.New[string, *workflowGraph](maxCachedGraphCount) }) // the size is valid
	return c.entries
}

// loadSnapshot reads a workflow's record, after merging any updates into it. It fails with
// ErrNotFound if there is no record or the workflow was aborted.
func (c *coordinator) loadSnapshot(ctx context.Context, id string, updates []bollard.StepUpdate) (_ *workflowSnapshot, err error) {
	graph, isCached := c.graphs.getEntries().Get(id)
	var record bollard.Workflow
	if len(updates) == 0 {
		record, err = c.store.WorkflowGet(ctx, bollard.WorkflowGetRequest{Key: newWorkflowKey(id), NoGraph: isCached})
	} else {
		record, err = c.store.WorkflowUpdate(ctx, bollard.WorkflowUpdateRequest{Key: newWorkflowKey(id), Updates: updates, NoGraph: isCached})
	}
	if err != nil || len(record.Outcomes) == 0 {
		return nil, cmp.Or(err, bollard.ErrNotFound)
	}
	if !isCached {
		if graph, err = decodeGraph(record.Graph); err != nil {
			return nil, err
		}
		if len(record.Graph) >= minCachedGraphBytes {
			c.graphs.getEntries().Add(id, graph)
		}
	}
	if len(graph.steps) != len(record.Outcomes) {
		return nil, errMalformedGraph
	}
	return &workflowSnapshot{record, id, graph}, nil
}

// stepStatuses holds the statuses of a workflow's steps by index.
type stepStatuses map[int]bollard.StepStatus

// propagateStatuses merges statuses into a workflow's record, and sends commands to the dependents
// of those steps, and to retriedSteps. It continues with the steps whose outcomes it changes.
func (c *coordinator) propagateStatuses(ctx context.Context, id string, statuses stepStatuses, retriedSteps []int) error {
	for ; len(statuses) > 0; retriedSteps = nil {
		updates := make([]bollard.StepUpdate, 0, min(len(statuses), bollard.MaxJobBatchSize))
		for index, status := range statuses {
			updates = append(updates, bollard.StepUpdate{Index: index, StepStatus: status})
			if delete(statuses, index); len(updates) == cap(updates) {
				break
			}
		}
		s, err := c.loadSnapshot(ctx, id, updates)
		if err != nil {
			return err
		}
		indexes := s.listAffectedSteps(updates, retriedSteps)
		if s.Revision == 0 {
			// No step has ever failed, so StepHold has no StepKill to undo or to fence off.
			indexes = slices.DeleteFunc(indexes, func(index int) bool { return s.newCommand(index).Action == bollard.StepHold })
		}
		changes, err := c.advanceSteps(ctx, s, indexes)
		if err != nil {
			return err
		}
		maps.Copy(statuses, changes)
	}
	return nil
}

// reconcileWorkflow sends every unfinished step its command, and propagates each outcome that the
// record lacks. That finds the steps that are missing, and those whose messages no worker delivers.
func (c *coordinator) reconcileWorkflow(ctx context.Context, s *workflowSnapshot) error {
	changes, err := c.advanceSteps(ctx, s, s.listUnfinishedSteps())
	// The outcomes from the queues that responded are valid whether or not another failed.
	return cmp.Or(c.propagateStatuses(ctx, s.id, changes, nil), err)
}

// advanceSteps sends the steps at indexes their commands, and returns the statuses whose outcomes
// differ from the snapshot's, even with an error.
func (c *coordinator) advanceSteps(ctx context.Context, s *workflowSnapshot, indexes []int) (stepStatuses, error) {
	changes := stepStatuses{}
	err := c.controlSteps(ctx, s, indexes, s.newCommand, func(index int, report bollard.StepReport) {
		if report.Outcome != s.Outcomes[index] {
			changes[index] = report.StepStatus
		}
	})
	return changes, err
}

// controlSteps sends a command to each step at indexes, and calls handleReport, one call at a
// time, for each that the store applied.
func (c *coordinator) controlSteps(
	ctx context.Context, s *workflowSnapshot, indexes []int, newCommand func(index int) bollard.StepCommand, handleReport func(int, bollard.StepReport),
) error {
	indexesByQueue := map[string][]int{}
	for _, index := range indexes {
		name := s.graph.getQueueName(index)
		indexesByQueue[name] = append(indexesByQueue[name], index)
	}
	var mu sync.Mutex
	return forEachConcurrently(slices.Collect(maps.Keys(indexesByQueue)), func(_ int, name string) error {
		queueIndexes := indexesByQueue[name]
		commands := make([]bollard.StepCommand, len(queueIndexes))
		for i, index := range queueIndexes {
			commands[i] = newCommand(index)
		}
		reports, err := c.sendCommands(ctx, name, s.Revision, commands)
		mu.Lock()
		defer mu.Unlock()
		for i, report := range reports {
			handleReport(queueIndexes[i], report)
		}
		return err
	})
}

// sendCommands sends commands to one queue in pages. After an error it returns the reports so far.
func (c *coordinator) sendCommands(ctx context.Context, queue string, revision int64, commands []bollard.StepCommand) ([]bollard.StepReport, error) {
	reports := make([]bollard.StepReport, 0, len(commands))
	for len(reports) < len(commands) {
		page := commands[len(reports):min(len(reports)+bollard.MaxJobBatchSize, len(commands))]
		pageReports, err := c.store.StepControl(ctx, bollard.StepControlRequest{Queue: newQueueKey(queue), Revision: revision, Commands: page})
		if err != nil {
			return reports, err
		}
		reports = append(reports, pageReports...)
	}
	return reports, nil
}

// detachSteps detaches the steps at indexes that are in one queue. A step that is still held has
// outlived its workflow's record.
func (c *coordinator) detachSteps(ctx context.Context, queue, id string, indexes []int) error {
	commands, lastError := make([]bollard.StepCommand, len(indexes)), "the record of workflow "+id+" is missing"
	for i, index := range indexes {
		commands[i] = bollard.StepCommand{ID: formatStepID(id, index), Action: bollard.StepDetach, Error: lastError}
	}
	_, err := c.sendCommands(ctx, queue, 0, commands)
	return err
}

// forEachConcurrently calls f for every item, from enough goroutines that the engine can batch
// their calls. It returns the error of the first item that failed.
func forEachConcurrently[T any](items []T, f func(index int, item T) error) error {
	const maxGoroutineCount = 32
	results := make([]error, len(items))
	var startedCount atomic.Int64
	runItems := func() {
		for i := int(startedCount.Add(1)) - 1; i < len(items); i = int(startedCount.Add(1)) - 1 {
			results[i] = f(i, items[i])
		}
	}
	var wg sync.WaitGroup
	for range min(len(items), maxGoroutineCount) - 1 {
		wg.Go(runItems)
	}
	runItems()
	wg.Wait()
	return cmp.Or(results...)
}
