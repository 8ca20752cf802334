package browsertest

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestRefresh_KeepsSelectionFocusAndScroll(t *testing.T) {
	b := openTab(t, "/admin/jobs")
	q := b.newQueue("mail")
	for i := range 45 {
		b.createDeadJobs(q, fmt.Sprint("job-", i))
	}
	b.openPage("?view=queue&name=mail&state=dead")
	b.typeText("input[type=search]", "partial")
	b.clickSelector("input[value=job-30]")
	const getState = `[document.activeElement.value, Math.round(document.activeElement.getBoundingClientRect().y / 4),
		[...document.querySelectorAll("tbody :checked")].map(e => e.value), document.querySelector("input[type=search]").value,
		document.querySelector("output").value, scrollY > 0].join()`
	expected := b.evaluateScript[string](getState)
	testutil.AssertEqual(t, strings.HasSuffix(expected, ",job-30,partial,1 selected,true"), true, expected)

	testutil.RequireNoError(t, q.Delete(t.Context(), "job-3"))
	b.waitForText("Dead 44") // by the timer
	testutil.AssertEqual(t, b.evaluateScript[string](getState), expected)
	testutil.AssertEqual(t, b.evaluateScript[int](`document.querySelectorAll("tbody tr").length`), 44)

	b.store.isDown.Store(true)
	b.refreshNow()
	b.waitForText("The store is unavailable. This page may be out of date.")
	b.store.isDown.Store(false)
	b.refreshNow()
	b.waitForScript(`document.getElementById("stale").hidden`)
	testutil.AssertEqual(t, b.evaluateScript[string](getState), expected)
}

func TestRefresh_ShowsRecoveryAndVanishedJob(t *testing.T) {
	b := openTab(t, "/")
	q := b.newQueue("mail")
	b.createDeadJobs(q, "first")
	b.store.isDown.Store(true)
	b.openPage("?view=queue&name=mail&state=dead")
	b.waitForText("The store is unavailable")
	b.store.isDown.Store(false)
	b.refreshNow()
	b.clickControl("first")
	b.waitForText("Last error")
	testutil.RequireNoError(t, q.Delete(t.Context(), "first"))
	b.refreshNow()
	b.waitForText("No such job")
	b.clickControl("Back to the queue")
	b.waitForText("No ready jobs.")
}

func TestKeyboard_SelectsConfirmsAndDismisses(t *testing.T) {
	b := openTab(t, "/")
	q := b.newQueue("mail")
	b.createDeadJobs(q, "a", "b")
	b.openPage("?view=queue&name=mail&state=dead")
	pressOn := func(label, key string) {
		isFocused := fmt.Sprintf(`(document.activeElement.ariaLabel ?? document.activeElement.textContent) === %q`, label)
		testutil.WaitUntil(t, "Tab reaches "+label, func() bool {
			b.runActions(chromedp.KeyEvent(kb.Tab))
			return b.evaluateScript[bool](isFocused)
		})
		b.runActions(chromedp.KeyEvent(key))
	}
	pressOn("Select all jobs on this page", " ")
	pressOn("Delete selected", kb.Enter)
	b.waitForScript(`document.activeElement.textContent === "Go back"`)
	b.runActions(chromedp.KeyEvent(kb.Escape))
	b.waitForScript(`document.activeElement.textContent === "Delete selected"`)
	b.requireStats(q, queue.Stats{Dead: 2})
	b.runActions(chromedp.KeyEvent(kb.Enter))
	b.waitForText("Delete 2 jobs?")
	pressOn("Yes, delete", kb.Enter)
	b.waitForText("2 jobs deleted.")
}

func TestScreens_FitPhoneInBothColorSchemes(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		name := strings.Repeat("long", 40)
		q := b.newQueue(name)
		b.createDeadJobs(q, name)
		testutil.Must(q.Enqueue(b.Context(), name, queue.Group(name), queue.OrderKey(name)))
		go func() { _ = q.Schedule(b.Context(), name, "@yearly", "x") }()
		testutil.WaitUntil(b, "the schedule is stored", func() bool { return len(testutil.Must(q.ListSchedules(b.Context()))) == 1 })
		b.runActions(chromedp.EmulateViewport(360, 700))
		for query, expected := range map[string]string{
			"":                                           "Need attention",
			"?view=queue&state=dead&name=" + name:        "mailbox is full",
			"?view=queue&tab=workers&name=" + name:       "No process is calling",
			"?view=job&name=" + name + "&id=" + name:     "Payload",
			"?view=limits&name=" + name + "&key=" + name: "no usage",
			"?view=locks&name=" + name + "&key=" + name:  "no holder",
			"?view=queue&tab=groups&name=" + name:        name + " 1 0",
			"?view=queue&tab=order_keys&name=" + name:    name + " 1 0",
			"?view=queue&tab=schedules&name=" + name:     "@yearly",
			"?view=server":                               "the memory engine",
		} {
			b.openPage(query)
			b.waitForText(expected)
			overflowing := b.evaluateScript[string](`[...document.querySelectorAll("html, .card, .scroll")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.nodeName + "#" + e.id).join()`)
			testutil.AssertEqual(b, overflowing, "", "elements wider than the screen in "+query)
		}
		for scheme, expected := range map[string]string{"light": "rgb(245, 246, 248)", "dark": "rgb(15, 18, 23)"} {
			testutil.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			}))
			b.waitForScript(fmt.Sprintf("getComputedStyle(document.body).backgroundColor === %q", expected))
		}
	})
}

func TestWorkflow_GraphLinksStepsAndRefreshes(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		extract, w := b.newQueue("extract"), queue.NewWorkflow()
		last := w.Add(b.newQueue("load"), "x", queue.DependsOn(w.Add(extract, "x")))
		testutil.Must(w.Start(b.Context()))
		b.openPage("?view=job&name=load&id=" + url.QueryEscape(last.ID()))
		b.clickSelector("#step-0")
		b.waitForScript(`document.querySelector("#step-0.ready[aria-current]")`)
		job := testutil.Must(extract.Claim(b.Context(), 1))[0]
		testutil.RequireNoError(b, errors.Join(job.SetProgress(b.Context(), 3, 3), job.SetResult(map[string]int{"rows": 7}), job.Complete(b.Context())))
		b.refreshNow()
		b.waitForText("1 of 2 completed", `"rows": 7`)
		b.waitForScript(`document.querySelector("#step-0.completed")`)
	})
}
