package dashboard

import (
	"net/http"

	"github.com/bollard-go/bollard/internal/doctor"
)

// nodeFindings has the findings about one primary, or about the whole store if Node is empty.
type nodeFindings struct {
	Node     string
	Findings []doctor.Finding
}

// serveServer is not live unless the store is down, because the checks take many round trips.
func (r *request) serveServer() error {
	findings, err := doctor.RunChecks(r.ctx, r.store)
	l := layout{Title: "Server"}
	if err != nil { // a finding describes it
		l.IsLive, l.statusCode = true, http.StatusServiceUnavailable
	}
	var nodes []nodeFindings
	for i, finding := range findings {
		if i == 0 || finding.Node != findings[i-1].Node {
			nodes = append(nodes, nodeFindings{Node: string(finding.Node)})
		}
		last := &nodes[len(nodes)-1]
		last.Findings = append(last.Findings, finding)
	}
	return r.renderPage("server", l, nodes)
}
