package browsertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// browserCtx is the browser that all tests share. It is nil if none is installed.
var browserCtx context.Context

func TestMain(m *testing.M) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("BOLLARD_CHROMIUM"), "chromium"))
	if err == nil {
		// The driver adds --no-sandbox only for root, for whom Chromium requires it.
		allocatorCtx, cancel := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
			chromedp.StartTimeout(time.Minute))...)
		defer cancel()
		browserCtx, cancel = chromedp.NewContext(allocatorCtx)
		defer cancel()
		if err := chromedp.Do(browserCtx); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// controlledStore lets a test interrupt the dashboard's calls.
type controlledStore struct {
	bollard.Store
	isDown atomic.Bool
	// controlPermits limits the calls of JobControl, if it is not nil: each receives from it.
	controlPermits chan struct{}
}

func (s *controlledStore) QueueGet(ctx context.Context, r bollard.QueueGetRequest) (bollard.QueueGetReply, error) {
	if s.isDown.Load() {
		return bollard.QueueGetReply{}, bollard.ErrUnavailable
	}
	return s.Store.QueueGet(ctx, r)
}

func (s *controlledStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	if s.controlPermits != nil {
		select {
		case <-s.controlPermits:
		case <-ctx.Done():
			return bollard.ErrUnavailable
		}
	}
	return s.Store.JobControl(ctx, r)
}

// tab is one browser tab on a new dashboard.
type tab struct {
	*testing.T
	ctx     context.Context
	baseURL string
	store   *controlledStore
}

// runOnEachMount runs test at the root, and under a path that has no trailing slash and is stripped.
func runOnEachMount(t *testing.T, test func(*tab)) {
	t.Run("root", func(t *testing.T) { test(openTab(t, "/")) })
	t.Run("subpath", func(t *testing.T) { test(openTab(t, "/admin/jobs")) })
}

func openTab(t *testing.T, path string) *tab {
	if browserCtx == nil {
		t.Skip("chromium is not on the PATH, and BOLLARD_CHROMIUM names no browser")
	}
	store := &controlledStore{Store: memory.New(memory.Options{})}
	mux := http.NewServeMux()
	mux.Handle(path, http.StripPrefix(path, testutil.Must(dashboard.New(store, dashboard.Options{
		Authorize: func(*http.Request, dashboard.Action, string) bool { return true },
		Limiters:  []string{"api"}, Lockers: []string{"orders"}, Logger: slog.New(slog.DiscardHandler),
	}))))
	server := httptest.NewServer(mux)
	ctx, closeTab := chromedp.NewContext(browserCtx)
	b := &tab{t, ctx, server.URL + path, store}
	b.runActions()

	var listener sync.WaitGroup
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if text := message.String(); message.IsException() || strings.Contains(text, "Content Security Policy") {
				t.Errorf("the browser's console has: %s", text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listener.Wait()
		server.CloseClientConnections()
		server.Close()
		_ = store.Close()
	})
	return b
}

func (b *tab) runActions(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testutil.RequireNoError(b, chromedp.Do(b.ctx, actions...))
}

func (b *tab) evaluateScript[T any](script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	testutil.RequireNoError(b, err)
	return value
}

// waitForScript waits until the page has loaded and condition is true. An evaluation fails while
// the page navigates, so errors are retried.
func (b *tab) waitForScript(condition string) {
	b.Helper()
	testutil.WaitUntil(b, condition, func() bool {
		isTrue, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return isTrue
	})
}

// waitForText waits until the visible text, with its white space collapsed, has each substring.
func (b *tab) waitForText(substrings ...string) {
	b.Helper()
	for _, substring := range substrings {
		b.waitForScript(fmt.Sprintf(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, substring))
	}
}

func (b *tab) openPage(query string) {
	b.Helper()
	b.runActions(chromedp.Navigate(b.baseURL + query))
}

// clickElement clicks, with the mouse, the element that a JavaScript expression returns.
func (b *tab) clickElement(expression string) {
	b.Helper()
	b.waitForScript(expression)
	center := b.evaluateScript[[2]float64](`{
		const element = ` + expression + `;
		element.scrollIntoView({block: "nearest"});
		const box = element.getBoundingClientRect();
		[box.x + box.width / 2, box.y + box.height / 2] }`)
	b.runActions(chromedp.MouseClickXY(center[0], center[1]))
}

// clickControl clicks the first link or button whose text starts with label. An open dialog has priority.
func (b *tab) clickControl(label string) {
	b.Helper()
	b.clickElement(fmt.Sprintf(`[...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button:enabled")].find(e => e.textContent.startsWith(%q))`, label))
}

func (b *tab) clickSelector(selector string) {
	b.Helper()
	b.clickElement(fmt.Sprintf("document.querySelector(%q)", selector))
}

func (b *tab) typeText(selector, text string) {
	b.Helper()
	b.clickSelector(selector)
	b.runActions(chromedp.KeyEvent(text))
}

// refreshNow turns the live refresh off and on, which refreshes without the timer's delay.
func (b *tab) refreshNow() {
	b.evaluateScript[bool](`document.getElementById("live").click(); document.getElementById("live").click(); true`)
}

func (b *tab) newQueue(name string) *queue.Queue[string] {
	return testutil.Must(queue.New[string](b.store.Store, name, queue.Options{MaxAttempts: 1}))
}

// createDeadJobs adds dead jobs to a queue that has no ready one.
func (b *tab) createDeadJobs(q *queue.Queue[string], ids ...string) {
	for _, id := range ids {
		testutil.Must(q.Enqueue(b.Context(), `{"id":9007199254740993}`, queue.ID(id), queue.Metadata(map[string]string{"tenant": "acme"})))
		testutil.RequireNoError(b, testutil.Must(q.Claim(b.Context(), 1))[0].Fail(b.Context(), errors.New("mailbox is full")))
	}
}

func (b *tab) requireStats(q *queue.Queue[string], expected queue.Stats) {
	b.Helper()
	testutil.RequireEqual(b, testutil.Must(q.Stats(b.Context())), expected)
}
