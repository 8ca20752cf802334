package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/display"
)

func (a *app) newControlCommands() []*cobra.Command {
	var force bool
	pause := a.newCommand("pause QUEUE", "Stop all workers from claiming jobs", 1, 1,
		func(ctx context.Context, args []string) (report, error) {
			r, err := a.changeQueue(ctx, args[0], force, "paused", (*rawQueue).Pause)
			if errors.Is(err, bollard.ErrNotFound) {
				err = fmt.Errorf("%w, or give --force", err)
			}
			return r, err
		})
	pause.Flags().BoolVar(&force, "force", false, "even if the queue has had no job yet")
	return []*cobra.Command{
		pause,
		a.newCommand("resume QUEUE", "Let workers claim jobs again", 1, 1, func(ctx context.Context, args []string) (report, error) {
			return a.changeQueue(ctx, args[0], false, "resumed", (*rawQueue).Resume)
		}),
		a.newCommand("clear QUEUE", "Remove every job of a queue (asks first)", 1, 1, a.clearQueue),
	}
}

// queueChange is the report of a subcommand that modifies a queue.
type queueChange struct {
	Queue  display.Text `json:"queue"`
	Result string       `json:"result"`
}

func (c queueChange) toTable() table { return table{{c.Result + " " + c.Queue.String()}} }

func (a *app) changeQueue(ctx context.Context, name string, force bool, result string, method func(*rawQueue, context.Context) error) (report, error) {
	q, _, err := a.getExistingQueue(ctx, name)
	if err == nil || force && errors.Is(err, bollard.ErrNotFound) {
		err = method(q, ctx)
	}
	if err != nil {
		return nil, err
	}
	return queueChange{display.Text(name), result}, nil
}

func (a *app) clearQueue(ctx context.Context, args []string) (report, error) {
	q, s, err := a.getExistingQueue(ctx, args[0])
	jobCounts := bulk.DescribeCounts(s)
	if errors.Is(err, bollard.ErrCorrupt) { // Clear also works on a corrupt queue
		jobCounts, err = "they cannot be counted", nil
	}
	if err == nil {
		err = a.confirm("remove every job of queue %s (%s)", display.Text(args[0]), jobCounts)
	}
	if err == nil {
		err = q.Clear(ctx)
	}
	if err != nil {
		return nil, err
	}
	return queueChange{display.Text(args[0]), "cleared"}, nil
}
