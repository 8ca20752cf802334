package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard/internal/display"
)

type scheduleRow struct {
	Name       display.Text `json:"name"`
	Expression display.Text `json:"expression"`
	LastRunAt  time.Time    `json:"last_run_at"`
	NextRunAt  time.Time    `json:"next_run_at,omitzero"`
}

type scheduleRows []scheduleRow

func (a *app) newSchedulesCommand() *cobra.Command {
	return a.newCommand("schedules QUEUE", "List a queue's cron schedules, with their next run", 1, 1, func(ctx context.Context, args []string) (report, error) {
		q, err := a.newQueue(args[0])
		if err != nil {
			return nil, err
		}
		schedules, err := q.ListSchedules(ctx)
		if err == nil && len(schedules) == 0 {
			_, _, err = a.getExistingQueue(ctx, args[0])
		}
		if err != nil {
			return nil, err
		}
		rows := scheduleRows{}
		for _, s := range schedules {
			rows = append(rows, scheduleRow{display.Text(s.Name), display.Text(s.Expression), s.LastRunAt.UTC(), s.NextRunAt.UTC()})
		}
		return rows, nil
	})
}

func (rows scheduleRows) toTable() table {
	t := table{{"NAME", "EXPRESSION", "LAST RUN", "NEXT RUN"}}
	for _, r := range rows {
		t = append(t, []string{r.Name.String(), r.Expression.String(), formatTime(r.LastRunAt), formatTime(r.NextRunAt)})
	}
	return t
}
