package queue_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// beforeScriptHook is a hook that runs before each script call.
type beforeScriptHook func()

func (f beforeScriptHook) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error {
		if cmd.Name() == "evalsha" {
			f()
		}
		return next(ctx, cmd)
	}
}

func (beforeScriptHook) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (beforeScriptHook) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return next
}

func TestWorkerList_SurvivesRestartBetweenPages(t *testing.T) {
	t.Parallel()
	const workers = 1000
	ctx, server := t.Context(), testserver.Start(t, testserver.Any)
	direct := openStore(t, server.URL("redis")+"?timeout=30s")
	key := bollard.Key{Kind: bollard.KindWorker, Name: "q"}
	for i := range workers {
		testutil.Must(direct.WorkerPut(ctx, bollard.WorkerPutRequest{Worker: strconv.Itoa(i), Entries: []bollard.WorkerEntry{{Key: key, Data: "{}", TTL: time.Hour}}}))
	}

	client, calls := goredis.NewClient(&goredis.Options{Addr: server.Addr}), 0
	defer client.Close()
	client.AddHook(beforeScriptHook(func() {
		if calls++; calls == 3 {
			server.Do("SAVE")
			server.Restart()
		}
	}))
	s := testutil.Must(redis.New(client, redis.Options{Timeout: time.Minute}))
	defer s.Close()
	testutil.RequireEqual(t, len(testutil.Must(s.WorkerList(ctx, bollard.WorkerListRequest{Keys: []bollard.Key{key}})).Reports[0]), workers)
	testutil.RequireEqual(t, calls > 3, true)
}
