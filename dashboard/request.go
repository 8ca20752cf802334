package dashboard

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard/internal/errs"
)

// request is the state of one HTTP request. Only its own goroutine may call isAllowed.
type request struct {
	*handler
	writer      http.ResponseWriter
	httpRequest *http.Request
	ctx         context.Context

	// query identifies the view. It excludes the notice's parameters.
	query  url.Values
	notice string
	// section is the view action, and name is the queue, limiter or locker that it applies to.
	section Action
	name    string
	// grant is the permission under which the view is served, or zero if it is denied.
	grant     permission
	decisions map[permission]bool
}

type permission struct {
	Action Action
	Name   string
}

// typedParameter marks a query from a lookup form. Its values are trimmed and, if they are in
// double quotes, unquoted. That is how a page shows bytes that a text input cannot hold.
const typedParameter = "typed"

func newRequest(h *handler, w http.ResponseWriter, httpRequest *http.Request) *request {
	query := httpRequest.URL.Query()
	if query.Has(typedParameter) {
		for parameter := range query {
			value := strings.TrimSpace(query.Get(parameter))
			if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
				value = unquoted
			}
			if query.Set(parameter, value); value == "" {
				query.Del(parameter)
			}
		}
	}
	return &request{
		handler: h, writer: w, httpRequest: httpRequest, ctx: httpRequest.Context(),
		query: query, notice: extractNotice(query), name: query.Get("name"), decisions: map[permission]bool{},
	}
}

func (r *request) isAllowed(action Action, name string) bool {
	p := permission{action, name}
	allowed, isKnown := r.decisions[p]
	if !isKnown {
		allowed = r.options.Authorize(r.httpRequest, action, name)
		r.decisions[p] = allowed
	}
	return allowed
}

func (r *request) filterAllowedNames(action Action, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !r.isAllowed(action, name) })
}

// redirect does not use http.Redirect, which would resolve the query against a path that
// StripPrefix or a proxy has changed.
func (r *request) redirect(query url.Values) {
	r.writer.Header().Set("Location", "?"+query.Encode())
	r.writer.WriteHeader(http.StatusSeeOther)
}

// buildLink returns the URL of the current view, with the given parameter and value pairs. An
// empty value removes its parameter.
func (r *request) buildLink(pairs ...string) string {
	query := maps.Clone(r.query)
	for pair := range slices.Chunk(pairs, 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return "?" + query.Encode()
}

// maxCount bounds the job counts and offsets in a request.
const maxCount = 1_000_000_000_000

// parseNumber returns a parameter that is from 0 to maxValue. It is 0 if absent.
func parseNumber(values url.Values, parameter string, maxValue int64) (int64, error) {
	if !values.Has(parameter) {
		return 0, nil
	}
	value, err := strconv.ParseInt(values.Get(parameter), 10, 64)
	if err != nil || value < 0 || value > maxValue {
		return 0, errs.Invalidf("%s is %.40q; it must be an integer from 0 to %d", parameter, values.Get(parameter), maxValue)
	}
	return value, nil
}

// pageSize is the number of rows on a page of a list.
const pageSize = 50

// pager has the links of a list's other pages. A link is empty if there is no such page.
type pager struct{ First, Previous, Next string }

// newCursorPager returns the pager of a list that the "cursor" parameter positions.
func (r *request) newCursorPager(nextCursor string) (p pager) {
	if r.query.Get("cursor") != "" {
		p.First = r.buildLink("cursor", "")
	}
	if nextCursor != "" {
		p.Next = r.buildLink("cursor", nextCursor)
	}
	return p
}

// selectPage returns the page of items that starts at the "offset" parameter, or the last page if
// the list has become shorter than that.
func (r *request) selectPage[T any](items []T) (_ []T, p pager, _ error) {
	offset, err := parseNumber(r.query, "offset", maxCount)
	if offset >= int64(len(items)) {
		offset = int64(max(len(items)-1, 0) / pageSize * pageSize)
	}
	start, end := int(offset), min(int(offset)+pageSize, len(items))
	if start > 0 {
		p.Previous = r.buildLink("offset", strconv.Itoa(max(start-pageSize, 0)))
	}
	if end < len(items) {
		p.Next = r.buildLink("offset", strconv.Itoa(end))
	}
	return items[start:end], p, err
}
