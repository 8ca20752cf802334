package engine_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestOpen_RejectsEmptyURL(t *testing.T) {
	s, err := engine.Open(" ")
	if testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "empty"); s != nil {
		t.Fatalf("got a store: %T", s)
	}
}

func TestOpen_ConnectsLazily(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		server.Kill()
		for _, options := range []string{"?cluster=true", "?sentinel=main"} {
			testutil.RequireErrorContains(t, openStore(t, server.URL(scheme)+options).Ping(t.Context()), bollard.ErrUnavailable)
		}
		s := openStore(t, server.URL(scheme))
		testutil.RequireErrorContains(t, s.Ping(t.Context()), bollard.ErrUnavailable, "refused", server.Addr)
		testutil.RequireErrorContains(t, newCallCounter(t, s).consume("k"), bollard.ErrUnavailable, "refused")
		server.Restart()
		requireWorkingStore(t, s)
	})
}

func TestOpen_SharesStateByPrefixAndDatabase(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	testutil.RequireNoError(t, newCallCounter(t, openStore(t, server.URL("redis")+"/2?prefix=app")).consume("k"))
	newCallCounter(t, openStore(t, server.URL("valkey")+"/2?prefix=app")).requireCount("k", 1)
	newCallCounter(t, openStore(t, server.URL("valkey")+"/2")).requireCount("k", 0)
	newCallCounter(t, openStore(t, server.URL("valkey")+"?prefix=app")).requireCount("k", 0)
	if actual := server.GetInfoField("db2"); !strings.HasPrefix(actual, "keys=1,expires=1") || len(server.ListKeys()) != 0 {
		t.Fatalf("database 2 has %q and database 0 has %q; expected one key with a TTL, and none: Peek writes nothing", actual, server.ListKeys())
	}
}

func TestOpen_AuthenticatesWithPasswordOrACLUser(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		server.Do("ACL", "SETUSER", "ann", "on", ">s@cret/1", "~app:*", "+@all", "-@dangerous")
		server.Do("CONFIG", "SET", "requirepass", "hunter2")
		url := func(credentials, options string) string { return scheme + "://" + credentials + server.Addr + options }
		requireWorkingStore(t, openStore(t, url(":hunter2@", "")))
		requireWorkingStore(t, openStore(t, url("hunter2@", "")))
		requireWorkingStore(t, openStore(t, url("ann:s@cret/1@", "?prefix=app")))

		testutil.RequireErrorContains(t, newCallCounter(t, openStore(t, url("ann:s@cret/1@", ""))).consume("k"), bollard.ErrUnavailable, "NOPERM")
		testutil.RequireErrorContains(t, openStore(t, url("", "")).Ping(t.Context()), bollard.ErrUnavailable, "NOAUTH")
		err := newCallCounter(t, openStore(t, url("ann:mistaken@", ""))).consume("k")
		if testutil.RequireErrorContains(t, err, bollard.ErrUnavailable, "WRONGPASS"); strings.Contains(err.Error(), "mistaken") {
			t.Fatalf("the error shows the password: %v", err)
		}
	})
}

func TestTLS_VerifiesCertificateAndReconnects(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.StartTLS(t, testserver.Any)
		s := openStore(t, server.URL(scheme))
		requireWorkingStore(t, s)
		server.Do("CLIENT", "KILL", "TYPE", "normal")
		requireWorkingStore(t, s)
		testutil.RequireErrorContains(t, newCallCounter(t, openStore(t, scheme+"s://"+server.TLSAddr)).consume("k"), bollard.ErrUnavailable, "certificate")
	})
}

func TestOpen_ConnectsToUnixSocket(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		dir, err := os.MkdirTemp("", "socket") // the path of t.TempDir can be too long for one
		testutil.RequireNoError(t, err)
		defer os.RemoveAll(dir)
		path := filepath.Join(dir, "s")
		server := testserver.Start(t, testserver.Any, "--unixsocket", path)
		if requireWorkingStore(t, openStore(t, scheme+"+unix://"+path+"?db=1")); server.GetInfoField("db1") == "" {
			t.Fatal("nothing is in database 1")
		}
	})
}

func TestSentinel_FollowsFailover(t *testing.T) {
	t.Parallel()
	deployment := testserver.StartSentinel(t, testserver.Any)
	stores := []bollard.Store{openStore(t, deployment.URL("redis")), openStore(t, deployment.URL("valkey"))}
	for _, s := range stores {
		testutil.RequireNoError(t, newCallCounter(t, s).consume("before"))
	}
	testutil.WaitUntil(t, "the replica has the key", func() bool {
		return deployment.Replica.GetInfoField("master_repl_offset") == deployment.Primary.GetInfoField("master_repl_offset") && len(deployment.Replica.ListKeys()) == 1
	})
	deployment.Primary.Kill()
	for _, s := range stores {
		counter := newCallCounter(t, s)
		testutil.WaitUntil(t, "service resumes", func() bool { return counter.consume("after") == nil })
		counter.requireCount("before", 2)
	}
}

func TestSentinel_ReportsMisconfiguration(t *testing.T) {
	t.Parallel()
	deployment := testserver.StartSentinel(t, testserver.Any)
	for _, scheme := range schemes {
		s := openStore(t, deployment.Watcher.URL(scheme)+"?sentinel=mistyped&timeout=20s")
		q, err := queue.New[string](s, "q", queue.Options{})
		testutil.RequireNoError(t, err)
		testutil.RequireErrorContains(t, q.Pause(t.Context()), bollard.ErrUnavailable, "No such master")
		testutil.RequireErrorContains(t, s.Ping(t.Context()), bollard.ErrUnavailable, "No such master")

		testutil.RequireErrorContains(t, openStore(t, deployment.Watcher.URL(scheme)+"?timeout=20s").Ping(t.Context()), bollard.ErrInvalid, "sentinel=NAME")
		err = openStore(t, deployment.Primary.URL(scheme)+"?sentinel=main&timeout=20s").Ping(t.Context())
		testutil.RequireErrorContains(t, err, bollard.ErrUnavailable, "unknown command")
	}
}

func TestCluster_ValidatesModeAndDistributesKeys(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	node, standalone := cluster.Primaries[0], testserver.Start(t, testserver.Any)
	keys := make([]string, 900)
	for i := range keys {
		keys[i] = strconv.Itoa(i)
	}
	for _, scheme := range schemes {
		t.Run(scheme+": reports the wrong mode", func(t *testing.T) {
			s := openStore(t, node.URL(scheme))
			testutil.RequireErrorContains(t, s.Ping(t.Context()), bollard.ErrInvalid, "cluster=true")
			for _, key := range keys[:9] {
				testutil.RequireErrorContains(t, newCallCounter(t, s).consume(key), bollard.ErrInvalid, "cluster=true")
			}
			testutil.RequireErrorContains(t, openStore(t, node.URL(scheme)+"/1").Ping(t.Context()), bollard.ErrInvalid, "cluster=true")
			testutil.RequireErrorContains(t, openStore(t, standalone.URL(scheme)+"?cluster=true").Ping(t.Context()), bollard.ErrInvalid, "remove cluster=true")
		})
		t.Run(scheme+": distributes keys as Shard reports", func(t *testing.T) {
			s := newUserClientStore(t, scheme, node.Addr, true, redis.Options{Prefix: scheme, Timeout: testTimeout})
			_, err := newCallCounter(t, s).AllowBatch(t.Context(), keys)
			testutil.RequireNoError(t, err)
			expected := map[string]int{}
			for _, key := range keys {
				expected[s.Shard(bollard.Key{Kind: bollard.KindLimit, Name: "meter", ID: key})]++
			}
			for _, primary := range cluster.Primaries {
				if n := len(primary.Client.Keys(t.Context(), scheme+":*").Val()); n != expected[primary.Addr] || n < len(keys)/4 {
					t.Errorf("%s has %d keys; Shard gives it %d", primary.Addr, n, expected[primary.Addr])
				}
			}
		})
	}
}

func TestNew_RejectsUnsafeClients(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	_, err := redis.New((*goredis.Client)(nil), redis.Options{})
	testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "nil")
	_, err = valkey.New(nil, valkey.Options{})
	testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "nil")
	_, err = redis.New(server.Client, redis.Options{Timeout: -1})
	testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "Timeout")

	ring := goredis.NewRing(&goredis.RingOptions{Addrs: map[string]string{"one": server.Addr}})
	defer ring.Close()
	_, err = redis.New(ring, redis.Options{})
	testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "Ring")

	client, err := valkeygo.NewClient(valkeygo.ClientOption{InitAddress: []string{server.Addr}, ConnLifetime: time.Hour})
	testutil.RequireNoError(t, err)
	defer client.Close()
	_, err = valkey.New(client, valkey.Options{})
	testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "ConnLifetime")
}

func TestNew_DoesNotModifyUserClient(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	s, err := redis.New(server.Client, redis.Options{})
	testutil.RequireNoError(t, err)
	requireWorkingStore(t, s)
	testutil.RequireNoError(t, s.Close())
	if server.Do("PING"); server.Client.Options().ContextTimeoutEnabled {
		t.Fatal("the client's options changed")
	}
}

func TestOpen_AuthenticatesUserWithEmptyPassword(t *testing.T) {
	t.Parallel()
	deployment := testserver.StartSentinel(t, testserver.Any)
	primary, sentinel := deployment.Primary, deployment.Watcher
	for _, server := range []*testserver.Server{primary, sentinel} {
		server.Do("ACL", "SETUSER", "app", "on", "nopass", "~*", "&*", "+@all")
	}
	// A connection that falls back to the default user fails with NOPERM.
	primary.Do("ACL", "SETUSER", "default", "resetkeys")
	sentinel.Do("ACL", "SETUSER", "default", "-sentinel")
	for _, scheme := range schemes {
		requireWorkingStore(t, openStore(t, scheme+"://app:@"+primary.Addr+"?timeout=20s"))
		requireWorkingStore(t, openStore(t, scheme+"://app:@"+sentinel.Addr+"/3?sentinel=main&sentinel_user=app&timeout=20s"))
		testutil.RequireErrorContains(t, openStore(t, scheme+"://unknown:@"+primary.Addr).Ping(t.Context()), bollard.ErrUnavailable, "WRONGPASS")
	}
}

func TestValkeyNew_RejectsConnLifetimeInEveryMode(t *testing.T) {
	t.Parallel()
	deployment, cluster := testserver.StartSentinel(t, testserver.Valkey), testserver.StartCluster(t, testserver.Any)
	type wrapper struct{ valkeygo.Client }
	for name, option := range map[string]valkeygo.ClientOption{
		"standalone": {InitAddress: []string{deployment.Primary.Addr}},
		"redirect":   {InitAddress: []string{deployment.Primary.Addr}, Standalone: valkeygo.StandaloneOption{EnableRedirect: true}},
		"sentinel":   {InitAddress: []string{deployment.Watcher.Addr}, Sentinel: valkeygo.SentinelOption{MasterSet: "main"}},
		"cluster":    {InitAddress: []string{cluster.Primaries[0].Addr}},
	} {
		t.Run(name, func(t *testing.T) {
			for _, option.ConnLifetime = range []time.Duration{0, time.Hour} {
				client := testutil.Must(valkeygo.NewClient(option))
				t.Cleanup(client.Close)
				for _, client := range []valkeygo.Client{client, &wrapper{wrapper{client}}} {
					s, err := valkey.New(client, valkey.Options{Timeout: testTimeout})
					if option.ConnLifetime == 0 {
						requireWorkingStore(t, closeOnCleanup(t, s, err))
					} else {
						testutil.RequireErrorContains(t, err, bollard.ErrInvalid, "ConnLifetime")
					}
				}
			}
		})
	}
}
