package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/queue"
)

func (a *app) newJobControlCommands() []*cobra.Command {
	return []*cobra.Command{
		a.newBulkCommand("retry", "Make dead jobs ready again, with all their attempts", bulk.Retry),
		a.newBulkCommand("run-now", "Make delayed jobs ready now", bulk.RunNow),
		a.newBulkCommand("delete", "Remove completed or dead jobs (asks first)", bulk.Delete),
		a.newCommand("cancel QUEUE ID...", "Remove unfinished jobs, and stop their handlers (asks first)", 2, unlimitedArgs,
			func(ctx context.Context, args []string) (report, error) {
				return a.changeJobsByID(ctx, bulk.Cancel, args[0], args[1:])
			}),
	}
}

// newBulkCommand returns a subcommand that takes job IDs or --all. If op accepts several states,
// --state restricts --all to one of them.
func (a *app) newBulkCommand(name, short string, op bulk.Operation) *cobra.Command {
	var all bool
	var stateName string
	c := a.newCommand(name+" QUEUE {ID... | --all}", short, 1, unlimitedArgs, func(ctx context.Context, args []string) (report, error) {
		switch {
		case all == (len(args) > 1):
			return nil, usagef("give the ids of the jobs or --all, and not both")
		case !all && stateName != "":
			return nil, usagef("--state needs --all")
		case !all:
			return a.changeJobsByID(ctx, op, args[0], args[1:])
		}
		states := op.States
		if stateName != "" {
			state, err := parseState(stateName, op.States)
			if err != nil {
				return nil, err
			}
			states = []queue.State{state}
		}
		return a.changeAllJobs(ctx, op, args[0], states)
	})
	c.Flags().BoolVar(&all, "all", false, "every "+joinStates(op.States)+" job (asks first)")
	if len(op.States) > 1 {
		c.Flags().StringVar(&stateName, "state", "", "with --all, only the "+joinStates(op.States)+" jobs")
	}
	return c
}

func (a *app) changeJobsByID(ctx context.Context, op bulk.Operation, name string, ids []string) (report, error) {
	q, _, err := a.getExistingQueue(ctx, name)
	if err == nil && op.IsDestructive {
		subject := "job " + display.Text(ids[0]).Truncate()
		if len(ids) > 1 {
			subject = display.Pluralize(len(ids), "job")
		}
		err = a.confirmOperation(op, subject, name)
	}
	if err != nil {
		return nil, err
	}
	if op.AcceptsState(queue.Blocked) && len(ids) > 1 {
		ids = moveBlockedFirst(ctx, q, ids)
	}
	return applyToJobs(ctx, q, op, ids, false)
}

// moveBlockedFirst puts the blocked jobs first, in reverse order. Otherwise cancelling one job
// would unblock the next, and a worker could start that before it is cancelled.
func moveBlockedFirst(ctx context.Context, q *rawQueue, ids []string) []string {
	var blockedIDs, otherIDs []string
	for _, id := range ids {
		job, err := q.Get(ctx, id)
		if errs.IsStoreFailure(err) {
			return ids // the first Cancel reports the outage
		}
		if job != nil && job.State == queue.Blocked {
			blockedIDs = append(blockedIDs, id)
		} else {
			otherIDs = append(otherIDs, id)
		}
	}
	slices.Reverse(blockedIDs)
	return append(blockedIDs, otherIDs...)
}

// changeAllJobs reads every ID before it asks, so that exactly the confirmed jobs change, and a
// retried job that fails again is not retried twice.
func (a *app) changeAllJobs(ctx context.Context, op bulk.Operation, name string, states []queue.State) (report, error) {
	q, _, err := a.getExistingQueue(ctx, name)
	if err != nil {
		return nil, err
	}
	var ids, counts []string
	for _, state := range states {
		stateIDs, err := bulk.ListAllJobIDs(ctx, q, state)
		if err != nil {
			return nil, err
		}
		ids, counts = append(ids, stateIDs...), append(counts, display.Pluralize(len(stateIDs), state.String()+" job"))
	}
	if len(ids) > 0 {
		if err := a.confirmOperation(op, strings.Join(counts, " and "), name); err != nil {
			return nil, err
		}
	}
	return applyToJobs(ctx, q, op, ids, true)
}

func (a *app) confirmOperation(op bulk.Operation, subject, queueName string) error {
	verb := op.Verb
	if op.IsDestructive {
		verb = "permanently " + verb
	}
	return a.confirm("%s %s of queue %s", verb, subject, display.Text(queueName))
}

type jobResult struct {
	ID     display.Text `json:"id"`
	Result string       `json:"result"`
	Error  display.Text `json:"error,omitzero"`
}

type jobResults []jobResult

// applyToJobs reports each job. With skipStale, one that has changed state since it was listed is
// not a failure: retrying a workflow's step, for example, also revives its dependents.
func applyToJobs(ctx context.Context, q *rawQueue, op bulk.Operation, ids []string, skipStale bool) (report, error) {
	jobErrs := op.ApplyToJobs(ctx, q, ids)
	results, changedCount := jobResults{}, 0
	var mostSevereErr error
	for i, id := range ids {
		r := jobResult{ID: display.Text(id), Result: "skipped"}
		if i < len(jobErrs) {
			switch err := jobErrs[i]; {
			case err == nil:
				r.Result, changedCount = op.Participle, changedCount+1
			case skipStale && bulk.IsStale(err):
				r.Error = display.Text(formatError(err))
			case errors.Is(err, bollard.ErrOutcomeUnknown):
				r.Result, r.Error, mostSevereErr = "unknown", display.Text(formatError(err)), err
			default:
				r.Result, r.Error, mostSevereErr = "failed", display.Text(formatError(err)), selectMoreSevere(mostSevereErr, err)
			}
		}
		results = append(results, r)
	}
	if mostSevereErr != nil {
		return results, summaryError{fmt.Sprintf("%d of %s %s", changedCount, display.Pluralize(len(ids), "job"), op.Participle), mostSevereErr}
	}
	return results, nil
}

func (results jobResults) toTable() table {
	t := table{{"ID", "RESULT"}}
	for _, r := range results {
		if r.Error != "" {
			r.Result += ": " + r.Error.String()
		}
		t = append(t, []string{r.ID.String(), r.Result})
	}
	return t
}
