package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
)

// slowBackend delays each query and each mail by a second, and records them.
type slowBackend struct {
	demoBackend
	queryCount, remainingFailures atomic.Int64

	mu   sync.Mutex
	sent []string
}

func (b *slowBackend) findProduct(ctx context.Context, id string) (product, error) {
	b.queryCount.Add(1)
	time.Sleep(time.Second)
	return b.demoBackend.findProduct(ctx, id)
}

func (b *slowBackend) sendMail(ctx context.Context, to, text string) error {
	if time.Sleep(time.Second); ctx.Err() != nil || b.remainingFailures.Add(-1) >= 0 {
		return errors.New("not sent")
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sent = append(b.sent, to+": "+text)
	return nil
}

// A shopFixture is two replicas on one store. Requests alternate between them.
type shopFixture struct {
	*testing.T
	*slowBackend
	store    *memory.Store
	replicas [2]*shop
	requests atomic.Int64
	// afterEnqueue runs when a job has been stored.
	afterEnqueue func()
}

type watchedStore struct {
	bollard.Store
	shopFixture *shopFixture
}

func (w watchedStore) JobAdd(ctx context.Context, r bollard.JobAddRequest) error {
	defer w.shopFixture.afterEnqueue()
	return w.Store.JobAdd(ctx, r)
}

// runWithFixture runs test in fake time, which starts at midnight.
func runWithFixture(t *testing.T, test func(*shopFixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &shopFixture{T: t, slowBackend: &slowBackend{}, store: memory.New(memory.Options{}), afterEnqueue: func() {}}
		defer s.store.Close()
		for i := range s.replicas {
			var err error
			if s.replicas[i], err = newShop(watchedStore{s.store, s}, s.slowBackend); err != nil {
				t.Fatal(err)
			}
			defer s.replicas[i].close()
		}
		test(s)
	})
}

// runWorkersFor runs both replicas' workers and schedules for d.
func (s *shopFixture) runWorkersFor(d time.Duration) {
	ctx, cancel := context.WithTimeout(s.Context(), d)
	defer cancel()
	a, b := s.replicas[0], s.replicas[1]
	if err := runConcurrently(ctx, a.runWorker, a.runSchedule, b.runWorker, b.runSchedule); err != nil {
		s.Error(err)
	}
}

// sendRequest sends request, which is "METHOD /path" and an optional form body.
func (s *shopFixture) sendRequest(token, request string) *httptest.ResponseRecorder {
	parts := append(strings.Fields(request), "")
	r, w := httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: cookieName, Value: token})
	s.replicas[s.requests.Add(1)%2].handler.ServeHTTP(w, r)
	return w
}

func (s *shopFixture) requireStatus(status int, token, request string) *httptest.ResponseRecorder {
	s.Helper()
	w := s.sendRequest(token, request)
	if w.Code != status {
		s.Fatalf("%s: actual %d %s, expected %d", request, w.Code, w.Body, status)
	}
	return w
}

func (s *shopFixture) login(user string) (token string) {
	s.Helper()
	cookie, err := http.ParseSetCookie(s.requireStatus(200, "", "POST /login password=demo&user="+user).Header().Get("Set-Cookie"))
	testutil.RequireNoError(s, err)
	return cookie.Value
}

// sendConcurrently sends request n times, and counts the responses by status code.
func (s *shopFixture) sendConcurrently(n int, token, request string) map[int]int {
	statuses, counts := make(chan int), map[int]int{}
	for range n {
		go func() { statuses <- s.sendRequest(token, request).Code }()
	}
	for range n {
		counts[<-statuses]++
	}
	return counts
}

func (s *shopFixture) requireMail(expected ...string) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.sent, expected) {
		s.Fatalf("sent %q, expected %q", s.sent, expected)
	}
}
