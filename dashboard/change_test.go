package dashboard_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func TestChangeJobs_ConfirmsSelectionAndReportsVanishedJobs(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		q := f.newQueue("mail")
		f.createDeadJobs(q, "x", "ann@example.com", "b", "c", "d")
		confirmation := f.postForm("?view=queue&name=mail&state=dead", "action=delete&id=ann@example.com&id=b&id=c").require(http.StatusOK, "Delete 3 jobs?")
		f.requireStats(q, queue.Stats{Dead: 4})
		testutil.RequireNoError(f, q.Retry(f.Context(), "b"))
		confirmation.submitDialog().followRedirect().require(http.StatusOK, "2 jobs deleted. 1 job had already changed state")
		f.requireStats(q, queue.Stats{Ready: 1, Dead: 1})
		if log := f.log.String(); !strings.Contains(log, "changed=2 skipped=1") || !strings.Contains(log, bollard.HashKey("ann@example.com")) || strings.Contains(log, "ann@") {
			f.Errorf("the log is %q, expected the counts and only hashes of the IDs", log)
		}
	})
}

func TestChangeState_ShowsProgressAndSkipsLaterJobs(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		q := f.newQueue("mail")
		testutil.Must(q.EnqueueMany(f.Context(), make([]string, 1250)))
		page := f.postForm("?view=queue&name=mail", "action=cancel&all=1").require(http.StatusOK, "Cancel 1,250 ready jobs?")
		testutil.Must(q.Enqueue(f.Context(), "x", queue.ID("later"), queue.Critical, queue.At(time.Now().Add(-time.Hour))))
		page = page.submitDialog().require(http.StatusOK, "of 1,250 jobs cancelled")
		for page.Code == http.StatusOK {
			page = page.submitDialog()
		}
		page.followRedirect().require(http.StatusOK, "1,250 jobs cancelled.", "later")
		f.requireStats(q, queue.Stats{Ready: 1})
	})
}

func TestChangeState_CoversEveryPageOfGroupedJobs(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		q := f.newQueue("mail")
		for i := range 4 {
			testutil.Must(q.EnqueueMany(f.Context(), make([]string, 60), queue.Group(strconv.Itoa(i)), queue.Delay(time.Hour)))
		}
		changeState := func(state, action, expected string) {
			page := f.postForm("?view=queue&name=mail&state="+state, "all=1&action="+action)
			for page.Code == http.StatusOK {
				page = page.submitDialog()
			}
			page.followRedirect().require(http.StatusOK, expected)
		}
		changeState("delayed", "run_now", "240 jobs made ready.")
		for range 2 {
			for _, job := range testutil.Must(q.Claim(f.Context(), 120)) {
				testutil.RequireNoError(f, job.Fail(f.Context(), errors.New("bounced")))
			}
		}
		changeState("dead", "retry", "240 jobs retried.")
		changeState("ready", "cancel", "240 jobs cancelled.")
		f.requireStats(q, queue.Stats{})
	})
}

func TestChangeState_SkipsJobsThatEnterStateLater(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newMemoryFixture(t)
		q := f.newQueue("mail")
		testutil.Must(q.EnqueueMany(t.Context(), make([]string, 2)))
		testutil.Must(q.EnqueueMany(t.Context(), make([]string, 2), queue.Delay(time.Second)))
		first := testutil.Must(q.Claim(t.Context(), 1))[0]
		cancelRunning := f.postForm("?view=queue&name=mail&state=running", "action=cancel&all=1").require(http.StatusOK, "1 running job")
		cancelReady := f.postForm("?view=queue&name=mail&state=ready", "action=cancel&all=1").require(http.StatusOK, "1 ready job")
		time.Sleep(2 * time.Second)
		testutil.RequireNoError(t, first.Complete(t.Context()))
		testutil.Must(q.Claim(t.Context(), 1))
		cancelRunning.submitDialog().followRedirect().require(http.StatusOK, "0 jobs cancelled")
		cancelReady.submitDialog().followRedirect().require(http.StatusOK, "0 jobs cancelled")
		f.requireStats(q, queue.Stats{Ready: 2, Running: 1, Completed: 1})
	})
}

func TestChangeState_AuthorizesEachStep(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	q := f.newQueue("mail")
	testutil.Must(q.EnqueueMany(t.Context(), make([]string, 1250)))
	progress := f.postForm("?view=queue&name=mail", "action=cancel&all=1").submitDialog()
	stats := testutil.Must(q.Stats(t.Context()))
	f.setPolicy(func(action dashboard.Action, _ string) bool { return action.IsReadOnly() })
	progress.submitDialog().require(http.StatusForbidden)
	f.requireStats(q, stats)
}

// failingStore loses the reply to each JobControl after the first successCount.
type failingStore struct {
	bollard.Store
	successCount int
}

func (s *failingStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	if s.successCount--; s.successCount < 0 {
		return bollard.ErrOutcomeUnknown
	}
	return s.Store.JobControl(ctx, r)
}

func TestChangeState_StopsAtStoreFailure(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	q := f.newQueue("mail")
	for i := range 5 {
		f.createDeadJobs(q, "x", strconv.Itoa(i))
	}
	store := &failingStore{f.store, 2}
	f.store = store
	f.postForm("?view=queue&name=mail&state=dead", "action=retry&all=1").submitDialog().require(http.StatusServiceUnavailable, "2 jobs retried", "outcome unknown")
	testutil.AssertEqual(t, store.successCount, -1)
	testutil.AssertEqual(t, strings.Contains(f.log.String(), `WARN msg="dashboard change failed"`), true, f.log.String())
}

func TestChangeQueue_PausesResumesAndClears(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		const page = "?view=queue&name=mail"
		q := f.createEveryFeature("mail", "x")
		f.postForm(page, "action=pause").followRedirect().require(http.StatusOK, "The queue is paused.")
		f.requireStats(q, queue.Stats{Dead: 1, Paused: true})
		f.postForm(page, "action=resume").require(http.StatusSeeOther)
		confirmation := f.postForm(page, "action=clear").require(http.StatusOK, "removes 1 job (0 ready", "1 dead")
		f.requireStats(q, queue.Stats{Dead: 1})
		confirmation.submitDialog().followRedirect().require(http.StatusOK, "The queue is cleared.")
		f.requireStats(q, queue.Stats{})
	})
}

func TestChangeLimit_BlocksUnblocksAndResetsInScope(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		const page = "?view=limits&name=api&key=ann&scope=eu"
		l := testutil.Must(limiter.New(f.store, "api", limiter.SlidingWindow{Limit: 5, Window: time.Hour})).In("eu")
		testutil.Must(l.Allow(f.Context(), "ann"))
		f.getPage("?view=limits&name=api&key=ann").require(http.StatusOK, "no usage")
		f.postForm(page, "action=block&duration=90").require(http.StatusBadRequest, "such as 90m")
		f.postForm(page, "action=block&duration=+1H+30m").require(http.StatusOK, "in scope eu for 1h 30m").submitDialog().followRedirect().require(http.StatusOK, "blocked for 1h")
		testutil.AssertEqual(f, testutil.Must(l.Allow(f.Context(), "ann")).Blocked, true)
		f.postForm(page, "action=unblock").require(http.StatusSeeOther)
		testutil.AssertEqual(f, testutil.Must(l.Allow(f.Context(), "ann")).Remaining, 3)
		f.postForm(page, "action=reset").require(http.StatusOK, "Reset 1 key?").submitDialog().followRedirect().require(http.StatusOK, "no usage")
		testutil.AssertEqual(f, strings.Contains(f.log.String(), "=ann"), false, f.log.String())
	})
}

func TestForceRelease_SkipsNewHolder(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		const page = "?view=locks&name=orders&key=42"
		locker := testutil.Must(lock.New(f.store, "orders", lock.Options{TTL: time.Hour}))
		first := testutil.Must(locker.TryAcquire(f.Context(), "42"))
		confirmation := f.postForm(page, "action=force_release").require(http.StatusOK, "Force release 1 lease?")
		testutil.RequireNoError(f, first.Release(f.Context()))
		testutil.Must(locker.TryAcquire(f.Context(), "42", lock.Label("second")))
		confirmation.submitDialog().require(http.StatusConflict, "nothing was changed")
		f.getPage(page).require(http.StatusOK, "second holding exclusive")
		f.postForm(page, "action=force_release").submitDialog().followRedirect().require(http.StatusOK, "no holder and no waiter")
	})
}
