package session_test

import (
	"context"
	"sync"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// interruptedList calls interrupt before each page of an index but the first.
type interruptedList struct {
	bollard.Store
	interrupt func()
}

func (s interruptedList) ValueList(ctx context.Context, r bollard.ValueListRequest) (bollard.Page, error) {
	if r.Cursor != "" {
		s.interrupt()
	}
	return s.Store.ValueList(ctx, r)
}

func TestList_SurvivesRestart(t *testing.T) {
	t.Parallel()
	const sessions = 1500
	ctx, server := t.Context(), testserver.Start(t, testserver.Any)
	s, restartCount := openStore(t, server.URL("redis")+"?timeout=30s"), 0
	m := newWebManager(interruptedList{s, func() {
		server.Do("SAVE")
		server.Restart()
		testutil.WaitUntil(t, "the engine reconnects", func() bool { return s.Ping(ctx) == nil })
		restartCount++
	}})
	var wg sync.WaitGroup
	for range sessions {
		wg.Go(func() { assertAllMatch(t, nil, testutil.ErrorOf(m.Create(ctx, "ann", ""))) })
	}
	wg.Wait()
	if listed := len(testutil.Must(m.List(ctx, "ann"))); listed != sessions {
		t.Errorf("%d of %d sessions are listed", listed, sessions)
	}
	assertAllMatch(t, nil, m.RevokeAll(ctx, "ann"))
	if keyCount := len(server.ListKeys()); keyCount > 0 || restartCount < 2 {
		t.Errorf("%d keys remain, after %d restarts", keyCount, restartCount)
	}
}
