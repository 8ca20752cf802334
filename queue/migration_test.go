package queue_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

// sequentialHook sends the commands of a pipeline one by one, and is called after each that
// fails with TRYAGAIN on a migrating slot.
type sequentialHook func()

func (sequentialHook) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (s sequentialHook) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		err := next(ctx, cmd)
		if err != nil && strings.HasPrefix(err.Error(), "TRYAGAIN") {
			s()
		}
		return err
	}
}

func (s sequentialHook) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	one := s.ProcessHook(func(ctx context.Context, cmd goredis.Cmder) error { return next(ctx, []goredis.Cmder{cmd}) })
	return func(ctx context.Context, cmds []goredis.Cmder) error {
		for _, cmd := range cmds {
			_ = one(ctx, cmd) // each keeps its own error
		}
		return nil
	}
}

func TestEnqueueMany_KeepsOrderDuringSlotMigration(t *testing.T) {
	t.Parallel()
	cluster, ctx := testserver.StartCluster(t, testserver.Any), t.Context()
	client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{cluster.Primaries[0].Addr}})
	t.Cleanup(func() { _ = client.Close() })
	var rejectionCount atomic.Int64
	rejected, migrationDone := make(chan struct{}), make(chan struct{})
	client.AddHook(sequentialHook(func() {
		if rejectionCount.Add(1) == 2 { // the first rejection is of the whole batch; the second may be of a part of it
			close(rejected)
			<-migrationDone
		}
	}))
	store := testutil.Must(redis.New(client, redis.Options{Timeout: 20 * time.Second}))
	t.Cleanup(func() { _ = store.Close() })
	q, expected := openQueue(store, queue.Options{}), strings.Fields("a b c d e")
	testutil.Must(q.Enqueue(ctx, expected[0]))

	slot, from := cluster.LocateKey(keyPrefix)
	m := cluster.StartMigration(from, cluster.Primaries[(slices.Index(cluster.Primaries, from)+1)%3], slot)
	m.MoveKeys(func(key string) bool { return key == keyPrefix+"bodies" })
	done := make(chan error, 1)
	go func() { done <- testutil.ErrorOf(q.EnqueueMany(ctx, expected[1:])) }()
	select {
	case <-rejected:
	case err := <-done:
		t.Fatalf("it did not wait for the migration: %v", err)
	}
	m.Finish()
	close(migrationDone)
	testutil.RequireNoError(t, <-done)

	var actual []string
	for _, job := range testutil.Must(q.Claim(ctx, len(expected))) {
		actual = append(actual, job.Data)
	}
	testutil.RequireEqual(t, strings.Join(actual, " "), strings.Join(expected, " "))
}
