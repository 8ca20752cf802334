package queue

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/bollard-go/bollard"
)

// workflowGraph is the part of a workflow that never changes. It is stored as uvarints: the number
// of queues, and each name after its length; the number of steps; and for each step its queue's
// index, its flags, the number of its dependencies and the distance back to each.
type workflowGraph struct {
	queues []string
	steps  []graphStep
}

type graphStep struct {
	queueIndex      int
	ignoresFailures bool
	dependencies    []int // in the order of DependsOn; each is below the step's own index
	dependents      []int // set by decodeGraph
}

const ignoresFailuresFlag = 1

var errMalformedGraph = fmt.Errorf("%w: the workflow's graph is malformed", bollard.ErrCorrupt)

func (g *workflowGraph) encode() string {
	var data []byte
	putUvarint := func(n int) { data = binary.AppendUvarint(data, uint64(n)) }
	putUvarint(len(g.queues))
	for _, name := range g.queues {
		putUvarint(len(name))
		data = append(data, name...)
	}
	putUvarint(len(g.steps))
	for index, step := range g.steps {
		flags := 0
		if step.ignoresFailures {
			flags = ignoresFailuresFlag
		}
		putUvarint(step.queueIndex)
		putUvarint(flags)
		putUvarint(len(step.dependencies))
		for _, dependency := range step.dependencies {
			putUvarint(index - 1 - dependency)
		}
	}
	return string(data)
}

func decodeGraph(stored string) (*workflowGraph, error) {
	r := bodyReader{remaining: stored}
	readBelow := func(limit int) int {
		n := r.readUvarint()
		if r.failed = r.failed || n >= uint64(limit); r.failed {
			return 0
		}
		return int(n)
	}
	// Every item takes at least one byte, which bounds what a corrupt count can allocate.
	g := &workflowGraph{queues: make([]string, readBelow(len(r.remaining)))}
	for i := range g.queues {
		g.queues[i] = r.readString()
	}
	g.steps = make([]graphStep, readBelow(len(r.remaining)))
	for index := range g.steps {
		step := &g.steps[index]
		step.queueIndex, step.ignoresFailures = readBelow(len(g.queues)), readBelow(ignoresFailuresFlag+1) == ignoresFailuresFlag
		for range readBelow(len(r.remaining)) {
			dependency := index - 1 - readBelow(index)
			if r.failed {
				return nil, errMalformedGraph
			}
			step.dependencies = append(step.dependencies, dependency)
			g.steps[dependency].dependents = append(g.steps[dependency].dependents, index)
		}
	}
	if r.failed || r.remaining != "" {
		return nil, errMalformedGraph
	}
	return g, nil
}

func (g *workflowGraph) getQueueName(index int) string { return g.queues[g.steps[index].queueIndex] }

// workflowSnapshot is a committed workflow's record at one moment.
type workflowSnapshot struct {
	bollard.Workflow
	id    string
	graph *workflowGraph
}

// listUnfinishedSteps returns the indexes of the steps whose outcomes are not final.
func (s *workflowSnapshot) listUnfinishedSteps() (indexes []int) {
	for index, outcome := range s.Outcomes {
		if !outcome.IsFinal() {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// newCommand returns the command that the outcomes of a step's dependencies call for.
func (s *workflowSnapshot) newCommand(index int) bollard.StepCommand {
	step, command := &s.graph.steps[index], bollard.StepCommand{ID: formatStepID(s.id, index), Action: bollard.StepRelease}
	for _, dependency := range step.dependencies {
		switch outcome := s.Outcomes[dependency]; {
		case outcome == bollard.StepPending:
			command.Action = bollard.StepHold
		case outcome.IsFailure() && !step.ignoresFailures:
			command.Action, command.Error = bollard.StepKill, s.describeDependency(dependency)+" is dead"
			if outcome == bollard.StepCanceled {
				command.Error = s.describeDependency(dependency) + " was canceled"
			}
			return command
		}
	}
	return command
}

func (s *workflowSnapshot) describeDependency(index int) string {
	return fmt.Sprintf("dependency %s in queue %q", formatStepID(s.id, index), s.graph.getQueueName(index))
}

// listAffectedSteps returns the unfinished steps whose commands updates may have changed: the
// dependents of the updated steps, and any of retriedSteps.
func (s *workflowSnapshot) listAffectedSteps(updates []bollard.StepUpdate, retriedSteps []int) []int {
	indexes := slices.Clone(retriedSteps)
	for _, update := range updates {
		if update.Index < len(s.Outcomes) {
			indexes = append(indexes, s.graph.steps[update.Index].dependents...)
		}
	}
	slices.Sort(indexes)
	return slices.DeleteFunc(slices.Compact(indexes), func(index int) bool { return index >= len(s.Outcomes) || s.Outcomes[index].IsFinal() })
}
