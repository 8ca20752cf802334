package dashboard

import (
	"errors"
	"net/http"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
)

// pageError is an error with the text of its page.
type pageError struct {
	statusCode    int
	Title, Advice string
}

func (e *pageError) Error() string { return e.Title + ". " + e.Advice }

var (
	errForbidden   = &pageError{http.StatusForbidden, "Not allowed", "You do not have permission for this page or action."}
	errUnknownView = &pageError{http.StatusNotFound, "No such page", "The dashboard has no view with this URL."}
)

// storeErrorPages gives the page of each error that a feature can return. The first match is used.
var storeErrorPages = []struct {
	target error
	page   pageError
}{
	{bollard.ErrOutcomeUnknown, pageError{http.StatusServiceUnavailable, "The store did not reply",
		"If you made a change, it may or may not have been applied. Check the state before you repeat it."}},
	{bollard.ErrUnavailable, pageError{http.StatusServiceUnavailable, "The store is unavailable",
		"Check that the server is running and reachable. The Server page, or bollard doctor, suggests a fix."}},
	{bollard.ErrClosed, pageError{http.StatusServiceUnavailable, "The store is closed", "The process that serves this dashboard is probably shutting down."}},
	{bollard.ErrInvalid, pageError{http.StatusBadRequest, "The request is not valid", "Correct the value that the message names."}},
	{bollard.ErrCorrupt, pageError{http.StatusInternalServerError, "The stored data cannot be read",
		"Another program, or a newer version of Bollard, may use the same prefix."}},
}

type errorPage struct {
	*pageError
	Cause string
	Back  link
}

func newErrorPage(err error) errorPage {
	if known, ok := errors.AsType[*pageError](err); ok {
		return errorPage{pageError: known}
	}
	for _, entry := range storeErrorPages {
		if errors.Is(err, entry.target) {
			return errorPage{pageError: &entry.page, Cause: display.FormatError(err)}
		}
	}
	return errorPage{pageError: &pageError{http.StatusInternalServerError, "The request failed", "Try again."}, Cause: display.FormatError(err)}
}

func (r *request) renderError(err error) {
	page := newErrorPage(err)
	isPost := r.httpRequest.Method == http.MethodPost
	switch {
	case isPost:
		page.Back = link{Label: "Back", URL: r.buildLink()}
	case r.query.Get("view") == "job" && r.isAllowed(View, r.name):
		page.Back = link{Label: "Back to the queue", URL: "?" + newQueueQuery(r.name).Encode()}
	}
	// Without any permission, the request may not load the stylesheet either.
	hasGrant := r.grant != permission{} || r.grantFirstAllowed(View, "")
	l := layout{Title: page.Title, IsLive: !isPost && page.statusCode == http.StatusServiceUnavailable, statusCode: page.statusCode}
	if !hasGrant || r.renderPage("error", l, page) != nil {
		http.Error(r.writer, page.Error(), page.statusCode)
	}
}
