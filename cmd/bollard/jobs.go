package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

func (a *app) newJobCommands() []*cobra.Command {
	var state string
	var page queue.ListOptions
	jobs := a.newCommand("jobs QUEUE", "List a queue's jobs", 1, 1,
		func(ctx context.Context, args []string) (report, error) { return a.listJobs(ctx, args[0], state, page) })
	jobs.Aliases = []string{"list"}
	jobs.Flags().StringVar(&state, "state", "", "only "+joinStates(bulk.States)+" jobs")
	jobs.Flags().IntVar(&page.Limit, "limit", 20, "the maximum number of jobs per state")
	jobs.Flags().StringVar(&page.Cursor, "cursor", "", "continue from an earlier page of one --state")
	return []*cobra.Command{jobs, a.newCommand("show QUEUE ID", "Show one job in full", 2, 2, a.showJob)}
}

type jobView struct {
	ID             display.Text `json:"id"`
	State          queue.State  `json:"state"`
	Priority       string       `json:"priority"`
	Attempt        int          `json:"attempt"`
	MaxAttempts    int          `json:"max_attempts"`
	Timeout        float64      `json:"timeout_seconds,omitzero"`
	EnqueuedAt     time.Time    `json:"enqueued_at,omitzero"`
	ReadyAt        time.Time    `json:"ready_at,omitzero"`
	StartedAt      time.Time    `json:"started_at,omitzero"`
	LeaseExpiresAt time.Time    `json:"lease_ends,omitzero"`
	FinishedAt     time.Time    `json:"finished_at,omitzero"`
	LastError      display.Text `json:"last_error,omitzero"`
	// Metadata is a list because a JSON object key cannot hold invalid UTF-8.
	Metadata []metadataEntry `json:"metadata"`
	Payload  display.Text    `json:"payload"`

	Group      display.Text `json:"group,omitzero"`
	OrderKey   display.Text `json:"order_key,omitzero"`
	WorkflowID display.Text `json:"workflow_id,omitzero"`
	Progress   progressView `json:"progress,omitzero"`
	// Result is nil if the job has none. A result may be empty.
	Result *display.Text `json:"result,omitzero"`
}

type progressView struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

type metadataEntry struct {
	Key   display.Text `json:"key"`
	Value display.Text `json:"value"`
}

func newJobView(j *queue.Job[string]) jobView {
	v := jobView{
		ID: display.Text(j.ID), State: j.State, Priority: j.Priority.String(), Attempt: j.Attempt, MaxAttempts: j.MaxAttempts,
		Timeout: j.Timeout.Seconds(), EnqueuedAt: j.EnqueuedAt.UTC(), ReadyAt: j.ReadyAt.UTC(), StartedAt: j.StartedAt.UTC(),
		LeaseExpiresAt: j.LeaseEnds.UTC(), FinishedAt: j.FinishedAt.UTC(), LastError: display.Text(j.LastError),
		Metadata: []metadataEntry{}, Payload: display.Text(j.Data),
		Group: display.Text(j.Group), OrderKey: display.Text(j.OrderKey), WorkflowID: display.Text(j.WorkflowID), Progress: progressView(j.Progress),
	}
	if result, err := j.GetResult[string](); err == nil { // it fails only if there is none
		v.Result = new(display.Text(result))
	}
	for _, key := range slices.Sorted(maps.Keys(j.Metadata)) {
		v.Metadata = append(v.Metadata, metadataEntry{display.Text(key), display.Text(j.Metadata[key])})
	}
	return v
}

// formatAttempts omits MaxAttempts for a job that has not run, because its first worker may set it.
func (v jobView) formatAttempts() string {
	if v.Attempt == 0 {
		return "0"
	}
	return fmt.Sprintf("%d/%d", v.Attempt, v.MaxAttempts)
}

func (a *app) showJob(ctx context.Context, args []string) (report, error) {
	q, err := a.newQueue(args[0])
	if err != nil {
		return nil, err
	}
	job, err := q.Get(ctx, args[1])
	if errors.Is(err, bollard.ErrNotFound) {
		return nil, fmt.Errorf("%w: queue %s has no job %s", bollard.ErrNotFound, display.Text(args[0]), display.Text(args[1]))
	} else if job == nil {
		return nil, err
	}
	return newJobView(job), err
}

func (v jobView) toTable() table {
	t := table{
		{"id", v.ID.String()}, {"state", v.State.String()}, {"priority", v.Priority}, {"attempts", v.formatAttempts()},
		{"enqueued", formatTime(v.EnqueuedAt)}, {"ready", formatTime(v.ReadyAt)}, {"started", formatTime(v.StartedAt)},
		{"lease ends", formatTime(v.LeaseExpiresAt)}, {"finished", formatTime(v.FinishedAt)},
	}
	if v.Timeout > 0 {
		t = append(t, []string{"timeout", fmt.Sprintf("%gs", v.Timeout)})
	}
	if v.Progress != (progressView{}) {
		t = append(t, []string{"progress", fmt.Sprintf("%d/%d", v.Progress.Done, v.Progress.Total)})
	}
	addOptionalRow := func(label string, value display.Text) {
		if value != "" {
			t = append(t, []string{label, value.String()})
		}
	}
	addOptionalRow("group", v.Group)
	addOptionalRow("order key", v.OrderKey)
	addOptionalRow("workflow", v.WorkflowID)
	addOptionalRow("last error", v.LastError)
	for _, m := range v.Metadata {
		t = append(t, []string{"metadata", m.Key.String() + " = " + m.Value.String()})
	}
	if t = append(t, []string{"payload", v.Payload.String()}); v.Result != nil {
		t = append(t, []string{"result", v.Result.String()})
	}
	return t
}

type jobPage struct {
	Jobs []jobView `json:"jobs"`
	// Next has a cursor for each state that has more pages.
	Next map[queue.State]string `json:"next"`
}

func (a *app) listJobs(ctx context.Context, name, stateName string, o queue.ListOptions) (report, error) {
	states := []queue.State{queue.Running, queue.Ready, queue.Delayed, queue.Blocked, queue.Dead, queue.Completed}
	switch {
	case o.Limit < 1:
		return nil, usagef("--limit must be at least 1")
	case stateName != "":
		state, err := parseState(stateName, bulk.States)
		if err != nil {
			return nil, err
		}
		states = []queue.State{state}
	case o.Cursor != "":
		return nil, usagef("--cursor needs the --state that it came from")
	}
	q, _, err := a.getExistingQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	result := jobPage{Jobs: []jobView{}, Next: map[queue.State]string{}}
	var decodeErr error
	for _, state := range states {
		page, err := q.List(ctx, state, o)
		if len(page.Jobs) == 0 && err != nil {
			return nil, err
		}
		decodeErr = selectMoreSevere(decodeErr, err)
		for _, job := range page.Jobs {
			result.Jobs = append(result.Jobs, newJobView(job))
		}
		if page.Next != "" {
			if result.Next[state] = page.Next; !a.json {
				a.printNote("for more: --state %v --cursor %s", state, page.Next)
			}
		}
	}
	return result, decodeErr
}

func (p jobPage) toTable() table {
	t := table{{"ID", "STATE", "PRIORITY", "ATTEMPTS", "READY", "PAYLOAD", "LAST ERROR"}}
	for _, v := range p.Jobs {
		failure := "-"
		if v.LastError != "" {
			failure = v.LastError.Truncate()
		}
		t = append(t, []string{v.ID.String(), v.State.String(), v.Priority, v.formatAttempts(), formatTime(v.ReadyAt), v.Payload.Truncate(), failure})
	}
	return t
}

// parseState returns the one of allowed that has the given name, in any case.
func parseState(name string, allowed []queue.State) (queue.State, error) {
	for _, state := range allowed {
		if strings.EqualFold(strings.TrimSpace(name), state.String()) {
			return state, nil
		}
	}
	return 0, usagef("--state must be %s", joinStates(allowed))
}

// joinStates returns a list such as "ready, delayed or dead".
func joinStates(states []queue.State) string {
	list := states[0].String()
	for i, state := range states[1:] {
		separator := ", "
		if i == len(states)-2 {
			separator = " or "
		}
		list += separator + state.String()
	}
	return list
}
