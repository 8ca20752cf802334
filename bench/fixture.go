package main

import (
	"context"
	"log"
	"os"
	"slices"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// A fixture owns the servers and clients of one row. It implements testserver.TB.
type fixture struct {
	ctx      context.Context // cancelable, like the context of an HTTP request
	servers  []*testserver.Server
	cleanups []func()
}

func newFixture() *fixture {
	ctx, cancel := context.WithCancel(context.Background())
	return &fixture{ctx: ctx, cleanups: []func(){cancel}}
}

func (*fixture) Helper()                           {}
func (*fixture) Errorf(format string, args ...any) { log.Panicf(format, args...) }
func (*fixture) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (*fixture) Skipf(format string, args ...any)  { log.Panicf(format, args...) }
func (f *fixture) Cleanup(cleanup func())          { f.cleanups = append(f.cleanups, cleanup) }

func (f *fixture) TempDir() string {
	dir := testutil.Must(os.MkdirTemp("", "bollard-bench"))
	f.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (f *fixture) close() {
	for _, cleanup := range slices.Backward(f.cleanups) {
		cleanup()
	}
}

// getServerCPU returns the total CPU time that the fixture's servers have used.
func (f *fixture) getServerCPU() (total time.Duration) {
	for _, s := range f.servers {
		for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
			total += time.Duration(testutil.Must(strconv.ParseFloat(s.GetInfoField(field), 64)) * float64(time.Second))
		}
	}
	return total
}

// A deployment is a server or Cluster that both Bollard and its peers connect to.
type deployment struct {
	*fixture
	formatURL func(scheme string) string
	options   goredis.UniversalOptions
}

func (f *fixture) startLoopback() *deployment { return f.startStandalone(testserver.Flavor(*flavor)) }

func (f *fixture) startValkeyServer() *deployment { return f.startStandalone(testserver.Valkey) }

func (f *fixture) startStandalone(serverFlavor testserver.Flavor) *deployment {
	s := testserver.Start(f, serverFlavor)
	f.servers = append(f.servers, s)
	return &deployment{f, s.URL, goredis.UniversalOptions{Addrs: []string{s.Addr}}}
}

// startDelayedLink starts a server behind a proxy that adds 1 ms to each round trip.
func (f *fixture) startDelayedLink() *deployment {
	p := testserver.StartProxy(f, f.startLoopback().options.Addrs[0])
	p.SetLatency(500 * time.Microsecond)
	return &deployment{f, p.URL, goredis.UniversalOptions{Addrs: []string{p.Addr}}}
}

func (f *fixture) startCluster() *deployment {
	c := testserver.StartCluster(f, testserver.Flavor(*flavor))
	f.servers = append(f.servers, c.Primaries...)
	return &deployment{f, c.URL, goredis.UniversalOptions{Addrs: []string{c.Primaries[0].Addr}, IsClusterMode: true}}
}

// openStore opens a store with default options.
func (f *fixture) openStore(storeURL string) bollard.Store {
	s := testutil.Must(engine.Open(storeURL))
	f.Cleanup(func() { panicOnError(s.Close()) })
	return s
}

// newClient returns a go-redis client with default options.
func (s *deployment) newClient() goredis.UniversalClient {
	c := goredis.NewUniversalClient(&s.options)
	s.Cleanup(func() { _ = c.Close() })
	return c
}

// newBollardContenders returns one contender for each network engine.
func (s *deployment) newBollardContenders(newRound func(bollard.Store) round) []contender {
	return []contender{{"redis", newRound(s.openStore(s.formatURL("redis")))}, {"valkey", newRound(s.openStore(s.formatURL("valkey")))}}
}

// newPeerContenders returns two contenders: on a default go-redis client, and on AutoPipeline.
func (s *deployment) newPeerContenders(name string, newRound func(goredis.UniversalClient) round) []contender {
	return []contender{{name, newRound(s.newClient())}, {name + ", auto-pipelined", newRound(testutil.Must(s.newClient().AutoPipeline()))}}
}
