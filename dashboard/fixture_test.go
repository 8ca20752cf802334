package dashboard_test

import (
	"errors"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// fixture calls the handler directly. Tests may change options between requests.
type fixture struct {
	*testing.T
	store   bollard.Store
	options dashboard.Options
	log     strings.Builder
}

func newFixture(t *testing.T, store bollard.Store) *fixture {
	t.Cleanup(func() { _ = store.Close() })
	f := &fixture{T: t, store: store}
	f.options.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.setPolicy(func(dashboard.Action, string) bool { return true })
	return f
}

func newMemoryFixture(t *testing.T) *fixture { return newFixture(t, memory.New(memory.Options{})) }

func runOnEachEngine(t *testing.T, test func(*fixture)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { test(newMemoryFixture(t)) })
	for _, scheme := range []string{"redis", "valkey"} {
		t.Run(scheme, func(t *testing.T) {
			test(newFixture(t, testutil.Must(engine.Open(testserver.Start(t, testserver.Any).URL(scheme)+"?timeout=20s"))))
		})
	}
}

func (f *fixture) setPolicy(isAllowed func(action dashboard.Action, name string) bool) {
	f.options.Authorize = func(_ *http.Request, action dashboard.Action, name string) bool { return isAllowed(action, name) }
}

func (f *fixture) newQueue(name string) *queue.Queue[string] {
	return testutil.Must(queue.New[string](f.store, name, queue.Options{MaxAttempts: 1}))
}

// createDeadJobs adds dead jobs to a queue that has no ready one.
func (f *fixture) createDeadJobs(q *queue.Queue[string], payload string, ids ...string) {
	for _, id := range ids {
		testutil.Must(q.Enqueue(f.Context(), payload, queue.ID(id), queue.Group(id), queue.OrderKey(id), queue.Metadata(map[string]string{id: id})))
		testutil.RequireNoError(f, testutil.Must(q.Claim(f.Context(), 1))[0].Fail(f.Context(), errors.New("rejected "+id)))
	}
}

func (f *fixture) requireStats(q *queue.Queue[string], expected queue.Stats) {
	f.Helper()
	testutil.RequireEqual(f, testutil.Must(q.Stats(f.Context())), expected)
}

type response struct {
	*httptest.ResponseRecorder
	fixture *fixture
	url     string
}

func (f *fixture) sendRequest(r *http.Request) response {
	recorder := httptest.NewRecorder()
	testutil.Must(dashboard.New(f.store, f.options)).ServeHTTP(recorder, r)
	return response{recorder, f, "?" + r.URL.RawQuery}
}

func (f *fixture) getPage(query string) response {
	return f.sendRequest(httptest.NewRequest(http.MethodGet, "/"+query, nil))
}

func newFormRequest(query, form string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/"+query, strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return r
}

func (f *fixture) postForm(query, form string) response {
	return f.sendRequest(newFormRequest(query, form))
}

var (
	tagPattern    = regexp.MustCompile(`<[^>]*>`)
	linkPattern   = regexp.MustCompile(`(?:href|src)="(\?[^"]*)"`)
	nextPattern   = regexp.MustCompile(`rel="next" href="([^"]*)"`)
	fieldPattern  = regexp.MustCompile(`<(?:input type="hidden"|button) name="([^"]*)" value="([^"]*)"`)
	actionPattern = regexp.MustCompile(`<button name="action" value="([^"]*)"`)
)

// getText returns the page's text, with a space in place of each tag.
func (r response) getText() string {
	return strings.Join(strings.Fields(html.UnescapeString(tagPattern.ReplaceAllString(r.Body.String(), " "))), " ")
}

func (r response) findAll(pattern *regexp.Regexp) (values []string) {
	for _, match := range pattern.FindAllStringSubmatch(r.Body.String(), -1) {
		values = append(values, html.UnescapeString(match[1]))
	}
	return values
}

func (r response) require(statusCode int, substrings ...string) response {
	r.fixture.Helper()
	text := r.getText()
	for _, substring := range append(substrings, "") {
		if r.Code != statusCode || !strings.Contains(text, substring) {
			r.fixture.Fatalf("%.200s: expected status %d and %q, actual status %d and: %.2000s", r.url, statusCode, substring, r.Code, text)
		}
	}
	return r
}

// submitDialog submits the form of a confirmation or a progress page.
func (r response) submitDialog() response {
	form := url.Values{}
	for _, match := range fieldPattern.FindAllStringSubmatch(r.Body.String(), -1) {
		form.Add(match[1], html.UnescapeString(match[2]))
	}
	return r.fixture.postForm(r.url, form.Encode())
}

func (r response) followRedirect() response {
	r.fixture.Helper()
	return r.fixture.getPage(r.require(http.StatusSeeOther).Header().Get("Location"))
}

// crawlPages returns the response of every URL that is reachable from the overview, for one chart period.
func (f *fixture) crawlPages() (responses []response) {
	f.Helper()
	isVisited := map[string]bool{"": true}
	for pending := []string{"?"}; len(pending) > 0; pending = pending[1:] {
		page := f.getPage(pending[0]).require(http.StatusOK)
		responses = append(responses, page)
		if !strings.HasPrefix(page.Header().Get("Content-Type"), "text/html") {
			continue
		}
		for _, link := range page.findAll(linkPattern) {
			query := testutil.Must(url.ParseQuery(link[1:]))
			query.Del("period") // it would double the number of queue pages
			if key := query.Encode(); !isVisited[key] {
				isVisited[key], pending = true, append(pending, link)
			}
		}
	}
	return responses
}
