package queue

import (
	"cmp"
	"context"
	"encoding/base64"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// OrderKey makes the jobs with one key run one at a time, in the order in which they were enqueued.
// Only the first can run, whatever the priorities and delays; the others are [Blocked] until it
// completes, dies or is canceled. A key has 1 to 1,024 bytes.
func OrderKey(key string) Option {
	return optionFunc(func(s *jobSpec) error {
		s.OrderKey = key
		return validate.Length("OrderKey", key, bollard.MaxJobKeyLength)
	})
}

// Group puts a job in a group, such as its tenant. Within a priority, the groups that have ready jobs
// are served round-robin, and Options.GroupMaxRunning and Options.GroupRate limit each. The jobs
// without a group count as one group. A name has 1 to 1,024 bytes.
func Group(name string) Option {
	return optionFunc(func(s *jobSpec) error {
		s.Group = name
		return validate.Length("Group", name, bollard.MaxJobKeyLength)
	})
}

// GroupStats describes the unfinished jobs of a group or an order key.
type GroupStats struct {
	Name string
	// Backlog counts the ready, delayed and blocked jobs.
	Backlog int64
	Running int64
	// OldestAge is the time since the group's oldest job, or the order key's first job, was enqueued.
	OldestAge time.Duration
}

// GroupPage is some of a queue's groups or order keys.
type GroupPage struct {
	Groups []GroupStats
	// Next is the cursor of the next page, or empty if there is none.
	Next string
}

// ListGroups returns a page of the named groups that have unfinished jobs, in order of their names.
func (q *Queue[T]) ListGroups(ctx context.Context, o ListOptions) (GroupPage, error) {
	page, err := q.listGroups(ctx, bollard.QueueListGroupsRequest{Queue: q.key}, o)
	return page, q.wrapError("queue.ListGroups", "", err)
}

// ListOrderKeys is ListGroups for order keys.
func (q *Queue[T]) ListOrderKeys(ctx context.Context, o ListOptions) (GroupPage, error) {
	page, err := q.listGroups(ctx, bollard.QueueListGroupsRequest{Queue: q.key, OrderKeys: true}, o)
	return page, q.wrapError("queue.ListOrderKeys", "", err)
}

// listGroups reads a page. Its cursor is the last name in base 64, since a name may be any bytes.
func (q *untypedQueue) listGroups(ctx context.Context, r bollard.QueueListGroupsRequest, o ListOptions) (GroupPage, error) {
	limit := cmp.Or(o.Limit, defaultListLimit)
	if err := validateCount("Limit", limit); err != nil {
		return GroupPage{}, err
	}
	lastName, err := base64.RawURLEncoding.DecodeString(o.Cursor)
	if err != nil || len(lastName) > bollard.MaxJobKeyLength {
		return GroupPage{}, errs.Invalidf("the cursor %.40q is not from a page of groups or order keys", o.Cursor)
	}
	var page GroupPage
	for r.After = string(lastName); len(page.Groups) < limit; {
		r.Limit = min(limit-len(page.Groups), bollard.MaxJobBatchSize)
		reply, err := q.store.QueueListGroups(ctx, r)
		if err != nil {
			return GroupPage{}, err
		}
		for _, g := range reply.Groups {
			page.Groups, r.After = append(page.Groups, GroupStats(g)), g.Name
		}
		if !reply.HasMore {
			return page, nil
		}
	}
	page.Next = base64.RawURLEncoding.EncodeToString([]byte(r.After))
	return page, nil
}
