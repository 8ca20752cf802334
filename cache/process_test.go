package cache_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// TestMain turns the test binary into a replica of a service when CACHE_TEST_URL is set.
func TestMain(m *testing.M) {
	if url := os.Getenv("CACHE_TEST_URL"); url != "" {
		runReplica(url, os.Getenv("CACHE_TEST_ADDR"), testutil.Must(strconv.Atoi(os.Getenv("CACHE_TEST_CALLERS"))), testutil.Must(time.ParseDuration(os.Getenv("CACHE_TEST_LEASE"))))
		return
	}
	os.Exit(m.Run())
}

// runReplica misses one key from many goroutines. Its loader counts itself in "loads",
// and returns once "callers" has reached 1,000. It panics on a wrong result.
func runReplica(url, addr string, callers int, lease time.Duration) {
	ctx, client := context.Background(), goredis.NewClient(&goredis.Options{Addr: addr})
	c := testutil.Must(cache.New[string](testutil.Must(engine.Open(url+"?timeout=30s")), "c", cache.Options{LoadLease: lease}))
	var started, done sync.WaitGroup
	started.Add(callers)
	for range callers {
		done.Go(func() {
			started.Done()
			actual := testutil.Must(c.GetOrLoad(ctx, "k", func(context.Context) (string, error) {
				n := testutil.Must(client.Incr(ctx, "loads").Result())
				for client.Get(ctx, "callers").Val() != "1000" {
					time.Sleep(10 * time.Millisecond)
				}
				time.Sleep(100 * time.Millisecond)
				return fmt.Sprint("load ", n), nil
			}))
			if actual != "load 1" {
				panic(actual)
			}
		})
	}
	started.Wait()
	testutil.Must(client.IncrBy(ctx, "callers", int64(callers)).Result())
	done.Wait()
}

func startReplica(t *testing.T, server *testserver.Server, scheme string, callers int, lease string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), "CACHE_TEST_URL="+server.URL(scheme), "CACHE_TEST_ADDR="+server.Addr,
		"CACHE_TEST_CALLERS="+strconv.Itoa(callers), "CACHE_TEST_LEASE="+lease)
	cmd.Stderr = os.Stderr
	testserver.KillOnParentExit(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return cmd
}

func TestGetOrLoad_LoadsOnceAcrossProcesses(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	for _, cmd := range []*exec.Cmd{
		startReplica(t, server, "redis", 334, "1m"), startReplica(t, server, "valkey", 333, "1m"), startReplica(t, server, "redis", 333, "1m"),
	} {
		testutil.AssertErrorIs(t, cmd.Wait())
	}
	testutil.AssertEqual(t, server.Do("GET", "loads"), "1", "loads")
}

func TestGetOrLoad_ReplacesKilledLoader(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	cmd := startReplica(t, server, "redis", 1, "400ms")
	testutil.WaitUntil(t, "the loader runs", func() bool { return server.Do("EXISTS", "loads") == "1" })
	testutil.AssertErrorIs(t, cmd.Process.Kill())
	_ = cmd.Wait()
	testutil.AssertEqual(t, testutil.Must(newStringCache(openStore(t, server.URL("valkey"))).GetOrLoad(t.Context(), "k", newDelayedLoader(0, "second"))), "second", "value")
}
