package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

type workflowReport struct {
	ID         display.Text `json:"id"`
	StartedAt  time.Time    `json:"started_at"`
	FinishedAt time.Time    `json:"finished_at,omitzero"`
	Steps      []stepReport `json:"steps"`
}

type stepReport struct {
	Queue display.Text `json:"queue"`
	ID    display.Text `json:"id"`
	State string       `json:"state"`
	// DependsOn has indexes into Steps.
	DependsOn []int `json:"depends_on"`
}

func (a *app) newWorkflowCommand() *cobra.Command {
	return a.newCommand("workflow ID", "Show the state of each step of a workflow", 1, 1, func(ctx context.Context, args []string) (report, error) {
		status, err := queue.GetWorkflow(ctx, a.store, args[0])
		if errors.Is(err, bollard.ErrNotFound) {
			err = fmt.Errorf("%w: there is no workflow %s; a workflow is removed a day after it finishes", bollard.ErrNotFound, display.Text(args[0]).Truncate())
		}
		if err != nil {
			return nil, err
		}
		r := workflowReport{ID: display.Text(status.ID), StartedAt: status.StartedAt.UTC(), FinishedAt: status.FinishedAt.UTC()}
		for _, step := range status.Steps {
			r.Steps = append(r.Steps, stepReport{display.Text(step.Queue), display.Text(step.ID), display.FormatStepState(step), append([]int{}, step.DependsOn...)})
		}
		return r, nil
	})
}

func (r workflowReport) toTable() table {
	t := table{{"STEP", "QUEUE", "JOB", "STATE", "DEPENDS ON"}}
	for i, step := range r.Steps {
		t = append(t, []string{strconv.Itoa(i), step.Queue.String(), step.ID.String(), step.State, cmp.Or(display.FormatDependencies(step.DependsOn), "-")})
	}
	return t
}
