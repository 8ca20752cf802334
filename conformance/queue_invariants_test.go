package conformance_test

import (
	"context"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// invariantCheckingStore checks a queue's stored keys after each JobSettle and JobControl, and before
// each QueueControl. Every test case ends with the latter, to clear its queues.
type invariantCheckingStore struct {
	bollard.Store
	t      *testing.T
	server *testserver.Server
}

func (s invariantCheckingStore) checkQueue(ctx context.Context, key bollard.Key) {
	testutil.AssertErrorIs(s.t, testserver.CheckQueue(context.WithoutCancel(ctx), s.server.Client, key.Name))
}

func (s invariantCheckingStore) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	defer s.checkQueue(ctx, r.Queue)
	return s.Store.JobSettle(ctx, r)
}

func (s invariantCheckingStore) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	defer s.checkQueue(ctx, r.Queue)
	return s.Store.JobControl(ctx, r)
}

func (s invariantCheckingStore) QueueControl(ctx context.Context, r bollard.QueueControlRequest) error {
	s.checkQueue(ctx, r.Queue)
	return s.Store.QueueControl(ctx, r)
}

func TestQueue_KeepsStoredInvariants(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	queueAreaPrefix, open := t.Name()+"/queue", newOpener(server.URL("redis")+"?timeout=20s")
	conformance.Run(t, func(t *testing.T) bollard.Store {
		if !strings.HasPrefix(t.Name(), queueAreaPrefix) {
			t.Skip("this test case uses no queue")
		}
		return invariantCheckingStore{open(t), t, server}
	})
}
