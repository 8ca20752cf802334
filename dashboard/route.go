package dashboard

import (
	"cmp"
	"net/http"
)

// route is one value of the "view" parameter.
type route struct {
	// action is what Authorize must allow for the request's "name" parameter.
	action Action
	serve  func(*request) error
	// listNames returns the names that the view lists if it has no "name". It may be nil.
	listNames func(*request) []string
}

var routes = map[string]route{
	"":         {View, (*request).serveOverview, (*request).listQueueNames},
	"queue":    {View, (*request).serveQueue, nil},
	"job":      {View, (*request).serveJob, nil},
	"download": {View, (*request).serveDownload, nil},
	"limits":   {ViewLimit, (*request).serveLimits, func(r *request) []string { return r.options.Limiters }},
	"locks":    {ViewLock, (*request).serveLocks, func(r *request) []string { return r.options.Lockers }},
	"server":   {ViewServer, (*request).serveServer, nil},
}

func (r *request) serve() error {
	view := r.query.Get("view")
	selected, isKnown := routes[view]
	if view == "" || selected.action == ViewServer {
		r.name = ""
	}
	r.section = cmp.Or(selected.action, View)
	isAsset := r.query.Has("asset")
	if isAsset {
		// An asset has the permission of the page that links it.
		r.section, r.name, selected = Action(r.query.Get("grant")), r.query.Get("name"), route{}
	}
	if !r.section.IsReadOnly() || !r.authorizeView(selected) {
		return errForbidden
	}
	switch method := r.httpRequest.Method; {
	case method == http.MethodPost && isKnown && !isAsset:
		return r.serveChange()
	case method != http.MethodGet && method != http.MethodHead:
		r.writer.Header().Set("Allow", "GET, HEAD, POST")
		return &pageError{http.StatusMethodNotAllowed, "Method not allowed", "Views use GET, and changes use POST."}
	case isAsset:
		return r.serveAsset()
	case !isKnown:
		return errUnknownView
	case r.query.Has(typedParameter):
		r.query.Del(typedParameter)
		r.redirect(r.query)
		return nil
	}
	return selected.serve(r)
}

// authorizeView reports whether the request may see its view, and records the permission that
// allows it.
func (r *request) authorizeView(selected route) bool {
	if r.grantFirstAllowed(r.section, r.name) {
		return true
	}
	return r.name == "" && selected.listNames != nil && r.grantFirstAllowed(r.section, selected.listNames(r)...)
}

func (r *request) grantFirstAllowed(action Action, names ...string) bool {
	for _, name := range names {
		if r.isAllowed(action, name) {
			r.grant = permission{action, name}
			return true
		}
	}
	return false
}
