package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// cliFixture runs the command in this process.
type cliFixture struct {
	*testing.T
	url    string
	open   func(string) (bollard.Store, error)
	answer *string // what the user types, or nil if the input is a pipe that says yes
	store  bollard.Store
}

type runResult struct {
	code           int
	stdout, stderr string
}

func newServerFixture(t *testing.T, url string) cliFixture {
	return cliFixture{T: t, url: url, open: engine.Open}
}

// nonClosingStore ignores Close, so that several invocations can share a store.
type nonClosingStore struct{ bollard.Store }

func (nonClosingStore) Close() error { return nil }

func newMemoryFixture(t *testing.T) cliFixture {
	store := memory.New(memory.Options{})
	t.Cleanup(func() { _ = store.Close() })
	return cliFixture{T: t, url: "test", store: store, open: func(string) (bollard.Store, error) { return nonClosingStore{store}, nil }}
}

func (s cliFixture) withInput(answer string) cliFixture {
	s.answer = &answer
	return s
}

func (s cliFixture) run(args ...string) runResult {
	var stdout, stderr strings.Builder
	a := &app{stdin: strings.NewReader("yes\n"), stdout: &stdout, stderr: &stderr, envURL: s.url, open: s.open}
	if s.answer != nil {
		a.stdin, a.interactive = strings.NewReader(*s.answer), true
	}
	code := a.run(s.Context(), args)
	return runResult{code, stdout.String(), stderr.String()}
}

// assertRun runs line, and checks its exit code and that its output contains each of expected,
// ignoring padding.
func (s cliFixture) assertRun(line string, code int, expected ...string) runResult {
	s.Helper()
	o := s.run(strings.Fields(line)...)
	ok, all := o.code == code, strings.Join(strings.Fields(o.stdout+o.stderr), " ")
	for _, w := range expected {
		ok = ok && strings.Contains(all, w)
	}
	if !ok {
		s.Errorf("bollard %s: expected code %d and %q, actual code %d and\n%s%s", line, code, expected, o.code, o.stdout, o.stderr)
	}
	return o
}

func decodeOutput[T any](t *testing.T, o runResult) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &v); err != nil {
		t.Fatalf("%v in %+v", err, o)
	}
	return v
}

func (s cliFixture) newQueue(name string) *rawQueue {
	return testutil.Must(queue.New[string](s.store, name, queue.Options{MaxAttempts: 1}))
}

// createDeadJob adds a dead job to a queue that has no ready one.
func (s cliFixture) createDeadJob(q *rawQueue, id, payload string, cause error, opts ...queue.Option) {
	testutil.Must(q.Enqueue(s.Context(), payload, append(opts, queue.ID(id))...))
	testutil.RequireNoError(s, testutil.Must(q.Claim(s.Context(), 1))[0].Fail(s.Context(), cause))
}
