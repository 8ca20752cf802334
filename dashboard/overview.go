package dashboard

import (
	"slices"
	"strings"

	"github.com/bollard-go/bollard/internal/bulk"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/queue"
)

const (
	// overviewPageSize is also the number of queues that are read at once. With the attention
	// filter, a page ends after the batch that reaches it.
	overviewPageSize = 25
	// maxScannedQueues is how many queues one page of the attention filter reads.
	maxScannedQueues = 250
)

type overviewPage struct {
	Search string
	// IsFiltered is true if only the queues that need attention are shown.
	IsFiltered   bool
	Tabs         []link
	States       []queue.State
	Rows         []overviewRow
	ScannedCount int
	Pager        pager

	// The totals cover Rows.
	Totals            queue.Stats
	AttentionCount    int
	Processed, Failed chart
}

type overviewRow struct {
	queueSummary
	Processed, Failed chart
	buckets           []queue.Metric
}

// listQueueNames is for authorization, so a store failure grants nothing.
func (r *request) listQueueNames() []string {
	names, _ := queue.Names(r.ctx, r.store)
	return names
}

func (r *request) serveOverview() error {
	names, err := queue.Names(r.ctx, r.store)
	if err != nil {
		return err
	}
	page := overviewPage{Search: r.query.Get("search"), IsFiltered: r.query.Get("filter") == "attention", States: bulk.States}
	page.Tabs = []link{
		{"All", r.buildLink("filter", "", "cursor", ""), !page.IsFiltered},
		{"Needs attention", r.buildLink("filter", "attention", "cursor", ""), page.IsFiltered},
	}
	summaries, err := r.scanQueues(&page, names)
	if err != nil {
		return err
	}
	page.Rows = mapConcurrently(summaries, r.loadOverviewRow)
	totalBuckets := hourlyRange.sumByBucket(nil)
	for _, row := range page.Rows {
		if errs.IsStoreFailure(row.Err) && !slices.ContainsFunc(page.Rows, func(other overviewRow) bool { return other.Err == nil }) {
			return row.Err
		}
		for i, bucket := range row.buckets {
			totalBuckets[i] = addMetrics(totalBuckets[i], bucket)
		}
		page.Totals.Ready += row.Stats.Ready
		page.Totals.Running += row.Stats.Running
		if len(row.ListAlerts()) > 0 {
			page.AttentionCount++
		}
	}
	page.Processed, page.Failed = hourlyRange.newChart(processedSeries, totalBuckets), hourlyRange.newChart(failedSeries, totalBuckets)
	return r.renderPage("overview", layout{Title: "Queues", IsLive: true}, page)
}

// scanQueues returns the queues of one page, and sets its pager. It authorizes and reads names only
// until the page is full, so its cost does not depend on the number of queues.
func (r *request) scanQueues(page *overviewPage, names []string) (summaries []queueSummary, _ error) {
	start, _ := slices.BinarySearch(names, r.query.Get("cursor"))
	names, search := names[start:], strings.ToLower(page.Search)
	// peekName drops the names that are not listed, and returns the next one, or "".
	peekName := func() string {
		for ; len(names) > 0; names = names[1:] {
			if strings.Contains(strings.ToLower(names[0]), search) && r.isAllowed(View, names[0]) {
				return names[0]
			}
		}
		return ""
	}
	for peekName() != "" && len(summaries) < overviewPageSize && page.ScannedCount < maxScannedQueues {
		var batch []string
		for ; len(batch) < overviewPageSize && peekName() != ""; names = names[1:] {
			batch = append(batch, names[0])
		}
		page.ScannedCount += len(batch)
		for _, s := range mapConcurrently(batch, func(name string) queueSummary { return loadQueueSummary(r.ctx, r.store, name) }) {
			if !page.IsFiltered || len(s.ListAlerts()) > 0 {
				summaries = append(summaries, s)
			}
		}
	}
	page.Pager = r.newCursorPager(peekName())
	return summaries, r.ctx.Err()
}

func (r *request) loadOverviewRow(s queueSummary) overviewRow {
	var metrics []queue.Metric
	if s.Err == nil {
		metrics, s.Err = s.queue.Metrics(r.ctx, hourlyRange.period, hourlyRange.bucketCount)
	}
	buckets := hourlyRange.sumByBucket(metrics)
	return overviewRow{s, hourlyRange.newChart(processedSeries, buckets), hourlyRange.newChart(failedSeries, buckets), buckets}
}
