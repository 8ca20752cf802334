package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

func (a *app) newGroupCommands() []*cobra.Command {
	return []*cobra.Command{
		a.newGroupCommand("groups QUEUE", "List a queue's groups, with their backlog", (*rawQueue).ListGroups),
		a.newGroupCommand("order-keys QUEUE", "List a queue's order keys, with their backlog", (*rawQueue).ListOrderKeys),
	}
}

type groupRow struct {
	Name             display.Text `json:"name"`
	Backlog          int64        `json:"backlog"`
	Running          int64        `json:"running"`
	OldestJobSeconds float64      `json:"oldest_job_seconds"`
}

// groupPage has groups or order keys.
type groupPage struct {
	Items []groupRow `json:"items"`
	Next  string     `json:"next,omitzero"`
}

func (a *app) newGroupCommand(use, short string, listGroups func(*rawQueue, context.Context, queue.ListOptions) (queue.GroupPage, error)) *cobra.Command {
	var o queue.ListOptions
	c := a.newCommand(use, short, 1, 1, func(ctx context.Context, args []string) (report, error) {
		if o.Limit < 1 {
			return nil, usagef("--limit must be at least 1")
		}
		q, _, err := a.getExistingQueue(ctx, args[0])
		if err != nil {
			return nil, err
		}
		page, err := listGroups(q, ctx, o)
		if err != nil {
			return nil, err
		}
		result := groupPage{Items: []groupRow{}, Next: page.Next}
		for _, g := range page.Groups {
			result.Items = append(result.Items, groupRow{display.Text(g.Name), g.Backlog, g.Running, g.OldestAge.Seconds()})
		}
		if page.Next != "" && !a.json {
			a.printNote("for more: --cursor %s", display.Text(page.Next))
		}
		return result, nil
	})
	c.Flags().IntVar(&o.Limit, "limit", 100, "the maximum number of rows")
	c.Flags().StringVar(&o.Cursor, "cursor", "", "continue from an earlier page")
	return c
}

func (p groupPage) toTable() table {
	t := table{{"NAME", "BACKLOG", "RUNNING", "OLDEST JOB"}}
	for _, r := range p.Items {
		t = append(t, []string{r.Name.String(), formatCount(r.Backlog), formatCount(r.Running), fmt.Sprintf("%.0fs", r.OldestJobSeconds)})
	}
	return t
}
