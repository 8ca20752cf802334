package robustness

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/engine/valkey"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// readDocumentedRule returns the ACL SETUSER command in docs/guarantees.md, which creates the user
// "app".
func readDocumentedRule() []string {
	_, rule, _ := strings.Cut(string(testutil.Must(os.ReadFile("../../docs/guarantees.md"))), "```\nACL SETUSER")
	rule, _, _ = strings.Cut(rule, "```")
	return strings.Fields("ACL SETUSER" + rule)
}

// runSmokeTestAsACLUser fails if a server denies the documented user any command, even an optional
// one.
func runSmokeTestAsACLUser(t *testing.T, url func(scheme string) string, servers ...*testserver.Server) {
	for _, s := range servers {
		s.Do(readDocumentedRule()...)
	}
	for _, scheme := range schemes {
		c := openClient(t, strings.Replace(url(scheme), "://", "://app:PASSWORD@", 1), longTimeoutOption)
		smokeTest{t: t, store: c.Store, key: scheme}.run()
	}
	for _, s := range servers {
		if denied := s.Do("ACL", "LOG"); denied != "[]" {
			t.Errorf("the server denied %s", denied)
		}
	}
}

func TestACL_DocumentedRuleAllowsEveryFeature(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run("over TLS on "+string(flavor), func(t *testing.T) {
			t.Parallel()
			s := testserver.StartTLS(t, flavor)
			runSmokeTestAsACLUser(t, s.URL, s.Server)
			other := openClient(t, strings.Replace(s.URL("redis"), "://", "://app:PASSWORD@", 1), longTimeoutOption, "prefix=other")
			err := testutil.ErrorOf(testutil.Must(counter.New(other.Store, "c", counter.Options{})).Add(t.Context(), "k", 1))
			if !errors.Is(err, bollard.ErrUnavailable) || !strings.Contains(err.Error(), "NOPERM") {
				t.Errorf("outside the prefix: actual %v, expected NOPERM", err)
			}
		})
	}
	t.Run("behind a sentinel", func(t *testing.T) {
		t.Parallel()
		s := testserver.StartSentinel(t, testserver.Any)
		runSmokeTestAsACLUser(t, s.URL, s.Primary)
	})
	t.Run("on a Cluster", func(t *testing.T) {
		t.Parallel()
		c := testserver.StartCluster(t, testserver.Any)
		runSmokeTestAsACLUser(t, c.URL, c.Primaries...)
	})
}

// The smoke test does not reach every branch of a script, so this test reads the Lua source.
func TestACL_RuleAndInspectCoverScriptCommands(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	commands := testutil.Must(server.Client.CommandList(t.Context(), nil).Result())
	server.Do(strings.Fields("ACL SETUSER bare on >pw ~* &* +eval +evalsha +time")...)
	report := testutil.Must(openClient(t, "redis://bare:pw@"+server.Addr, longTimeoutOption).Inspect(t.Context(), bollard.InspectRequest{}))
	inspected := append(report.Primaries[0].Denied, "TIME") // without which no script runs
	rule, found := readDocumentedRule(), 0
	for _, file := range testutil.Must(filepath.Glob("../../engine/internal/remote/script/lua/*/*.lua")) {
		source := string(testutil.Must(os.ReadFile(file)))
		for _, match := range regexp.MustCompile(`'([A-Z]+)'`).FindAllStringSubmatch(source, -1) {
			if strings.Contains(source, "acl_check_cmd("+match[0]) {
				continue // the script runs this command only if the user is allowed to
			}
			if name := strings.ToLower(match[1]); slices.Contains(commands, name) {
				if found++; !slices.Contains(rule, "+"+name) {
					t.Errorf("%s runs %s, which the rule lacks", filepath.Base(file), match[1])
				}
				if !slices.Contains(inspected, match[1]) {
					t.Errorf("%s runs %s, which Inspect does not check", filepath.Base(file), match[1])
				}
			}
		}
	}
	if found == 0 {
		t.Fatal("no script was read")
	}
}

func TestAuth_RecoversAfterPasswordChange(t *testing.T) {
	runOnNetworkEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		var password atomic.Value
		changePassword := func(to string) {
			server.Do("ACL", "SETUSER", "app", "on", "resetpass", ">"+to, "~*", "&*", "+@all")
			server.Do("CLIENT", "KILL", "USER", "app")
			password.Store(to)
		}
		changePassword("old-secret")
		fixed := testutil.Must(counter.New(openClient(t, scheme+"://app:old-secret@"+server.Addr, longTimeoutOption).Store, "c", counter.Options{}))
		rotating := testutil.Must(counter.New(openRotatingStore(t, scheme, server.Addr, &password), "c", counter.Options{}))
		ctx := t.Context()
		testutil.RequireNoError(t, errors.Join(testutil.ErrorOf(fixed.Add(ctx, "k", 1)), testutil.ErrorOf(rotating.Add(ctx, "k", 1))))

		changePassword("new-secret")
		for range 20 {
			if _, err := fixed.Add(ctx, "k", 1); !errors.Is(err, bollard.ErrUnavailable) ||
				!strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), "secret") {
				t.Fatalf("actual %v, expected an ErrUnavailable that names the cause and no password", err)
			}
		}
		newRecoveryCondition := func(c *counter.Counter) func() bool {
			return func() bool { n, err := c.Get(ctx, "k"); return err == nil && n == 2 }
		}
		waitUntilRecovered(t, "a client that asks for its credentials recovers", newRecoveryCondition(rotating))
		changePassword("old-secret")
		waitUntilRecovered(t, "the password in the URL works again", newRecoveryCondition(fixed))
	})
}

func openRotatingStore(t *testing.T, scheme, addr string, password *atomic.Value) bollard.Store {
	o := redis.Options{Timeout: 30 * time.Second}
	if scheme == "redis" {
		c := goredis.NewClient(&goredis.Options{Addr: addr, CredentialsProviderContext: func(context.Context) (string, string, error) {
			return "app", password.Load().(string), nil
		}})
		t.Cleanup(func() { _ = c.Close() })
		return registerClient(t, scheme, testutil.Must(redis.New(c, o)), nil).Store
	}
	c, err := valkeygo.NewClient(valkeygo.ClientOption{
		InitAddress: []string{addr},
		AuthCredentialsFn: func(valkeygo.AuthCredentialsContext) (valkeygo.AuthCredentials, error) {
			return valkeygo.AuthCredentials{Username: "app", Password: password.Load().(string)}, nil
		},
	})
	testutil.RequireNoError(t, err)
	t.Cleanup(c.Close)
	return registerClient(t, scheme, testutil.Must(valkey.New(c, valkey.Options(o))), nil).Store
}
