package dashboard

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

// maxLiveJobBytes is the size of the largest job whose page refreshes itself.
const maxLiveJobBytes = 1 << 20

type jobPage struct {
	*queue.Job[string]
	Queue string
	// Corruption is the error of a job whose body does not decode.
	Corruption string
	Controls   []control
	Contents   []content
	Workflow   *workflowView
}

// loadJob may return a job together with ErrCorrupt.
func (r *request) loadJob() (*queue.Job[string], error) {
	q, err := openQueue(r.store, r.name)
	if err != nil {
		return nil, err
	}
	job, err := q.Get(r.ctx, r.query.Get("id"))
	if errors.Is(err, bollard.ErrNotFound) {
		err = &pageError{http.StatusNotFound, "No such job", fmt.Sprintf(
			"Queue %s has no job %s. It may have been cancelled or deleted, or it finished and the queue's retention removed it.",
			truncateText(r.name), truncateText(r.query.Get("id")))}
	}
	return job, err
}

// jobPart is a stored value of a job. Its name is the "part" parameter of its download.
type jobPart struct{ name, stored string }

func listJobParts(job *queue.Job[string]) []jobPart {
	parts := []jobPart{{"payload", job.Data}}
	if result, err := job.GetResult[string](); err == nil { // it fails only if there is none
		parts = append(parts, jobPart{"result", result})
	}
	return parts
}

func (r *request) serveJob() error {
	job, err := r.loadJob()
	if job == nil {
		return err
	}
	page := jobPage{Job: job, Queue: r.name, Controls: r.listJobControls(job.State)}
	if err != nil {
		page.Corruption = display.FormatError(err)
	}
	if job.WorkflowID != "" {
		if page.Workflow, err = r.loadWorkflow(job); err != nil {
			return err
		}
	}
	storedSize := 0
	for _, part := range listJobParts(job) {
		c := newContent(r.redact(part.stored))
		c.Label, c.DownloadURL = capitalize(part.name), r.buildLink("view", "download", "part", part.name, "offset", "")
		page.Contents, storedSize = append(page.Contents, c), storedSize+len(part.stored)
	}
	return r.renderPage("job", layout{Title: "Job " + truncateText(job.ID), IsLive: storedSize <= maxLiveJobBytes}, page)
}

func (r *request) serveDownload() error {
	job, err := r.loadJob()
	if err != nil {
		return err
	}
	for _, part := range listJobParts(job) {
		if part.name != r.query.Get("part") {
			continue
		}
		data, header := r.redact(part.stored), r.writer.Header()
		// The type and the file name never depend on stored text, so a browser cannot render it.
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", "attachment; filename="+part.name+".bin")
		header.Set("Content-Length", strconv.Itoa(len(data)))
		_, _ = io.WriteString(r.writer, data) // it fails only if the client has disconnected
		return nil
	}
	return errUnknownView
}
