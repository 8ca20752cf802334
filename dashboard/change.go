package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/errs"
)

// A change is a POST to the URL of the view that shows its target. The form's "action" field
// selects it.

// changeType describes one Action that is not read-only.
type changeType struct {
	views         []string
	label, notice string
	isDestructive bool
}

var changeTypes = map[Action]changeType{
	Retry:        {[]string{"queue", "job"}, "Retry", "", false},
	RunNow:       {[]string{"queue", "job"}, "Run now", "", false},
	Cancel:       {[]string{"queue", "job"}, "Cancel", "", true},
	Delete:       {[]string{"queue", "job"}, "Delete", "", true},
	Pause:        {[]string{"queue"}, "Pause", "The queue is paused.", false},
	Resume:       {[]string{"queue"}, "Resume", "The queue is resumed.", false},
	Clear:        {[]string{"queue"}, "Clear", "The queue is cleared.", true},
	Block:        {[]string{"limits"}, "Block", "The key is blocked.", true},
	Unblock:      {[]string{"limits"}, "Unblock", "The key is unblocked.", false},
	Reset:        {[]string{"limits"}, "Reset", "The key is reset.", true},
	ForceRelease: {[]string{"locks"}, "Force release", "The lock is released.", true},
}

// control is a button that submits a change.
type control struct {
	Action        Action
	Label         string
	IsDestructive bool
}

func newControl(action Action) control {
	return control{action, changeTypes[action].label, changeTypes[action].isDestructive}
}

// listControls omits the actions that Authorize denies.
func (r *request) listControls(actions ...Action) (controls []control) {
	for _, action := range actions {
		if r.isAllowed(action, r.name) {
			controls = append(controls, newControl(action))
		}
	}
	return controls
}

// change is a request that is authorized to perform action.
type change struct {
	*request
	action Action
	form   url.Values
}

// maxFormBytes fits a page of the longest job IDs, each percent-encoded twice.
const maxFormBytes = 4 << 20

func (r *request) serveChange() error {
	if err := r.crossOrigin.Check(r.httpRequest); err != nil {
		return &pageError{http.StatusForbidden, "Not allowed", "A change must come from the dashboard's own pages: " + err.Error()}
	}
	r.httpRequest.Body = http.MaxBytesReader(r.writer, r.httpRequest.Body, maxFormBytes)
	if err := r.httpRequest.ParseForm(); err != nil {
		return errs.Invalidf("the form does not parse: %w", err)
	}
	c := change{r, Action(r.httpRequest.PostForm.Get("action")), r.httpRequest.PostForm}
	if !slices.Contains(changeTypes[c.action].views, r.query.Get("view")) || r.name == "" {
		return errs.Invalidf("action is %.40q, which this view does not have", c.action)
	}
	if !r.isAllowed(c.action, r.name) {
		c.logResult(errForbidden)
		return errForbidden
	}
	if op, ok := jobOperations[c.action]; ok {
		return c.changeJobs(op)
	}
	switch r.section {
	case ViewLimit:
		return c.changeLimit()
	case ViewLock:
		return c.releaseLock()
	}
	return c.changeQueue()
}

func (c change) changeQueue() error {
	q, err := openQueue(c.store, c.name)
	if err != nil {
		return err
	}
	switch c.action {
	case Pause:
		return c.finishChange(q.Pause(c.ctx))
	case Resume:
		return c.finishChange(q.Resume(c.ctx))
	}
	if c.isConfirmed() {
		c.query = url.Values{} // a cleared queue has no page
		return c.finishChange(q.Clear(c.ctx))
	}
	stats, err := q.Stats(c.ctx)
	var jobCount int64
	for _, state := range bulk.States {
		jobCount += bulk.CountJobs(stats, state)
	}
	subject := fmt.Sprintf("%s (%s)", formatQuantity(jobCount, "job"), bulk.DescribeCounts(stats))
	if errors.Is(err, bollard.ErrCorrupt) { // Clear also works on a corrupt queue
		subject = "every job, although they cannot be counted"
	} else if err != nil {
		return err
	}
	return c.renderConfirmation("Clear queue "+truncateText(c.name)+"?", "This permanently removes "+subject+". Running handlers are cancelled.")
}

func (c change) isConfirmed() bool { return c.form.Has("confirmed") }

// dialogPage is a confirmation, or the progress of a long change. Its form resubmits Fields.
type dialogPage struct {
	Title, Message, BackURL string
	Control                 control
	Fields                  url.Values
	// Total is zero for a confirmation.
	Done, Total int64
}

func (c change) renderConfirmation(title, message string) error {
	return c.renderDialog(dialogPage{Title: title, Message: message})
}

func (c change) renderDialog(page dialogPage) error {
	c.form.Del("action") // the button has it
	c.form.Set("confirmed", "1")
	page.BackURL, page.Control, page.Fields = c.buildLink(), newControl(c.action), c.form
	return c.renderPage("dialog", layout{Title: page.Title}, page)
}

// finishChange logs the result of a change and, unless it failed, returns to the view.
func (c change) finishChange(err error, attributes ...slog.Attr) error {
	if c.logResult(err, attributes...); err == nil {
		c.redirectWithNotice()
	}
	return err
}

func (c change) redirectWithNotice() {
	c.query.Set("notice", string(c.action))
	c.redirect(c.query)
}

func (c change) logResult(err error, attributes ...slog.Attr) {
	level, message := slog.LevelInfo, "dashboard change applied"
	attributes = append([]slog.Attr{
		slog.String("action", string(c.action)), slog.String("name", c.name), slog.String("remote_addr", c.httpRequest.RemoteAddr),
	}, attributes...)
	if err != nil {
		level, message, attributes = slog.LevelWarn, "dashboard change failed", append(attributes, slog.String("error", err.Error()))
	}
	cmp.Or(c.options.Logger, slog.Default()).LogAttrs(c.ctx, level, message, attributes...)
}

// extractNotice removes the parameters that report a finished change from query, and returns their
// message. They hold only an action and counts, so a link cannot put its own text on a page.
func extractNotice(query url.Values) string {
	action := Action(query.Get("notice"))
	changedCount, changedErr := parseNumber(query, "changed", maxCount)
	skippedCount, skippedErr := parseNumber(query, "skipped", maxCount)
	for _, parameter := range []string{"notice", "changed", "skipped"} {
		query.Del(parameter)
	}
	op, ok := jobOperations[action]
	if !ok || changedErr != nil || skippedErr != nil {
		return changeTypes[action].notice
	}
	notice := formatQuantity(changedCount, "job") + " " + op.Participle + "."
	if skippedCount > 0 {
		notice += " " + formatQuantity(skippedCount, "job") + " had already changed state or been removed."
	}
	return notice
}

func setNumber(values url.Values, parameter string, value int64) {
	values.Set(parameter, strconv.FormatInt(value, 10))
}
