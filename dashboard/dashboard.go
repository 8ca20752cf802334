// Package dashboard is a web UI for the queues, rate limits and locks of a store.
//
// [New] returns an [http.Handler] that works under any path, with or without [http.StripPrefix].
// It has no authentication of its own: [Options.Authorize] decides what each request may do.
package dashboard

import (
	"log/slog"
	"net/http"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Action is what a request asks to do.
type Action string

// The actions. A change also needs the view action of its queue, limiter or locker.
const (
	// View reads a queue, with its jobs, their payloads and their results.
	View Action = "view"
	// ViewLimit reads the usage of a limiter's keys.
	ViewLimit Action = "view_limit"
	// ViewLock reads a locker's keys, holders and waiters.
	ViewLock Action = "view_lock"
	// ViewServer reads the servers' addresses and configuration. Its name is always empty.
	ViewServer Action = "view_server"

	// Retry, RunNow, Cancel and Delete change jobs of a queue.
	Retry  Action = "retry"
	RunNow Action = "run_now"
	Cancel Action = "cancel"
	Delete Action = "delete"

	// Pause, Resume and Clear change a queue.
	Pause  Action = "pause"
	Resume Action = "resume"
	Clear  Action = "clear"

	// Block, Unblock and Reset change a key of a limiter.
	Block   Action = "block"
	Unblock Action = "unblock"
	Reset   Action = "reset"

	// ForceRelease deletes the leases on a key of a locker.
	ForceRelease Action = "force_release"
)

var viewActions = []Action{View, ViewLimit, ViewLock, ViewServer}

// IsReadOnly reports whether the action changes nothing.
func (a Action) IsReadOnly() bool { return slices.Contains(viewActions, a) }

// Options configures a dashboard.
type Options struct {
	// Authorize reports whether r may perform action on the queue, limiter or locker called name.
	// It is required. It is asked for every request, and for each list entry and control on a page,
	// so it should be fast.
	//
	// The name is empty for the first page of a section. If that is denied, the page is still
	// served to a request that may view one of the names that it lists.
	Authorize func(r *http.Request, action Action, name string) bool
	// Redact, if set, returns what to show in place of a job's payload or result, in pages and
	// in downloads. It may modify its argument.
	Redact func(queue string, payload []byte) []byte
	// Limiters and Lockers are names to offer as links, since a store does not list them.
	// Any other name can still be entered.
	Limiters, Lockers []string
	// Logger receives a record for each change, with the request's context. The default is
	// [slog.Default].
	Logger *slog.Logger
}

type handler struct {
	store       bollard.Store
	options     Options
	crossOrigin http.CrossOriginProtection
}

// New returns the dashboard of s. It fails with ErrInvalid if o has no Authorize. It does no I/O.
func New(s bollard.Store, o Options) (http.Handler, error) {
	err := validate.Store(s)
	if err == nil && o.Authorize == nil {
		err = errs.Invalidf("Options.Authorize is nil; it must decide what each request may view and change")
	}
	if err != nil {
		return nil, errs.Wrap("dashboard.New", bollard.Key{}, err)
	}
	o.Limiters, o.Lockers = slices.Clone(o.Limiters), slices.Clone(o.Lockers)
	return &handler{store: s, options: o}, nil
}

var responseHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
	"X-Content-Type-Options":       "nosniff",
	"Cross-Origin-Resource-Policy": "same-origin",
	// With "no-referrer", a form would send "Origin: null", which CrossOriginProtection rejects.
	"Referrer-Policy": "same-origin",
	"Cache-Control":   "no-store",
}

// ServeHTTP selects a view by the query alone, and every link is only a query. So the handler need
// not know its path, and a name such as ".." is never a path segment that a browser would resolve.
func (h *handler) ServeHTTP(w http.ResponseWriter, httpRequest *http.Request) {
	for name, value := range responseHeaders {
		w.Header().Set(name, value)
	}
	r := newRequest(h, w, httpRequest)
	if err := r.serve(); err != nil {
		r.renderError(err)
	}
}
