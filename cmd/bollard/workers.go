package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

type workerRow struct {
	Queue            display.Text `json:"queue"`
	ID               display.Text `json:"id"`
	Host             display.Text `json:"host"`
	PID              int          `json:"pid"`
	Running          int          `json:"running"`
	Concurrency      int          `json:"concurrency"`
	Health           queue.Health `json:"health"`
	OldestJobSeconds float64      `json:"oldest_job_seconds"`
	StartedAt        time.Time    `json:"started_at"`
	Heartbeat        time.Time    `json:"heartbeat"`
}

type workerRows []workerRow

func (a *app) listWorkers(ctx context.Context, args []string) (report, error) {
	names, err := a.resolveQueueNames(ctx, args)
	if err != nil {
		return nil, err
	}
	rows := workerRows{}
	for _, name := range names {
		q, err := a.newQueue(name)
		if err != nil {
			return nil, err
		}
		workers, err := q.Workers(ctx)
		if err != nil {
			return nil, err
		}
		if len(workers) == 0 {
			if _, _, err := a.getExistingQueue(ctx, name); len(args) > 0 && errors.Is(err, bollard.ErrNotFound) {
				return nil, err
			}
			a.printNote("queue %s has no worker", display.Text(name))
		}
		for _, w := range workers {
			rows = append(rows, workerRow{display.Text(name), display.Text(w.ID), display.Text(w.Host), w.PID, w.Running, w.Concurrency, w.Health, w.OldestJobAge.Seconds(), w.StartedAt.UTC(), w.Heartbeat.UTC()})
		}
	}
	return rows, nil
}

func (rows workerRows) toTable() table {
	t := table{{"QUEUE", "WORKER", "HEALTH", "RUNNING", "STARTED", "HEARTBEAT", "OLDEST JOB"}}
	for _, r := range rows {
		t = append(t, []string{
			r.Queue.String(), r.ID.String(), string(r.Health), fmt.Sprintf("%d/%d", r.Running, r.Concurrency), formatTime(r.StartedAt), formatTime(r.Heartbeat),
			fmt.Sprintf("%.0fs", r.OldestJobSeconds),
		})
	}
	return t
}

type metricRow struct {
	Start     time.Time    `json:"start"`
	Worker    display.Text `json:"worker"`
	Processed int64        `json:"processed"`
	Failed    int64        `json:"failed"`
	Seconds   float64      `json:"seconds"`
}

type metricRows []metricRow

func (a *app) listMetrics(ctx context.Context, name string, daily bool, last int) (report, error) {
	q, err := a.newQueue(name)
	if err != nil {
		return nil, err
	}
	period := queue.Hourly
	if daily {
		period = queue.Daily
	}
	metrics, err := q.Metrics(ctx, period, last)
	if err == nil && len(metrics) == 0 {
		_, _, err = a.getExistingQueue(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	rows := metricRows{}
	for _, m := range metrics {
		rows = append(rows, metricRow{m.Start.UTC(), display.Text(m.Worker), m.Processed, m.Failed, m.Duration.Seconds()})
	}
	return rows, nil
}

func (rows metricRows) toTable() table {
	t := table{{"START", "WORKER", "PROCESSED", "FAILED", "SECONDS"}}
	for _, r := range rows {
		t = append(t, []string{formatTime(r.Start), r.Worker.String(), formatCount(r.Processed), formatCount(r.Failed), fmt.Sprintf("%.3f", r.Seconds)})
	}
	return t
}
