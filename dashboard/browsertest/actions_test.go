package browsertest

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func TestJobActions_ApplyToOneJobSelectionAndState(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		q := b.newQueue("../a%2F<i>\xff")
		b.createDeadJobs(q, "first", "second", "line\r\n\xfe", "a+b c", "fifth", "sixth")
		b.openPage("")
		b.clickSelector("a.count-dead")
		b.clickControl("first")
		b.waitForText("mailbox is full", `"id": 9007199254740993`, "tenant acme")
		b.clickControl("Retry")
		b.waitForText("1 job retried.", "first ready")
		b.clickControl("Cancel")
		b.waitForText("Cancel 1 job?")
		b.clickControl("Yes, cancel")
		b.waitForText("1 job cancelled.", "No ready jobs.")

		b.typeText("input[name=id]", " second "+kb.Enter)
		b.clickControl("Delete")
		b.waitForText("Delete 1 job?")
		b.clickControl("Go back")
		b.waitForScript(`!document.querySelector("dialog").open`)
		b.requireStats(q, queue.Stats{Dead: 5})

		b.clickSelector("#breadcrumbs a:last-child")
		b.clickSelector("tbody tr:nth-child(2) input")
		b.clickSelector("tbody tr:nth-child(3) input")
		b.clickControl("Delete selected")
		b.waitForText("Delete 2 jobs?")
		b.clickControl("Yes, delete")
		b.waitForText("2 jobs deleted.", "Dead 3")
		b.clickControl("Retry all")
		b.waitForText("Retry 3 dead jobs?")
		b.clickControl("Yes, retry")
		b.waitForText("3 jobs retried.", "No dead jobs.")
		b.requireStats(q, queue.Stats{Ready: 3})
	})
}

func TestRunNow_MakesDelayedJobsReady(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		q := b.newQueue("mail")
		testutil.Must(q.EnqueueMany(b.Context(), make([]string, 3), queue.Delay(time.Hour)))
		b.openPage("?view=queue&name=mail&state=delayed")
		b.clickSelector("tbody input")
		b.clickControl("Run selected now")
		b.waitForText("1 job made ready.")
		b.clickControl("Run all now")
		b.clickControl("Yes, run now")
		b.waitForText("2 jobs made ready.")
		b.requireStats(q, queue.Stats{Ready: 3})
	})
}

func TestQueueActions_PauseResumeAndClear(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		q := b.newQueue("mail")
		b.createDeadJobs(q, "a", "b")
		b.openPage("?view=queue&name=mail")
		b.clickControl("Pause")
		b.waitForText("The queue is paused.")
		b.requireStats(q, queue.Stats{Dead: 2, Paused: true})
		b.clickControl("Resume")
		b.waitForText("The queue is resumed.")
		b.clickControl("Clear")
		b.waitForText("permanently removes 2 jobs")
		b.clickControl("Yes, clear")
		b.waitForText("The queue is cleared.", "No queues yet")
		b.requireStats(q, queue.Stats{})
	})
}

func TestLongAction_ShowsProgressAndStops(t *testing.T) {
	b := openTab(t, "/")
	q := b.newQueue("mail")
	testutil.Must(q.EnqueueMany(t.Context(), make([]string, 3500)))
	// The first step can finish, and one of the next blocks.
	b.store.controlPermits = make(chan struct{}, 1000)
	for range 1000 {
		b.store.controlPermits <- struct{}{}
	}
	b.openPage("?view=queue&name=mail")
	b.clickControl("Cancel all")
	b.clickControl("Yes, cancel")
	b.waitForText("of 3,500 jobs cancelled")
	b.waitForScript(`document.querySelector("dialog progress").value > 0`)
	b.clickControl("Stop")
	close(b.store.controlPermits)
	b.waitForText("Stopped.")
	if readyCount := testutil.Must(q.Stats(t.Context())).Ready; readyCount < 1500 {
		t.Fatalf("%d jobs remain, expected at most one more step of 1,000", readyCount)
	}
	b.clickControl("Cancel all")
	b.clickControl("Yes, cancel")
	b.waitForText("No ready jobs.")
}

func TestLimitActions_BlockUnblockAndReset(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		api := testutil.Must(limiter.New(b.store, "api", limiter.SlidingWindow{Limit: 5, Window: time.Hour}))
		testutil.Must(api.Allow(b.Context(), "ann"))
		b.openPage("")
		b.clickControl("Limits")
		b.clickControl("api")
		b.waitForScript(`document.querySelector("input[name=name]").value === "api"`)
		b.typeText("input[name=key]", "ann"+kb.Enter)
		b.waitForText("SlidingWindow 1h 1")
		b.clickControl("Block")
		b.clickControl("Yes, block")
		b.waitForText("blocked for")
		testutil.AssertEqual(b, testutil.Must(api.Allow(b.Context(), "ann")).Blocked, true)
		b.clickControl("Unblock")
		b.waitForText("The key is unblocked.", "SlidingWindow 1h 1")
		b.clickControl("Reset")
		b.clickControl("Yes, reset")
		b.waitForText("This key has no usage.")
	})
}

func TestLockActions_ForceReleaseGrantsToWaiter(t *testing.T) {
	runOnEachMount(t, func(b *tab) {
		orders := testutil.Must(lock.New(b.store, "orders", lock.Options{TTL: time.Hour, CheckIn: time.Minute}))
		testutil.Must(orders.TryAcquire(b.Context(), "order/42", lock.Label("stuck")))
		acquireErr := make(chan error, 1)
		go func() { acquireErr <- testutil.ErrorOf(orders.Acquire(b.Context(), "order/42", lock.Label("next"))) }()
		testutil.WaitUntil(b, "the caller waits", func() bool { return len(testutil.Must(orders.ListWaiters(b.Context(), "order/42"))) == 1 })
		b.openPage("")
		b.clickControl("Locks")
		b.clickControl("orders")
		b.clickControl("order/42")
		b.waitForText("stuck holding", "next waiting")
		b.clickControl("Force release")
		b.waitForText("Force release 1 lease?")
		b.clickControl("Yes, force release")
		b.waitForText("The lock is released.")
		testutil.RequireNoError(b, <-acquireErr)
	})
}
