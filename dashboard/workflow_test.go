package dashboard_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestWorkflow_DrawsGraphWithoutDeniedSteps(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		extract, load, payroll := f.newQueue("extract"), f.newQueue("<load>"), f.newQueue("payroll")
		w := queue.NewWorkflow()
		first, second := w.Add(extract, "x"), w.Add(extract, "x", queue.Delay(time.Hour))
		last := w.Add(load, "x", queue.DependsOn(first, w.Add(payroll, "x", queue.DependsOn(first))))
		testutil.Must(w.Start(f.Context()))
		testutil.RequireNoError(f, extract.Cancel(f.Context(), second.ID()))
		query := "?view=job&name=%3Cload%3E&id=" + url.QueryEscape(last.ID())
		page := f.getPage(query).require(http.StatusOK, "0 of 4 completed",
			"Step 0: extract, ready", "Step 1: extract, cancelled", "Step 2: payroll, blocked, depends on 0", "Step 3: <load>, blocked, depends on 0, 2", "this job")
		testutil.AssertEqual(f, strings.Count(page.Body.String(), "<path "), 3, "edges")

		f.setPolicy(func(_ dashboard.Action, name string) bool { return name != "payroll" })
		testutil.AssertEqual(f, strings.Contains(f.getPage(query).require(http.StatusOK, "Step 2: hidden").Body.String(), "payroll"), false)
		f.crawlPages()
	})
}

func TestWorkflow_IsPagedTablePast100Steps(t *testing.T) {
	t.Parallel()
	for stepCount, isGraph := range map[int]bool{100: true, 101: false} {
		f := newMemoryFixture(t)
		q, w := f.newQueue("parts"), queue.NewWorkflow()
		var steps []queue.Step
		for range stepCount - 1 {
			steps = append(steps, w.Add(q, "x"))
		}
		last := w.Add(q, "x", queue.DependsOn(steps...))
		testutil.Must(w.Start(t.Context()))
		query := "?view=job&name=parts&id=" + url.QueryEscape(last.ID())
		testutil.AssertEqual(t, strings.Contains(f.getPage(query).Body.String(), `class="graph"`), isGraph)
		if !isGraph {
			testutil.AssertEqual(t, f.countRows(query, func() {}), stepCount)
			f.getPage(query+"&offset=100").require(http.StatusOK, "100 parts blocked 0, 1, 2", "9 and 90 more")
		}
	}
}

func TestCancel_RemovesDependentsFirst(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		q, w := f.newQueue("parts"), queue.NewWorkflow()
		step := w.Add(q, "x")
		for range 3 {
			step = w.Add(q, "x", queue.DependsOn(step))
		}
		testutil.Must(w.Start(f.Context()))
		f.postForm("?view=queue&name=parts&state=blocked", "action=cancel&all=1").submitDialog().followRedirect().require(http.StatusOK, "3 jobs cancelled.")
		f.requireStats(q, queue.Stats{Ready: 1})
	})
}
