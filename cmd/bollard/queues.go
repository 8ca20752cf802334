package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

type rawQueue = bulk.Queue

func (a *app) newQueueCommands() []*cobra.Command {
	var daily bool
	var last int
	metrics := a.newCommand("metrics QUEUE", "Show what each worker did, by hour or by day", 1, 1,
		func(ctx context.Context, args []string) (report, error) {
			return a.listMetrics(ctx, args[0], daily, last)
		})
	metrics.Flags().BoolVar(&daily, "daily", false, "by day, in UTC")
	metrics.Flags().IntVar(&last, "last", 24, "how many hours or days")
	queues := a.newCommand("queues [QUEUE...]", "Count the jobs of each queue, by state", 0, unlimitedArgs, a.listQueues)
	queues.Aliases = []string{"stats"}
	return []*cobra.Command{queues, metrics, a.newCommand("workers [QUEUE...]", "List the workers of each queue", 0, unlimitedArgs, a.listWorkers)}
}

func (a *app) newQueue(name string) (*rawQueue, error) {
	return queue.New[string](a.store, name, queue.Options{})
}

// getExistingQueue returns ErrNotFound for a name that the store does not list. The library treats
// a mistyped name as an empty queue, so a subcommand would otherwise report success.
func (a *app) getExistingQueue(ctx context.Context, name string) (*rawQueue, queue.Stats, error) {
	q, err := a.newQueue(name)
	if err != nil {
		return nil, queue.Stats{}, err
	}
	stats, err := q.Stats(ctx)
	if err != nil || stats != (queue.Stats{}) {
		return q, stats, err
	}
	names, err := queue.Names(ctx, a.store)
	if err == nil && !slices.Contains(names, name) {
		err = fmt.Errorf("%w: queue %s has had no job since it was last cleared; check its name and the URL's prefix", bollard.ErrNotFound, display.Text(name))
	}
	return q, stats, err
}

// resolveQueueNames returns names, or those of all queues if there are none.
func (a *app) resolveQueueNames(ctx context.Context, names []string) ([]string, error) {
	if len(names) > 0 {
		return names, nil
	}
	names, err := queue.Names(ctx, a.store)
	if err == nil && len(names) == 0 {
		a.printNote("there are no queues under this URL's prefix")
	}
	return names, err
}

type queueRow struct {
	Queue     display.Text `json:"queue"`
	Ready     int64        `json:"ready"`
	Delayed   int64        `json:"delayed"`
	Running   int64        `json:"running"`
	Completed int64        `json:"completed"`
	Dead      int64        `json:"dead"`
	Paused    bool         `json:"paused"`
	Blocked   int64        `json:"blocked"`
}

type queueRows []queueRow

func (a *app) listQueues(ctx context.Context, args []string) (report, error) {
	names, err := a.resolveQueueNames(ctx, args)
	if err != nil {
		return nil, err
	}
	rows := queueRows{}
	var mostSevereErr error
	for _, name := range names {
		_, s, err := a.getExistingQueue(ctx, name)
		if err == nil {
			rows = append(rows, queueRow{display.Text(name), s.Ready, s.Delayed, s.Running, s.Completed, s.Dead, s.Paused, s.Blocked})
		} else if getExitCode(err) == exitUnavailable || len(names) == 1 {
			return nil, err
		} else {
			// An unreadable queue must not hide the other queues.
			a.printNote("%s: %s", display.Text(name), formatError(err))
			mostSevereErr = selectMoreSevere(mostSevereErr, summaryError{"not every queue is shown", err})
		}
	}
	return rows, mostSevereErr
}

func (rows queueRows) toTable() table {
	t := table{{"QUEUE", "READY", "DELAYED", "RUNNING", "COMPLETED", "DEAD", "PAUSED", "BLOCKED"}}
	for _, r := range rows {
		paused := "no"
		if r.Paused {
			paused = "yes"
		}
		t = append(t, []string{r.Queue.String(), formatCount(r.Ready), formatCount(r.Delayed), formatCount(r.Running), formatCount(r.Completed), formatCount(r.Dead), paused, formatCount(r.Blocked)})
	}
	return t
}

func formatCount(n int64) string { return strconv.FormatInt(n, 10) }
