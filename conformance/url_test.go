package conformance_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/internal/dsn"
	"github.com/bollard-go/bollard/internal/testserver"
)

// TestYourServer runs the suite on the server in BOLLARD_TEST_URL.
func TestYourServer(t *testing.T) {
	t.Parallel()
	address := os.Getenv("BOLLARD_TEST_URL")
	if address == "" {
		t.Skip("set BOLLARD_TEST_URL to run the suite on your own server")
	}
	runWithRandomPrefix(t, address)
}

func TestRandomPrefix_LeavesOtherKeysIntact(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	server.Do("SET", "app*:limit:theirs", "1")
	server.Do("SET", "apples:conformance", "1")
	before := server.ListKeys()
	t.Run("suite", func(t *testing.T) { runWithRandomPrefix(t, " "+server.URL("valkey")+"?Prefix=app*&timeout=20s\n") })
	if after := server.ListKeys(); !slices.Equal(slices.Sorted(slices.Values(after)), slices.Sorted(slices.Values(before))) {
		t.Fatalf("keys before: %q\nafter: %.20q", before, after)
	}
}

// runWithRandomPrefix runs the suite under a random prefix, inside the URL's own if it has
// one, and then deletes the keys under it.
func runWithRandomPrefix(t *testing.T, address string) {
	c, err := dsn.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	prefix := strings.TrimPrefix(strings.TrimSuffix(c.Prefix, ":")+":conformance-"+rand.Text(), ":")
	address = regexp.MustCompile(`(?i)([?&])prefix=[^&]*`).ReplaceAllString(strings.Trim(address, " \t\r\n\"'"), "$1")
	separator := "?"
	if strings.Contains(address[strings.LastIndex(address, "@")+1:], "?") {
		separator = "&"
	}
	open := newOpener(address + separator + "prefix=" + strings.ReplaceAll(url.QueryEscape(prefix), "+", "%20"))

	probe := open(t)
	defer probe.Close()
	if err := probe.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
	if c.Engine != dsn.Memory {
		t.Cleanup(func() {
			if err := deleteKeysWithPrefix(&c, prefix); err != nil {
				t.Errorf("deleting the keys under %s: %v", prefix, err)
			}
		})
	}
	conformance.Run(t, open)
}

func deleteKeysWithPrefix(c *dsn.Config, prefix string) error {
	client := goredis.NewUniversalClient(&goredis.UniversalOptions{
		Addrs: c.Addrs, IsClusterMode: c.Cluster, MasterName: c.Sentinel, DB: c.DB, Username: c.User, Password: c.Password,
		SentinelUsername: c.SentinelUser, SentinelPassword: c.SentinelPassword,
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) { return c.Dial(ctx, addr) },
	})
	defer client.Close()
	pattern := regexp.MustCompile(`[*?\[\]\\]`).ReplaceAllString(prefix, `\$0`) + ":*"
	deleteOnPrimary := func(ctx context.Context, primary *goredis.Client) error {
		for cursor := uint64(0); ; {
			keys, next, err := primary.Scan(ctx, cursor, pattern, 1000).Result()
			for _, key := range keys {
				err = errors.Join(err, primary.Del(ctx, key).Err())
			}
			if cursor = next; cursor == 0 || err != nil {
				return err
			}
		}
	}
	if cluster, ok := client.(*goredis.ClusterClient); ok {
		return cluster.ForEachMaster(context.Background(), deleteOnPrimary)
	}
	return deleteOnPrimary(context.Background(), client.(*goredis.Client))
}
