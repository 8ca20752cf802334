package dashboard_test

import (
	"bytes"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
)

func TestNew_RequiresAuthorizeAndStore(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	testutil.RequireErrorContains(t, testutil.ErrorOf(dashboard.New(f.store, dashboard.Options{})), bollard.ErrInvalid, "Authorize")
	testutil.RequireErrorIs(t, testutil.ErrorOf(dashboard.New(nil, f.options)), bollard.ErrNoStore)
}

// createEveryFeature stores a queue, a limiter and a locker called name. Each has one entry, whose
// ID or key is also name.
func (f *fixture) createEveryFeature(name, payload string) *queue.Queue[string] {
	q := f.newQueue(name)
	f.createDeadJobs(q, payload, name)
	testutil.Must(testutil.Must(limiter.New(f.store, name, limiter.SlidingWindow{Limit: 5, Window: time.Hour})).Allow(f.Context(), name))
	testutil.Must(testutil.Must(lock.New(f.store, name, lock.Options{TTL: time.Hour})).TryAcquire(f.Context(), name, lock.Label(name)))
	f.options.Limiters, f.options.Lockers = append(f.options.Limiters, name), append(f.options.Lockers, name)
	return q
}

func TestAuthorize_DeniesEveryRequest(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	f.createEveryFeature("mail", "x")
	pages := f.crawlPages()
	f.setPolicy(func(dashboard.Action, string) bool { return false })
	for _, page := range append(pages, f.getPage("?view=unknown"), f.getPage("?view=server&asset=css&grant=retry")) {
		if text := f.getPage(page.url).require(http.StatusForbidden).getText(); strings.Contains(text, "mail") {
			t.Errorf("%s shows %s", page.url, text)
		}
	}
}

func TestAuthorize_ListsOmitDeniedNames(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	f.createEveryFeature("mail", "x")
	f.createEveryFeature("payroll", "x")
	allPages := f.crawlPages()
	for _, policy := range []func(dashboard.Action, string) bool{
		func(_ dashboard.Action, name string) bool { return name != "payroll" },
		func(_ dashboard.Action, name string) bool { return name == "mail" },
	} {
		f.setPolicy(policy)
		f.getPage("?").require(http.StatusOK, "mail", "Limits", "Locks", "1 of 1 listed")
		for _, page := range f.crawlPages() {
			if strings.Contains(page.Body.String(), "payroll") {
				t.Errorf("%s shows the denied name", page.url)
			}
		}
		for _, page := range allPages {
			if strings.Contains(page.url, "name=payroll") {
				f.getPage(page.url).require(http.StatusForbidden)
			}
		}
	}
}

// changeTargets has the page on which createEveryFeature("mail", ...) offers each change.
var changeTargets = map[dashboard.Action]string{
	dashboard.Retry: "?view=job&name=mail&id=mail", dashboard.Delete: "?view=job&name=mail&id=mail",
	dashboard.Cancel: "?view=job&name=mail&id=delayed", dashboard.RunNow: "?view=job&name=mail&id=delayed",
	dashboard.Pause: "?view=queue&name=mail", dashboard.Clear: "?view=queue&name=mail", dashboard.Resume: "?view=queue&name=paused",
	dashboard.Block: "?view=limits&name=mail&key=mail", dashboard.Unblock: "?view=limits&name=mail&key=mail", dashboard.Reset: "?view=limits&name=mail&key=mail",
	dashboard.ForceRelease: "?view=locks&name=mail&key=mail",
}

func TestChange_NeedsItsOwnActionPostAndSameOrigin(t *testing.T) {
	t.Parallel()
	for action, target := range changeTargets {
		f := newMemoryFixture(t)
		testutil.Must(f.createEveryFeature("mail", "x").Enqueue(t.Context(), "x", queue.ID("delayed"), queue.Delay(time.Hour)))
		testutil.RequireNoError(t, f.newQueue("paused").Pause(t.Context()))
		testutil.RequireNoError(t, testutil.Must(limiter.NewAdmin(f.store, "mail")).Block(t.Context(), "mail", time.Hour))
		form := "confirmed=1&duration=1h&fence=9000000000000000000&action=" + string(action)

		f.setPolicy(func(asked dashboard.Action, _ string) bool { return asked != action })
		testutil.AssertEqual(t, slices.Contains(f.getPage(target).findAll(actionPattern), string(action)), false, "denied control is shown")
		f.postForm(target, form).require(http.StatusForbidden)

		f.setPolicy(func(asked dashboard.Action, _ string) bool { return asked == action || asked.IsReadOnly() })
		testutil.AssertEqual(t, strings.Join(f.getPage(target+"&"+form).findAll(actionPattern), ","), string(action), "controls")
		for header, value := range map[string]string{"Sec-Fetch-Site": "cross-site", "Origin": "https://other.example"} {
			r := newFormRequest(target, form)
			r.Header.Set(header, value)
			f.sendRequest(r).require(http.StatusForbidden, "dashboard's own pages")
		}
		f.sendRequest(httptest.NewRequest(http.MethodDelete, "/"+target+"&"+form, nil)).require(http.StatusMethodNotAllowed)
		f.postForm("?view=server", form).require(http.StatusBadRequest)
		testutil.AssertEqual(t, strings.Contains(f.log.String(), "applied"), false, f.log.String())

		f.postForm(target, form).require(http.StatusSeeOther)
		testutil.AssertEqual(t, strings.Count(f.log.String(), `applied" action=`+string(action)), 1, f.log.String())
	}
}

func TestHeaders_ForbidInlineScriptAndFraming(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	f.createEveryFeature("mail", "<html>")
	for _, page := range append(f.crawlPages(), f.getPage("?view=unknown")) {
		header := page.Header()
		if policy := header.Get("Content-Security-Policy"); !strings.Contains(policy, "script-src 'self';") || !strings.Contains(policy, "frame-ancestors 'none'") {
			t.Errorf("%s has the policy %q", page.url, policy)
		}
		testutil.AssertEqual(t, header.Get("X-Content-Type-Options"), "nosniff")
		testutil.AssertEqual(t, header.Get("Cache-Control") == "no-store", !strings.Contains(page.url, "asset="), page.url)
		if strings.Contains(page.url, "view=download") {
			testutil.AssertEqual(t, header.Get("Content-Type")+", "+header.Get("Content-Disposition"), "application/octet-stream, attachment; filename=payload.bin")
		}
	}
}

func TestPages_ShowAnyNameAsText(t *testing.T) {
	runOnEachEngine(t, func(f *fixture) {
		for _, name := range []string{"a/b", "..", "100%25 +&#?=", `"><img src=x>`, "\xff\xfe", "a\r\nb\x00", " padded ", "abc\u202edef", "鍵🔑"} {
			q, escaped := f.createEveryFeature(name, name), url.QueryEscape(name)
			testutil.AssertEqual(f, f.getPage("?view=download&part=payload&name="+escaped+"&id="+escaped).Body.String(), name)
			typed := url.QueryEscape(" " + strconv.Quote(name) + " ")
			f.getPage("?typed=1&view=limits&scope=&name="+typed+"&key="+typed).followRedirect().require(http.StatusOK, "SlidingWindow 1h 1")
			f.postForm("?view=queue&state=dead&name="+escaped, "action=retry&id="+url.QueryEscape(escaped)).followRedirect().require(http.StatusOK, "1 job retried.")
			f.requireStats(q, queue.Stats{Ready: 1})
		}
		jobPageCount := 0
		for _, page := range f.crawlPages() {
			body := page.Body.String()
			if strings.Contains(page.url, "view=job") {
				jobPageCount++
			}
			isUnprintable := func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf) }
			if !strings.Contains(page.url, "view=download") && (strings.Contains(body, "<img src=x") || !utf8.ValidString(body) || strings.ContainsFunc(body, isUnprintable)) {
				f.Errorf("%s has unescaped text: %q", page.url, body)
			}
		}
		testutil.AssertEqual(f, jobPageCount, 9, "job pages")
	})
}

func TestRedact_AppliesEverywhere(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	q := f.createEveryFeature("mail", `{"card":"secret"}`)
	testutil.Must(q.Enqueue(t.Context(), "x", queue.ID("done")))
	job := testutil.Must(q.Claim(t.Context(), 1))[0]
	testutil.RequireNoError(t, errors.Join(job.SetResult("secret result"), job.Complete(t.Context())))
	f.options.Redact = func(queueName string, payload []byte) []byte {
		return bytes.ReplaceAll(payload, []byte("secret"), []byte("redacted-"+queueName))
	}
	views := map[string]bool{}
	for _, page := range f.crawlPages() {
		testutil.AssertEqual(t, strings.Contains(page.Body.String(), "secret"), false, page.url)
		if strings.Contains(page.Body.String(), "redacted-mail") {
			views[testutil.Must(url.ParseQuery(page.url[1:])).Get("view")] = true
		}
	}
	testutil.AssertEqual(t, views["queue"] && views["job"] && views["download"], true, "the redacted payload is shown")
	f.getPage("?view=job&name=mail&id=done").require(http.StatusOK, "redacted-mail result")
	f.getPage("?view=download&name=mail&id=done&part=result").require(http.StatusOK, "redacted-mail result")
}

func TestParameters_AreBounded(t *testing.T) {
	t.Parallel()
	f := newMemoryFixture(t)
	q := f.createEveryFeature("mail", "x")
	const deadJobs = "?view=queue&name=mail&state=dead"
	for _, number := range []string{"-1", "1e3", "", "99999999999999999999", "9223372036854775807"} {
		f.getPage("?view=locks&name=mail&offset="+number).require(http.StatusBadRequest, "offset")
		f.postForm(deadJobs, "action=delete&all=1&confirmed=1&total="+number).require(http.StatusBadRequest, "total")
		f.postForm(deadJobs, "action=delete&all=1&confirmed=1&total=1&changed="+number).require(http.StatusBadRequest, "changed")
	}
	f.getPage("?view=locks&name=mail&offset=1000000").require(http.StatusOK, "First holder")
	f.getPage(deadJobs+"&cursor=x").require(http.StatusBadRequest, "cursor")
	f.getPage("?view=queue&name=mail&state=failed").require(http.StatusBadRequest, "state")
	f.getPage("?view=queue&name=mail&tab=other").require(http.StatusNotFound)
	f.getPage("?view=queue&name="+strings.Repeat("x", 257)).require(http.StatusBadRequest, "257 bytes")
	f.postForm(deadJobs, "action=retry").require(http.StatusBadRequest, "selected jobs is 0")
	f.postForm(deadJobs, "action=retry"+strings.Repeat("&id=mail", 51)).require(http.StatusBadRequest, "selected jobs is 51")
	f.postForm(deadJobs, "action=retry&id="+strings.Repeat("x", 5<<20)).require(http.StatusBadRequest, "too large")
	f.postForm(deadJobs, "action=cancel&all=1").require(http.StatusBadRequest, "does not apply to dead jobs")
	f.requireStats(q, queue.Stats{Dead: 1})
}
