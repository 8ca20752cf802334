package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// BenchmarkPages compares a small and a large store that both fill each page.
func BenchmarkPages(b *testing.B) {
	for _, size := range []struct{ queueCount, jobCount int }{{25, 1000}, {1000, 1_000_000}} {
		store := testutil.Must(engine.Open(testserver.Start(b, testserver.Any).URL("redis") + "?timeout=20s"))
		var q *queue.Queue[string]
		for i := size.queueCount; i > 0; i-- {
			q = testutil.Must(queue.New[string](store, fmt.Sprintf("q%04d", i), queue.Options{}))
			testutil.Must(q.Enqueue(b.Context(), "x", queue.Delay(time.Hour)))
		}
		ids := testutil.Must(q.EnqueueMany(b.Context(), slices.Repeat([]string{`{"to":"ann@example.com"}`}, size.jobCount)))
		handler := testutil.Must(dashboard.New(store, dashboard.Options{Authorize: func(*http.Request, dashboard.Action, string) bool { return true }}))
		for _, page := range []struct{ name, query string }{
			{"overview", ""}, {"attention", "filter=attention"}, {"queue", "view=queue&name=q0001"},
			{"job", "view=job&name=q0001&id=" + url.QueryEscape(ids[len(ids)/2])},
		} {
			b.Run(fmt.Sprintf("queues=%d/jobs=%d/%s", size.queueCount, size.jobCount, page.name), func(b *testing.B) {
				for b.Loop() {
					recorder := httptest.NewRecorder()
					handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/?"+page.query, nil))
					testutil.RequireEqual(b, recorder.Code, http.StatusOK)
				}
			})
		}
		testutil.RequireNoError(b, store.Close())
	}
}
