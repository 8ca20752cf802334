package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/queue"
)

type queuePage struct {
	queueSummary
	// Corruption is the error of a queue that can only be cleared.
	Corruption string
	Controls   []control
	Charts     []chart
	RangeTabs  []link
	Tabs       []link
	Tab        string
	Pager      pager

	// Only the fields of the current tab are set.
	Jobs       jobList
	Groups     []queue.GroupStats
	Schedules  []queue.ScheduleStatus
	WorkerRows []queue.Worker
}

// queueTabs has the values of the "tab" parameter.
var queueTabs = []struct {
	name, label string
	load        func(*request, *queuePage) error
}{
	{"", "Jobs", (*request).loadJobsTab},
	{"groups", "Groups", (*request).loadGroupsTab},
	{"order_keys", "Order keys", (*request).loadGroupsTab},
	{"schedules", "Schedules", (*request).loadSchedulesTab},
	{"workers", "Workers", (*request).loadWorkersTab},
}

func (r *request) serveQueue() error {
	page := queuePage{queueSummary: loadQueueSummary(r.ctx, r.store, r.name), Tab: r.query.Get("tab")}
	l := layout{Title: truncateText(r.name), IsLive: true}
	if errors.Is(page.Err, bollard.ErrCorrupt) {
		page.Corruption, page.Controls = display.FormatError(page.Err), r.listControls(Clear)
		return r.renderPage("queue", l, page)
	}
	if page.Err != nil {
		return page.Err
	}
	if err := r.requireExistingQueue(page.queueSummary); err != nil {
		return err
	}
	if page.Controls = r.listControls(Pause, Clear); page.Stats.Paused {
		page.Controls = r.listControls(Resume, Clear)
	}
	if err := r.loadTab(&page); err != nil {
		return err
	}
	if err := r.loadCharts(&page); err != nil {
		return err
	}
	return r.renderPage("queue", l, page)
}

// requireExistingQueue keeps a mistyped name from appearing to be an empty queue.
func (r *request) requireExistingQueue(s queueSummary) error {
	if s.Stats != (queue.Stats{}) || len(s.Workers) > 0 {
		return nil
	}
	if schedules, err := s.queue.ListSchedules(r.ctx); err != nil || len(schedules) > 0 {
		return err
	}
	names, err := queue.Names(r.ctx, r.store)
	if err == nil && !slices.Contains(names, s.Name) {
		return &pageError{http.StatusNotFound, "No such queue",
			fmt.Sprintf("Queue %s has had no job since it was last cleared. Check its name and the store's prefix.", truncateText(s.Name))}
	}
	return err
}

func (r *request) loadTab(page *queuePage) error {
	err := error(errUnknownView)
	for _, tab := range queueTabs {
		page.Tabs = append(page.Tabs, link{tab.label, r.buildLink("tab", tab.name, "state", "", "cursor", "", "offset", ""), tab.name == page.Tab})
		if tab.name == page.Tab {
			err = tab.load(r, page)
		}
	}
	return err
}

func (r *request) loadCharts(page *queuePage) error {
	axis := hourlyRange
	if r.query.Get("period") == string(queue.Daily) {
		axis = dailyRange
	}
	page.RangeTabs = []link{
		{"24 hours", r.buildLink("period", ""), axis == hourlyRange},
		{"30 days", r.buildLink("period", string(queue.Daily)), axis == dailyRange},
	}
	metrics, err := page.queue.Metrics(r.ctx, axis.period, axis.bucketCount)
	buckets := axis.sumByBucket(metrics)
	for _, s := range []series{processedSeries, failedSeries, durationSeries} {
		page.Charts = append(page.Charts, axis.newChart(s, buckets))
	}
	return err
}

func (r *request) loadGroupsTab(page *queuePage) error {
	listGroups := page.queue.ListGroups
	if page.Tab == "order_keys" {
		listGroups = page.queue.ListOrderKeys
	}
	groups, err := listGroups(r.ctx, queue.ListOptions{Limit: pageSize, Cursor: r.query.Get("cursor")})
	page.Groups, page.Pager = groups.Groups, r.newCursorPager(groups.Next)
	return err
}

func (r *request) loadSchedulesTab(page *queuePage) error {
	schedules, err := page.queue.ListSchedules(r.ctx)
	if err == nil {
		page.Schedules, page.Pager, err = r.selectPage(schedules)
	}
	return err
}

func (r *request) loadWorkersTab(page *queuePage) (err error) {
	page.WorkerRows, page.Pager, err = r.selectPage(page.Workers)
	return err
}

type jobList struct {
	State     queue.State
	StateTabs []stateTab
	Controls  []control
	TimeLabel string
	Rows      []jobRow
}

type stateTab struct {
	stateCount
	URL string
}

type jobRow struct {
	*queue.Job[string]
	Time    time.Time
	Preview string
}

// parseState returns the state that the queue's page lists.
func (r *request) parseState() (state queue.State, err error) {
	if !r.query.Has("state") {
		return queue.Ready, nil
	}
	if state.UnmarshalText([]byte(r.query.Get("state"))) != nil {
		err = errs.Invalidf("state is %.40q; it must be one of %v", r.query.Get("state"), bulk.States)
	}
	return state, err
}

func (r *request) loadJobsTab(page *queuePage) error {
	state, err := r.parseState()
	if err != nil {
		return err
	}
	jobs, err := bulk.ListJobs(r.ctx, page.queue, state, queue.ListOptions{Limit: pageSize, Cursor: r.query.Get("cursor")})
	if err != nil {
		return err
	}
	list := jobList{State: state, Controls: r.listJobControls(state)}
	for _, count := range page.ListCounts() {
		list.StateTabs = append(list.StateTabs, stateTab{count, r.buildLink("state", count.State.String(), "cursor", "")})
	}
	for _, job := range jobs.Jobs {
		row := jobRow{Job: job, Preview: formatPreview(r.redact(job.Data))}
		list.TimeLabel, row.Time = getStateTime(job)
		list.Rows = append(list.Rows, row)
	}
	page.Jobs, page.Pager = list, r.newCursorPager(jobs.Next)
	return nil
}

// getStateTime returns the time that is most relevant in the job's state, and its label.
func getStateTime(job *queue.Job[string]) (string, time.Time) {
	switch job.State {
	case queue.Ready:
		return "Ready", job.ReadyAt
	case queue.Delayed:
		return "Due", job.ReadyAt
	case queue.Running:
		return "Started", job.StartedAt
	case queue.Completed, queue.Dead:
		return "Finished", job.FinishedAt
	}
	return "Enqueued", job.EnqueuedAt
}
