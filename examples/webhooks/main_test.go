package main

import (
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
)

func TestRun_DeliversInOrderAndFairly(t *testing.T) {
	var out strings.Builder
	testutil.RequireNoError(t, run(t.Context(), "memory://", &out))
	var tenants []string
	eventsByPath := map[string]string{}
	for line := range strings.Lines(out.String()) {
		path, event, _ := strings.Cut(line, " ")
		eventsByPath[path] += event
		tenants = append(tenants, strings.Split(path, "/")[1])
	}
	testutil.RequireEqual(t, eventsByPath["/acme/orders"], "created\nupdated: throttled\nupdated\ndeleted\n")
	for _, path := range []string{"/acme/invoices", "/acme/users", "/globex/orders"} {
		testutil.RequireEqual(t, eventsByPath[path], "created\nupdated\ndeleted\n", path)
	}
	// All of acme's events were enqueued first, and three of them were ready.
	testutil.RequireEqual(t, strings.Join(tenants[:2], " "), "acme globex")
}
