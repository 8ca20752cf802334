package dashboard

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
	"github.com/bollard-go/bollard/queue"
)

var jobOperations = map[Action]bulk.Operation{Retry: bulk.Retry, RunNow: bulk.RunNow, Cancel: bulk.Cancel, Delete: bulk.Delete}

// listJobControls returns the controls for jobs in state, the destructive one last.
func (r *request) listJobControls(state queue.State) []control {
	return r.listControls(slices.DeleteFunc([]Action{Retry, RunNow, Cancel, Delete}, func(action Action) bool {
		return !jobOperations[action].AcceptsState(state)
	})...)
}

// jobChange applies one operation to jobs of one queue.
type jobChange struct {
	change
	op    bulk.Operation
	queue *bulk.Queue
	// skippedCount counts the jobs that no longer existed or had changed state.
	changedCount, skippedCount int64
}

func (c change) changeJobs(op bulk.Operation) error {
	q, err := openQueue(c.store, c.name)
	if err != nil {
		return err
	}
	jc := &jobChange{change: c, op: op, queue: q}
	if c.query.Get("view") == "job" {
		return jc.changeSelection([]string{c.query.Get("id")})
	}
	if c.form.Has("all") {
		return jc.changeState()
	}
	// A form would normalize newlines and invalid UTF-8, so each ID is percent-encoded.
	ids := slices.Clone(c.form["id"])
	for i := range ids {
		if ids[i], err = url.QueryUnescape(ids[i]); err != nil {
			return errs.Invalidf("id %d is not percent-encoded", i)
		}
	}
	if err := validate.Range("the number of selected jobs", len(ids), pageSize); err != nil {
		return err
	}
	return jc.changeSelection(ids)
}

func (c *jobChange) changeSelection(ids []string) error {
	if c.op.IsDestructive && !c.isConfirmed() {
		return c.confirmJobs(formatQuantity(len(ids), "job"))
	}
	hashes := make([]string, len(ids))
	for i, id := range ids {
		hashes[i] = bollard.HashKey(id)
	}
	err := c.applyToJobs(ids)
	if c.logCounts(err, slog.Any("job_hashes", hashes)); err != nil {
		return c.wrapPartial(err)
	}
	if c.query.Get("view") == "job" && c.op.IsDestructive && c.changedCount > 0 {
		c.query = newQueueQuery(c.name)
	}
	c.redirectWithCounts()
	return nil
}

func (c *jobChange) confirmJobs(subject string) error {
	message := fmt.Sprintf("This will %s %s of queue %s.", c.op.Verb, subject, truncateText(c.name))
	if c.op.IsDestructive {
		message += " It cannot be undone."
	}
	return c.renderConfirmation(capitalize(c.op.Verb)+" "+subject+"?", message)
}

// One request of changeState stops after either limit.
const (
	maxStepJobs     = 1000
	maxStepDuration = time.Second
)

// changeState changes every job in the view's state, in steps. Each step is one request, and the
// form carries the progress, so that any replica can serve the next one.
//
// The confirmation fixes a count and a cutoff time. Jobs that arrive later are not affected, and
// a retried job that dies again is not retried twice.
func (c *jobChange) changeState() error {
	state, err := c.parseState()
	if err != nil {
		return err
	}
	if !c.op.AcceptsState(state) {
		return errs.Invalidf("action %s does not apply to %v jobs", c.action, state)
	}
	if !c.isConfirmed() {
		stats, err := c.queue.Stats(c.ctx)
		if err != nil {
			return err
		}
		totalCount := bulk.CountJobs(stats, state)
		c.form = url.Values{"all": {"1"}}
		setNumber(c.form, "total", totalCount)
		setNumber(c.form, "cutoff", time.Now().UnixMicro())
		return c.confirmJobs(formatQuantity(totalCount, state.String()+" job"))
	}
	totalCount, totalErr := parseNumber(c.form, "total", maxCount)
	cutoff, cutoffErr := parseNumber(c.form, "cutoff", math.MaxInt64/1000)
	changedBefore, changedErr := parseNumber(c.form, "changed", totalCount)
	skippedBefore, skippedErr := parseNumber(c.form, "skipped", totalCount-changedBefore)
	if err := cmp.Or(totalErr, cutoffErr, changedErr, skippedErr); err != nil {
		return err
	}
	cursor, err := c.runStep(state, c.form.Get("cursor"), time.UnixMicro(cutoff), totalCount-changedBefore-skippedBefore)
	c.logCounts(err, slog.String("state", state.String()))
	c.changedCount, c.skippedCount = c.changedCount+changedBefore, c.skippedCount+skippedBefore
	if err != nil {
		return c.wrapPartial(err)
	}
	if cursor == "" {
		c.query.Del("cursor")
		c.redirectWithCounts()
		return nil
	}
	c.form.Set("cursor", cursor)
	c.setCounts(c.form)
	return c.renderDialog(dialogPage{
		Title: fmt.Sprintf("%s all %v jobs", capitalize(c.op.Verb), state), Done: c.changedCount + c.skippedCount, Total: totalCount,
		Message: fmt.Sprintf("%s of %s %s. Keep this page open until it finishes.", formatCount(c.changedCount), formatQuantity(totalCount, "job"), c.op.Participle),
	})
}

// runStep changes up to maxJobs jobs from cursor on. It returns the cursor of the next step, or ""
// if there is none.
func (c *jobChange) runStep(state queue.State, cursor string, cutoff time.Time, maxJobs int64) (string, error) {
	for start := time.Now(); ; {
		ids, next, err := bulk.ListJobIDs(c.ctx, c.queue, state, cursor, cutoff)
		if err == nil {
			err = c.applyToJobs(ids[:min(int64(len(ids)), maxJobs-c.changedCount-c.skippedCount)])
		}
		doneCount := c.changedCount + c.skippedCount
		if cursor = next; err != nil || cursor == "" || doneCount == maxJobs {
			return "", err
		}
		if doneCount >= maxStepJobs || time.Since(start) >= maxStepDuration {
			return cursor, nil
		}
	}
}

// applyToJobs adds to the counts, and returns the last error that is not a skipped job.
func (c *jobChange) applyToJobs(ids []string) (lastErr error) {
	if c.action == Cancel {
		slices.Reverse(ids) // so that cancelling a step does not release or fail a later one of ids
	}
	for _, err := range c.op.ApplyToJobs(c.ctx, c.queue, ids) {
		switch {
		case err == nil:
			c.changedCount++
		case bulk.IsStale(err):
			c.skippedCount++
		default:
			lastErr = err
		}
	}
	return lastErr
}

// wrapPartial adds to err how many jobs were changed in spite of it.
func (c *jobChange) wrapPartial(err error) error {
	if c.changedCount == 0 {
		return err
	}
	page := newErrorPage(err)
	return &pageError{page.statusCode, page.Title, fmt.Sprintf("%s %s before this error: %s", formatQuantity(c.changedCount, "job"), c.op.Participle, page.Cause)}
}

func (c *jobChange) logCounts(err error, selection slog.Attr) {
	c.logResult(err, selection, slog.Int64("changed", c.changedCount), slog.Int64("skipped", c.skippedCount))
}

func (c *jobChange) setCounts(values url.Values) {
	setNumber(values, "changed", c.changedCount)
	setNumber(values, "skipped", c.skippedCount)
}

func (c *jobChange) redirectWithCounts() {
	c.setCounts(c.query)
	c.redirectWithNotice()
}
