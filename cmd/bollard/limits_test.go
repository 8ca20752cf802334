package main

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func TestLimits_ShowBlockUnblockReset(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	l := testutil.Must(limiter.New(s.store, "api", limiter.SlidingWindow{Limit: 9, Window: time.Hour})).In("acme")
	testutil.Must(l.AllowN(t.Context(), "ann", 7))
	getStatus := func() limiter.Status { return testutil.Must(l.GetStatus(t.Context(), "ann")) }

	s.assertRun("limits show api ann --scope acme", 0, "SlidingWindow 1h0m0s 7")
	s.assertRun("limits show api ann", exitNotFound, "--scope")
	s.assertRun("limits show api ann --scope=", exitUsage, "scope has 0 bytes")
	s.assertRun("limits shwo api ann", exitUsage, "did you mean show")
	s.assertRun("limits block api ann 2 --scope acme --yes", exitUsage, "90m")

	s.assertRun("limits block api ann 2H --scope acme", exitNotConfirmed, "deny every call on key ann")
	testutil.RequireEqual(t, getStatus().BlockedFor, 0)
	s.assertRun("limits block api ann 2H --scope acme --yes", 0, "blocked")
	shown := decodeOutput[limitReport](t, s.run("limits", "show", "api", "ann", "--scope", "acme", "--json"))
	testutil.RequireEqual(t, shown.BlockedForSeconds > 7000 && shown.Rules[0].Used == 7 && shown.Scope == "acme", true, "the JSON report")

	s.assertRun("limits unblock api ann --scope acme", 0, "unblocked")
	s.assertRun("limits unblock api ann --scope acme", 0, "not blocked")
	testutil.RequireEqual(t, getStatus().BlockedFor, 0)
	s.assertRun("limits reset api ann --scope acme", exitNotConfirmed)
	testutil.RequireEqual(t, getStatus().Rules[0].Used, 7)
	s.withInput("y\n").assertRun("limits reset api ann --scope acme", 0, "reset")
	testutil.RequireEqual(t, getStatus().Rules[0].Used, 0)
}
