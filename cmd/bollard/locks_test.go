package main

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestLocks_ListShowRelease(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	l := testutil.Must(lock.New(s.store, "invoices", lock.Options{TTL: time.Hour}))
	s.assertRun("locks list invoices", exitOK, "no held key")
	held := testutil.Must(l.Acquire(t.Context(), "acme", lock.Label("web\x1b1")))
	testutil.Must(s.store.LeaseAcquire(t.Context(), bollard.LeaseRequest{
		Key: bollard.Key{Kind: bollard.KindLock, Name: "invoices", ID: "acme"}, Token: bollard.LeaseToken{1},
		Shared: true, Label: "report", TTL: time.Hour, HeartbeatInterval: time.Hour,
	}))

	s.assertRun("locks list invoices", exitOK, "acme")
	s.assertRun("locks show invoices acme", exitOK, "holding false", `web\x1b1`, "waiting true - - report")
	shown := decodeOutput[lockReport](t, s.run("locks", "show", "invoices", "acme", "--json"))
	testutil.RequireEqual(t, shown.Holders[0].Fence, held.Fence())
	s.assertRun("locks show invoices acne", exitNotFound, "no holder")
	s.assertRun("locks release invoices acne --yes", exitNotFound)

	s.assertRun("locks release invoices acme", exitNotConfirmed, "1 holder")
	testutil.RequireNoError(t, held.Extend(t.Context(), time.Hour))
	s.assertRun("locks release invoices acme --yes", exitOK, "released 1 lease")
	testutil.RequireErrorIs(t, held.Extend(t.Context(), time.Hour), lock.ErrNotHeld)
}
