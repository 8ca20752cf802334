package engine_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testserver"
)

// newInspector returns a function that accepts the results of opening a store, inspects it and
// closes it.
func newInspector(t *testing.T) func(bollard.Store, error) bollard.InspectReply {
	return func(s bollard.Store, err error) bollard.InspectReply {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		report, err := s.Inspect(t.Context(), bollard.InspectRequest{})
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
}

func TestInspect_ReadsSettingsWithoutWriting(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, flavor, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-ttl",
				"--appendonly", "yes", "--appendfsync", "no", "--save", "3600 1")
			product := strings.TrimSuffix(string(flavor), "7")
			// The user's own clients speak RESP3, in which CONFIG GET gives a map.
			userRedisClient := goredis.NewClient(&goredis.Options{Addr: server.Addr})
			defer userRedisClient.Close()
			userValkeyClient, err := valkeygo.NewClient(valkeygo.ClientOption{InitAddress: []string{server.Addr}})
			if err != nil {
				t.Fatal(err)
			}
			defer userValkeyClient.Close()
			inspect := newInspector(t)
			for i, report := range []bollard.InspectReply{
				inspect(engine.Open(server.URL("redis"))), inspect(engine.Open(server.URL("valkey"))),
				inspect(redis.New(userRedisClient, redis.Options{})), inspect(valkey.New(userValkeyClient, valkey.Options{})),
			} {
				p := report.Primaries[0]
				if report.Topology != bollard.TopologySingle || report.SubscribeErr != nil || p.ScriptErr != nil || p.Denied != nil || p.Latency <= 0 {
					t.Errorf("store %d: %+v", i, report)
				}
				expected := bollard.ServerInfo{
					Product: product, Version: server.GetInfoField(product + "_version"), UsedBytes: p.Info.UsedBytes, MaxBytes: 100 << 20,
					EvictionPolicy: "volatile-ttl", AppendOnly: true,
				}
				if *p.Info != expected || p.Config == nil || *p.Config != (bollard.ServerConfig{Save: "3600 1", AppendFsync: "no"}) {
					t.Errorf("store %d: actual %+v and %+v, expected %+v", i, p.Info, p.Config, expected)
				}
			}
			// Each of the four stores probes PUBLISH once, on an unused channel, when it connects.
			if changes, published := server.GetInfoField("rdb_changes_since_last_save"), server.GetInfoField("cmdstat_publish"); changes != "0" || !strings.HasPrefix(published, "calls=4,") {
				t.Errorf("%s changes, and PUBLISH has %q", changes, published)
			}
		})
	}
}

func TestInspect_ReportsDeniedCommands(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, flavor)
			for aclRules, expected := range map[string]struct {
				scripts, subscribe, info bool
				denied                   []string
			}{
				"~app:* &app:* +@all -@dangerous":   {true, true, false, nil},
				"~app:* +@all":                      {true, false, true, []string{"PUBLISH", "SUBSCRIBE"}},
				"~app:* &* +@all -hset -ping -scan": {true, true, true, []string{"HSET", "PING", "SCAN"}},
				"~app:* &* +@all -eval":             {false, true, true, nil},
				"~app:* &* +@all -evalsha":          {false, true, true, nil},
				"~other:* &* +@all":                 {false, true, true, nil},
			} {
				server.Do(append([]string{"ACL", "SETUSER", "ann", "reset", "on", ">pw"}, strings.Fields(aclRules)...)...)
				for _, scheme := range schemes {
					report := newInspector(t)(engine.Open(scheme + "://ann:pw@" + server.Addr + "?prefix=app&timeout=20s"))
					if p := report.Primaries[0]; (p.ScriptErr == nil) != expected.scripts || (report.SubscribeErr == nil) != expected.subscribe ||
						(p.Info != nil) != expected.info || (p.Config != nil) != expected.info || !slices.Equal(p.Denied, expected.denied) {
						t.Errorf("%s with %s: actual %+v, expected %+v", scheme, aclRules, report, expected)
					}
				}
			}
		})
	}
}

func TestInspect_ReportsUnreachablePrimary(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	var stores []bollard.Store
	for _, scheme := range schemes {
		s, err := engine.Open(cluster.URL(scheme))
		if err != nil || s.Ping(t.Context()) != nil {
			t.Fatalf("%s did not connect: %v", scheme, err)
		}
		stores = append(stores, s)
	}
	dead := cluster.Primaries[1]
	dead.Kill()
	for _, s := range stores {
		report := newInspector(t)(s, nil)
		if report.Topology != bollard.TopologyCluster || len(report.Primaries) != 3 {
			t.Fatalf("actual %+v", report)
		}
		for _, p := range report.Primaries {
			if down := p.Addr == dead.Addr; errors.Is(p.Err, bollard.ErrUnavailable) != down || (p.Info == nil) != down || p.ScriptErr != nil {
				t.Errorf("with %s dead: %+v", dead.Addr, p)
			}
		}
	}
}

func TestServerError_OmitsPassword(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	for _, scheme := range schemes {
		s, err := engine.Open(scheme + "://:hunter2@" + server.Addr)
		if err != nil {
			t.Fatal(err)
		}
		if err := s.Ping(t.Context()); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: actual %v", scheme, err)
		}
		_ = s.Close()
	}
}
