package queue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
)

const (
	// stagingTimeout is how long after a queue's last staged step its workers abort a workflow
	// that has not been committed.
	stagingTimeout = 30 * time.Second
	// The delay between two checks of a workflow is its age, within these bounds. A workflow
	// that only waits for an operator to retry or delete its dead steps has deadCheckDelay.
	minCheckDelay, maxCheckDelay, deadCheckDelay = 2 * time.Second, time.Minute, 10 * time.Minute
)

// processMessages claims a batch of a queue's messages, does their work, and returns those that
// it acknowledged. The others are claimed again after their lease.
func (c *coordinator) processMessages(ctx context.Context, queue bollard.Key, topic bollard.MessageTopic) (acks []bollard.MessageAck, hasMore bool, _ error) {
	reply, err := c.store.MessageClaim(ctx, bollard.MessageClaimRequest{Queue: queue, Topic: topic, MaxCount: bollard.MaxJobBatchSize})
	if len(reply.Messages) == 0 {
		return nil, false, err
	}
	messagesByWorkflow := map[string][]bollard.Message{}
	for _, message := range reply.Messages {
		id := cmp.Or(getWorkflowID(message.ID), message.ID)
		messagesByWorkflow[id] = append(messagesByWorkflow[id], message)
	}
	ids := slices.Collect(maps.Keys(messagesByWorkflow))
	acksByWorkflow := make([][]bollard.MessageAck, len(ids))
	err = forEachConcurrently(ids, func(i int, id string) (err error) {
		var delay time.Duration
		messages := messagesByWorkflow[id]
		if topic == bollard.TopicStep {
			err = c.deliverStatuses(ctx, queue.Name, id, messages)
		} else {
			delay, err = c.checkWorkflow(ctx, queue.Name, messages[0], reply.Now)
		}
		if err == nil {
			for _, message := range messages {
				acksByWorkflow[i] = append(acksByWorkflow[i], bollard.MessageAck{Message: message, Delay: delay})
			}
		}
		return err
	})
	if acks = slices.Concat(acksByWorkflow...); len(acks) > 0 {
		if _, err := c.store.MessageClaim(ctx, bollard.MessageClaimRequest{Queue: queue, Topic: topic, Acks: acks}); err != nil {
			return nil, false, err
		}
	}
	return acks, len(acks) > 0 && len(reply.Messages) == bollard.MaxJobBatchSize, err
}

// deliverStatuses delivers the messages of one workflow's steps in one queue.
func (c *coordinator) deliverStatuses(ctx context.Context, queue, id string, messages []bollard.Message) error {
	statuses := make(stepStatuses, len(messages))
	var indexes, retriedSteps []int
	for _, message := range messages {
		_, index := parseStepID(message.ID)
		statuses[index], indexes = message.Status, append(indexes, index)
		if message.Status.Outcome == bollard.StepPending {
			retriedSteps = append(retriedSteps, index)
		}
	}
	err := c.propagateStatuses(ctx, id, statuses, retriedSteps)
	if errors.Is(err, bollard.ErrNotFound) {
		return c.detachSteps(ctx, queue, id, indexes)
	}
	return err
}

// checkWorkflow does the work of a check message: it reconciles a workflow that is running, aborts
// one whose Start has timed out, and detaches the queue's steps from one that is over. It returns
// the delay until the next check, or zero if there is none.
func (c *coordinator) checkWorkflow(ctx context.Context, queue string, check bollard.Message, now time.Time) (time.Duration, error) {
	age := now.Sub(check.WrittenAt)
	s, err := c.loadSnapshot(ctx, check.ID, nil)
	switch {
	case errors.Is(err, bollard.ErrNotFound):
		if age < stagingTimeout {
			return minCheckDelay, nil
		}
		record, err := c.store.WorkflowCreate(ctx, bollard.WorkflowCreateRequest{Key: newWorkflowKey(check.ID)})
		if err != nil || len(record.Outcomes) > 0 { // Start has won the race
			return minCheckDelay, err
		}
	case err != nil:
		return 0, err
	case s.FinishedAt.IsZero():
		if !slices.Contains(s.Outcomes, bollard.StepPending) {
			return deadCheckDelay, c.reconcileWorkflow(ctx, s)
		}
		return min(max(age, minCheckDelay), maxCheckDelay), c.reconcileWorkflow(ctx, s)
	}
	var indexes []int
	for index := range min(check.StepCount, maxStepCount) {
		// Without a record, any step may be in this queue.
		if s == nil || index < len(s.Outcomes) && s.graph.getQueueName(index) == queue {
			indexes = append(indexes, index)
		}
	}
	return 0, c.detachSteps(ctx, queue, check.ID, indexes)
}

// listWorkflows returns the IDs of the workflows that have a check message in a queue.
func (c *coordinator) listWorkflows(ctx context.Context, queue bollard.Key) (ids []string, _ error) {
	for r := (bollard.MessageListRequest{Queue: queue, Topic: bollard.TopicCheck}); ; {
		messages, err := c.store.MessageList(ctx, r)
		for _, r.After = range messages {
			ids = append(ids, r.After.ID)
		}
		if len(messages) < bollard.MaxJobBatchSize {
			return ids, err
		}
	}
}
