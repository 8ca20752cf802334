package dashboard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"sync"
)

//go:embed templates
var templateFiles embed.FS

var loadTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(templateFunctions).ParseFS(templateFiles, "templates/*.html"))
})

var (
	//go:embed assets/dashboard.css
	stylesheet []byte
	//go:embed assets/dashboard.js
	script []byte
	//go:embed assets/icon.svg
	icon []byte

	assets = map[string]struct {
		contentType string
		content     []byte
	}{
		"css":  {"text/css; charset=utf-8", stylesheet},
		"js":   {"text/javascript; charset=utf-8", script},
		"icon": {"image/svg+xml", icon},
	}
	// getAssetVersion is part of each asset's URL, so that a browser can cache it indefinitely.
	getAssetVersion = sync.OnceValue(func() string {
		return fmt.Sprintf("%.6x", sha256.Sum256(slices.Concat(stylesheet, script, icon)))
	})
)

func (r *request) serveAsset() error {
	asset, ok := assets[r.query.Get("asset")]
	if !ok {
		return errUnknownView
	}
	r.writer.Header().Set("Content-Type", asset.contentType)
	if r.query.Get("version") == getAssetVersion() { // during a deploy, another replica may have linked it
		r.writer.Header().Set("Cache-Control", "private, max-age=31536000, immutable")
	}
	_, _ = r.writer.Write(asset.content) // it fails only if the client has disconnected
	return nil
}

// layout describes a page, apart from its content.
type layout struct {
	Title string
	// IsLive makes the page refresh itself.
	IsLive     bool
	statusCode int // zero means 200
}

type headerData struct {
	layout
	Navigation   []link
	Notice       string
	Grant        permission
	AssetVersion string
}

// link is one entry of a navigation bar or a row of tabs.
type link struct {
	Label, URL string
	IsCurrent  bool
}

func (r *request) listNavigationLinks() (links []link) {
	for _, section := range []struct {
		label, url string
		action     Action
		names      []string
	}{
		{"Queues", "?", View, nil},
		{"Limits", "?view=limits", ViewLimit, r.options.Limiters},
		{"Locks", "?view=locks", ViewLock, r.options.Lockers},
		{"Server", "?view=server", ViewServer, nil},
	} {
		if r.grant.Action == section.action || r.isAllowed(section.action, "") || len(r.filterAllowedNames(section.action, section.names)) > 0 {
			links = append(links, link{section.label, section.url, section.action == r.section})
		}
	}
	return links
}

// renderPage writes a whole page, or nothing if a template fails.
func (r *request) renderPage[T any](templateName string, l layout, data T) error {
	header := headerData{l, r.listNavigationLinks(), r.notice, r.grant, getAssetVersion()}
	if r.isAllowed(r.grant.Action, "") {
		header.Grant.Name = "" // so that all pages of a section share the cached assets
	}
	var page bytes.Buffer
	t := loadTemplates()
	err := cmp.Or(t.ExecuteTemplate(&page, "header", header), t.ExecuteTemplate(&page, templateName, data), t.ExecuteTemplate(&page, "footer", nil))
	if err != nil {
		return err
	}
	r.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.writer.WriteHeader(cmp.Or(l.statusCode, http.StatusOK))
	_, _ = page.WriteTo(r.writer) // it fails only if the client has disconnected
	return nil
}
