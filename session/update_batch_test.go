package session_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

// slowWriteStore delays each write by a second, and counts them.
type slowWriteStore struct {
	bollard.Store
	count *atomic.Int64
}

func (s slowWriteStore) ValuePut(ctx context.Context, r bollard.ValuePutRequest) (bool, error) {
	s.count.Add(1)
	time.Sleep(time.Second)
	return s.Store.ValuePut(ctx, r)
}

// contentionFixture is a session with conflicting updates. A batch's write is in progress and
// completes in half a second, so updates that start now share the next batch.
type contentionFixture struct {
	sync.WaitGroup
	store           *memory.Store
	m, otherProcess *session.Manager[string]
	token           string
	writes          atomic.Int64
}

func newAppender(text string) func(*string) error {
	return func(data *string) error {
		*data += text
		return nil
	}
}

func (c *contentionFixture) startUpdate(ctx context.Context, t *testing.T, change func(*string) error, result error) {
	c.Go(func() { assertAllMatch(t, result, c.m.Update(ctx, c.token, change)) })
	synctest.Wait()
}

func TestUpdate_BatchesConflictingCalls(t *testing.T) {
	t.Parallel()
	rejection := errors.New("rejected")
	for name, test := range map[string]func(*testing.T, *contentionFixture) (data string){
		"they share one write": func(t *testing.T, c *contentionFixture) string {
			before := c.writes.Load()
			for range 50 {
				c.startUpdate(t.Context(), t, newAppender("a"), nil)
			}
			if c.Wait(); c.writes.Load() != before+1 {
				t.Errorf("%d writes", c.writes.Load()-before)
			}
			return strings.Repeat("a", 50)
		},
		"a change that fails or panics is not applied, and affects no other": func(t *testing.T, c *contentionFixture) string {
			c.startUpdate(t.Context(), t, newAppender("a"), nil)
			c.startUpdate(t.Context(), t, func(data *string) error { *data = ""; return rejection }, rejection)
			c.Go(func() {
				defer func() { assertAllMatch(t, rejection, recover().(error)) }()
				_ = c.m.Update(t.Context(), c.token, func(*string) error { panic(rejection) })
			})
			c.startUpdate(t.Context(), t, newAppender("a"), nil)
			return "aa"
		},
		"a call canceled before its change is not applied, and one canceled after it may be": func(t *testing.T, c *contentionFixture) string {
			early, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			late, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			c.startUpdate(early, t, newAppender("early"), bollard.ErrUnavailable)
			c.startUpdate(late, t, newAppender("a"), bollard.ErrOutcomeUnknown)
			c.startUpdate(t.Context(), t, newAppender("a"), nil)
			c.Wait()
			return "aa"
		},
		"all retry if another process writes first, even one whose change failed": func(t *testing.T, c *contentionFixture) string {
			var added, rejected atomic.Bool
			c.startUpdate(t.Context(), t, func(data *string) error {
				added.Store(true)
				return newAppender("a")(data)
			}, nil)
			c.startUpdate(t.Context(), t, func(data *string) error {
				if strings.HasSuffix(*data, ".a") {
					rejected.Store(true)
					return rejection
				}
				return nil
			}, nil)
			time.Sleep(time.Second)
			assertAllMatch(t, nil, c.otherProcess.Update(t.Context(), c.token, newAppender("b")))
			if !added.Load() || !rejected.Load() {
				t.Error("the batch had not started")
			}
			return "ba"
		},
		"a slow change blocks no other, and is stored once": func(t *testing.T, c *contentionFixture) string {
			shortCtx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			c.startUpdate(shortCtx, t, newAppender("a"), nil)
			c.startUpdate(t.Context(), t, func(data *string) error {
				time.Sleep(time.Minute)
				return newAppender("slow")(data)
			}, nil)
			c.startUpdate(shortCtx, t, newAppender("a"), nil)
			c.Wait()
			return "aaslow"
		},
		"all get the error of a failed write": func(t *testing.T, c *contentionFixture) string {
			c.startUpdate(t.Context(), t, newAppender("a"), bollard.ErrUnavailable)
			c.startUpdate(t.Context(), t, newAppender("a"), bollard.ErrUnavailable)
			time.Sleep(time.Second)
			c.store.SetError(errors.New("down"))
			c.Wait()
			c.store.SetError(nil)
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := &contentionFixture{store: memory.New(memory.Options{})}
				defer c.store.Close()
				c.m, c.otherProcess = newWebManager(slowWriteStore{c.store, &c.writes}), newWebManager(c.store)
				c.token = testutil.Must(c.otherProcess.Create(t.Context(), "ann", ""))
				c.startUpdate(t.Context(), t, newAppender("."), nil)
				c.startUpdate(t.Context(), t, newAppender("."), nil)
				time.Sleep(1500 * time.Millisecond)
				data := ".." + test(t, c)
				c.Wait()
				if actual := testutil.Must(c.m.Get(t.Context(), c.token)).Data; actual != data {
					t.Errorf("the data is %q, expected %q", actual, data)
				}
			})
		})
	}
}

func TestSCSStore_BatchesConflictingCommits(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, store, writes := t.Context(), memory.New(memory.Options{}), new(atomic.Int64)
		defer store.Close()
		s := testutil.Must(session.NewSCSStore(slowWriteStore{store, writes}, "web", session.SCSOptions{}))
		assertAllMatch(t, nil, s.CommitCtx(ctx, "token", []byte("first"), time.Now().Add(time.Minute)))
		const commits = 20
		var wg sync.WaitGroup
		for range commits {
			wg.Go(func() { assertAllMatch(t, nil, s.CommitCtx(ctx, "token", []byte("later"), time.Now().Add(time.Hour))) })
		}
		wg.Wait()
		time.Sleep(59 * time.Minute)
		if data, _, err := s.FindCtx(ctx, "token"); string(data) != "later" || writes.Load() > 2*commits {
			t.Errorf("actual %q, %v, after %d writes", data, err, writes.Load())
		}
	})
}

func TestSet_BatchesConflictingCalls(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const token, callerCount = "a caller-supplied token", 50
		store := slowWriteStore{memory.New(memory.Options{}), new(atomic.Int64)}
		defer store.Close()
		m := testutil.Must(session.New[int](store, "web", session.Options{}))
		testutil.RequireNoError(t, m.Set(t.Context(), token, "ann", -1))
		original, start := testutil.Must(m.Get(t.Context(), token)), time.Now()

		testutil.RunConcurrently(t, callerCount, func(index int) error { return m.Set(t.Context(), token, "ann", index) })
		if elapsed := time.Since(start); elapsed > 5*time.Second {
			t.Errorf("%d calls took %v with writes of 1 s; expected them to share writes", callerCount, elapsed)
		}
		if actual := testutil.Must(m.Get(t.Context(), token)); actual.Data < 0 || actual.ID != original.ID {
			t.Errorf("actual %+v; expected a caller's data under the ID %s", actual, original.ID)
		}
	})
}
