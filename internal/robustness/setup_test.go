package robustness

import (
	"errors"
	"flag"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testutil"
)

var (
	seed             = flag.Uint64("seed", 1, "seeds the operations and the faults")
	longRunCallCount = flag.Int64("long", 0, "the number of successful calls that TestLinearizability_LongRun checks")
	isTimed          = flag.Bool("timed", false, "enforce the documented time bounds of recovery, scripts and scaling; requires an idle machine, and no -race")
	update           = flag.Bool("update", false, "write the format 1 fixture, if its file does not exist")
)

func TestMain(m *testing.M) {
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
	_ = os.RemoveAll(format1Build.directory) // does nothing if the path is empty
}

var schemes = []string{"redis", "valkey"}

// longTimeoutOption is a URL option whose timeout a loaded machine does not reach.
const longTimeoutOption = "timeout=30s"

// client is a store, and the name under which its results are reported.
type client struct {
	bollard.Store
	name string
}

func openClient(t testing.TB, url string, options ...string) client {
	t.Helper()
	for _, option := range options {
		if strings.Contains(url, "?") {
			url += "&" + option
		} else {
			url += "?" + option
		}
	}
	s, err := engine.Open(url)
	scheme, _, _ := strings.Cut(url, ":")
	return registerClient(t, scheme, s, err)
}

// openClients returns a client for each network engine, on the same server.
func openClients(t testing.TB, url func(scheme string) string, options ...string) []client {
	t.Helper()
	return []client{openClient(t, url(schemes[0]), options...), openClient(t, url(schemes[1]), options...)}
}

// openUserClients is like openClients, but passes the engines a go-redis and a valkey-go client
// with their default retry settings.
func openUserClients(t testing.TB, addr string, cluster bool, timeout time.Duration) []client {
	t.Helper()
	goredisClient := goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: []string{addr}, IsClusterMode: cluster})
	t.Cleanup(func() { _ = goredisClient.Close() })
	valkeyClient, err := valkeygo.NewClient(valkeygo.ClientOption{InitAddress: []string{addr}})
	testutil.RequireNoError(t, err)
	t.Cleanup(valkeyClient.Close)
	a, errA := redis.New(goredisClient, redis.Options{Timeout: timeout})
	b, errB := valkey.New(valkeyClient, valkey.Options{Timeout: timeout})
	return []client{registerClient(t, "user's redis", a, errA), registerClient(t, "user's valkey", b, errB)}
}

func registerClient(t testing.TB, name string, s bollard.Store, err error) client {
	t.Helper()
	testutil.RequireNoError(t, err)
	t.Cleanup(func() { testutil.RequireNoError(t, s.Close()) })
	return client{s, name}
}

func runOnNetworkEngines(t *testing.T, test func(t *testing.T, scheme string)) {
	t.Parallel()
	for _, scheme := range schemes {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			test(t, scheme)
		})
	}
}

// isOutageError reports whether err matches exactly one of ErrUnavailable and ErrOutcomeUnknown.
func isOutageError(err error) bool {
	return errors.Is(err, bollard.ErrUnavailable) != errors.Is(err, bollard.ErrOutcomeUnknown)
}

// waitUntilRecovered is testutil.WaitUntil with a timeout of two minutes, which covers a failover
// and the 30 s that an overloaded sentinel spends in TILT mode.
func waitUntilRecovered(t testing.TB, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// listPartitionKeys returns one stored key per partition, and so one per Cluster slot in use.
func listPartitionKeys() (keys []string) {
	for partition := range bollard.PartitionCount {
		keys = append(keys, bollard.Keys{}.PartitionPart(bollard.KindLimit, "any", partition, "any"))
	}
	return keys
}
