// Package doctor checks a store's servers, and suggests a fix for each finding.
package doctor

import (
	"context"
	"fmt"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
)

// Status is the severity of a finding.
type Status string

// The statuses.
const (
	StatusOK      Status = "ok"
	StatusUnknown Status = "unknown" // the server did not provide the information
	StatusWarning Status = "warning" // Bollard works, with a risk or a cost
	StatusProblem Status = "problem" // some feature does not work
)

// Finding is the result of one check on one node.
type Finding struct {
	Status Status       `json:"status"`
	Check  string       `json:"check"`
	Node   display.Text `json:"node,omitzero"`
	Detail display.Text `json:"detail"`
	Fix    display.Text `json:"fix,omitzero"`
}

func newFinding(s Status, format string, args ...any) Finding {
	return Finding{Status: s, Detail: display.Text(fmt.Sprintf(format, args...))}
}

func (f Finding) withFix(format string, args ...any) Finding {
	f.Fix = display.Text(fmt.Sprintf(format, args...))
	return f
}

type findings []Finding

func (fs *findings) add(check, node string, f Finding) {
	f.Check, f.Node = check, display.Text(node)
	*fs = append(*fs, f)
}

type urlContextKey struct{}

// WithStoreURL returns a context in which [RunChecks] also checks the TLS options of url, which a
// Store does not expose.
func WithStoreURL(ctx context.Context, url string) context.Context {
	return context.WithValue(ctx, urlContextKey{}, url)
}

// RunChecks inspects store. If no server replies, it returns the error and one finding about it.
func RunChecks(ctx context.Context, store bollard.Store) ([]Finding, error) {
	reply, err := store.Inspect(ctx, bollard.InspectRequest{})
	if err != nil {
		var fs findings
		fs.add("connection", "", CheckConnection(err))
		return fs, err
	}
	url, _ := ctx.Value(urlContextKey{}).(string)
	return checkServers(reply, url), nil
}

func checkServers(reply bollard.InspectReply, url string) (fs findings) {
	fs.add("topology", "", checkTopology(reply))
	if reply.Topology == bollard.TopologyMemory {
		return fs
	}
	fs.addTLSFinding(url)
	for _, p := range reply.Primaries {
		fs.add("connection", p.Addr, CheckConnection(p.Err))
		if p.Err != nil {
			continue
		}
		s := server{reply, p}
		fs.add("latency", p.Addr, s.checkLatency())
		fs.add("scripting", p.Addr, s.checkScripting())
		fs.add("channels", p.Addr, s.checkChannels())
		fs.add("tracking", p.Addr, s.checkTracking())
		for _, c := range infoChecks {
			f := newFinding(StatusUnknown, "INFO is denied").withFix("allow it with ACL SETUSER <user> +info, or check that %s", c.manualCheck)
			if p.Info != nil {
				f = c.check(s)
			}
			fs.add(c.name, p.Addr, f)
		}
	}
	return fs
}
