package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

var errEarlierPage = errs.Unavailable(errors.New("not sent, because an earlier part of the call failed"))

// DoMany runs the calls of one caller, and returns their outcomes in order. Nodes are served
// concurrently. Each node's calls are sent in order, in pages of at most [MaxBatchCost], and each
// page has the engine's timeout. After a page fails, that node's remaining pages are not sent.
func (o *Operation[Q, R]) DoMany(ctx context.Context, s *Dispatcher, calls []Call[Q, R]) ([]bollard.Outcome[R], error) {
	t, err := s.GetTopology(ctx)
	if err != nil {
		return nil, err
	}
	outcomes, indexes := make([]bollard.Outcome[R], len(calls)), make([]int, len(calls))
	for i := range indexes {
		indexes[i] = i
	}
	indexesByNode := SplitByPartition(indexes, func(i int) int { return slices.Index(t.Nodes, t.ByPartition[calls[i].Partition]) })
	MapConcurrently(indexesByNode, func(nodeIndexes []int) struct{} {
		o.sendPages(ctx, t.ByPartition[calls[nodeIndexes[0]].Partition], calls, nodeIndexes, outcomes)
		return struct{}{}
	})
	return outcomes, nil
}

// sendPages runs the calls at nodeIndexes, which all belong to n, and sets their outcomes.
func (o *Operation[Q, R]) sendPages(ctx context.Context, n *Node, calls []Call[Q, R], nodeIndexes []int, outcomes []bollard.Outcome[R]) {
	var failure error
	for len(nodeIndexes) > 0 && failure == nil {
		page, cost := make([]*Call[Q, R], 0, min(len(nodeIndexes), MaxBatchCost/MinCallCost)), 0
		for _, i := range nodeIndexes {
			if cost += calls[i].getEffectiveCost(); cost > MaxBatchCost && len(page) > 0 {
				break
			}
			page = append(page, &calls[i])
		}
		abandoned, err := o.send(ctx, n, page, time.Now())
		for j, c := range page {
			outcome := &outcomes[nodeIndexes[j]]
			if len(abandoned) > 0 && abandoned[0] == c {
				outcome.Err, abandoned = err, abandoned[1:]
			} else {
				outcome.Value, outcome.Err = c.Reply, c.Err
			}
			if errors.Is(outcome.Err, bollard.ErrOutcomeUnknown) {
				failure = errEarlierPage
				if reason := GetContextError(ctx); reason != nil {
					failure = errs.Unavailable(reason)
				}
			} else if errors.Is(outcome.Err, bollard.ErrUnavailable) {
				failure = outcome.Err
			}
		}
		nodeIndexes, failure = nodeIndexes[len(page):], cmp.Or(failure, err)
	}
	for _, i := range nodeIndexes {
		outcomes[i].Err = failure
	}
}
