package session_test

import (
	"context"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/session"
)

func TestManager_OnServer(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	for name, test := range map[string]func(*testing.T, *testserver.Server, *session.Manager[string]){
		"no key or value holds a part of a token": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			tokens := []string{testutil.Must(m.Create(ctx, "ann", "")), testutil.Must(m.Create(ctx, "ann", "", session.Token("a-supplied-secret")))}
			server.Do("CONFIG", "SET", "rdbcompression", "no")
			for _, key := range server.ListKeys() {
				contents := key + server.Do("DUMP", key)
				for _, token := range tokens {
					for i := range len(token) - 8 {
						if strings.Contains(contents, token[i:i+8]) {
							t.Fatalf("%q holds %q", key, token[i:i+8])
						}
					}
				}
			}
		},
		"Get is one round trip, and Delete leaves no key": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			token := testutil.Must(m.Create(ctx, "ann", ""))
			testutil.Must(m.Get(ctx, token))
			server.Do("CONFIG", "RESETSTAT")
			testutil.Must(m.Get(ctx, token))
			if calls := server.GetInfoField("cmdstat_evalsha"); !strings.HasPrefix(calls, "calls=1,") {
				t.Errorf("scripts: %s", calls)
			}
			if assertAllMatch(t, nil, m.Delete(ctx, token)); len(server.ListKeys()) > 0 {
				t.Errorf("remaining keys: %q", server.ListKeys())
			}
		},
		"an evicted index revokes its sessions permanently": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			token := testutil.Must(m.Create(ctx, "ann", ""))
			server.Do("DEL", findKeysContaining(server, "/index")[0])
			assertAllMatch(t, nil, m.RevokeAll(ctx, "ann"), testutil.ErrorOf(m.Create(ctx, "ann", "")))
			assertAllMatch(t, bollard.ErrNotFound, testutil.ErrorOf(m.Get(ctx, token)))
		},
		"expired sessions are removed from the index": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			shortLived := testutil.Must(session.New[string](openStore(t, server.URL("valkey")+"?timeout=30s"), "web", session.Options{Lifetime: 5 * time.Millisecond}))
			testutil.Must(m.Create(ctx, "ann", ""))
			for range 50 {
				testutil.Must(shortLived.Create(ctx, "ann", ""))
			}
			time.Sleep(10 * time.Millisecond)
			testutil.Must(m.Create(ctx, "ann", ""))
			if n := server.Do("ZCARD", findKeysContaining(server, "/index")[0]); n != "2" {
				t.Errorf("the index has %s members", n)
			}
		},
		"List removes a missing session from the index": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			testutil.Must(m.Create(ctx, "ann", ""))
			server.Do("DEL", findKeysContaining(server, testutil.Must(m.Get(ctx, testutil.Must(m.Create(ctx, "ann", "")))).ID)[0])
			if listed, n := len(testutil.Must(m.List(ctx, "ann"))), server.Do("ZCARD", findKeysContaining(server, "/index")[0]); listed != 1 || n != "1" {
				t.Errorf("%d are listed, and the index has %s members", listed, n)
			}
		},
		"an empty member of an index gives no other read of the batch a wrong value": func(t *testing.T, server *testserver.Server, _ *session.Manager[string]) {
			store := openStore(t, server.URL("redis")+"?timeout=30s")
			keys := []bollard.Key{{Kind: bollard.KindSession, Name: "web", Scope: "ann"}}
			for _, id := range []string{"a", "b"} {
				key := bollard.Key{Kind: bollard.KindSession, Name: "web", ID: id}
				testutil.Must(store.ValuePut(ctx, bollard.ValuePutRequest{Key: key, Version: 1, Data: id, Lifetime: time.Hour}))
				keys = append(keys, key)
			}
			for i, o := range testutil.Must(store.ValueGetMany(ctx, bollard.ValueGetManyRequest{Keys: keys})) {
				if o.Err != nil || o.Value.Data != keys[i].ID {
					t.Errorf("%q has %q, %v", keys[i].ID, o.Value.Data, o.Err)
				}
			}
		},
		"a demoted primary serves no session, small or large": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			tokens := []string{testutil.Must(m.Create(ctx, "ann", "")), testutil.Must(m.Create(ctx, "ann", strings.Repeat("l", 100_000)))}
			successor := testserver.Start(t, testserver.Any)
			successor.Do("ACL", "SETUSER", "default", "-psync", "-sync") // so the demoted one keeps its data
			host, port, _ := net.SplitHostPort(successor.Addr)
			server.Do("REPLICAOF", host, port)
			for _, token := range tokens {
				assertAllMatch(t, bollard.ErrUnavailable, testutil.ErrorOf(m.Get(ctx, token)), testutil.ErrorOf(m.List(ctx, "ann")))
			}
		},
		"a change may update its own session": func(t *testing.T, _ *testserver.Server, m *session.Manager[string]) {
			token, calls := testutil.Must(m.Create(ctx, "ann", "")), 0
			ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
			defer cancel()
			// The first inner update makes the outer one conflict, so that it joins a batch.
			assertAllMatch(t, nil, m.Update(ctx, token, func(data *string) error {
				if calls++; calls <= 2 {
					assertAllMatch(t, nil, m.Update(ctx, token, newAppender("i")))
				}
				return newAppender("o")(data)
			}))
			if data := testutil.Must(m.Get(ctx, token)).Data; data != "iio" {
				t.Errorf("the data is %q", data)
			}
		},
		"corrupt data is ErrCorrupt, and can be deleted or revoked": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			for _, command := range []string{"SET", "RPUSH"} {
				for _, part := range []string{"", "alias-", "/index"} {
					server.Do("FLUSHALL")
					token := testutil.Must(m.Create(ctx, "ann", "", session.Token("t")))
					key := findKeysContaining(server, part+map[bool]string{true: testutil.Must(m.Get(ctx, token)).ID}[part == ""])[0]
					server.Do("DEL", key)
					server.Do(command, key, "garbage")
					assertAllMatch(t, bollard.ErrCorrupt, testutil.ErrorOf(m.Get(ctx, token)))
					assertAllMatch(t, nil, m.Delete(ctx, token))
					assertAllMatch(t, bollard.ErrNotFound, testutil.ErrorOf(m.Get(ctx, token)))
					assertAllMatch(t, nil, m.RevokeAll(ctx, "ann"), testutil.ErrorOf(m.Create(ctx, "ann", "")))
				}
			}
		},
		"a full server reads, touches, deletes and revokes": func(t *testing.T, server *testserver.Server, m *session.Manager[string]) {
			var tokens []string
			for range 4 {
				tokens = append(tokens, testutil.Must(m.Create(ctx, "ann", strings.Repeat("x", 5000*len(tokens)))))
			}
			server.Do("CONFIG", "SET", "maxmemory", "1")
			assertAllMatch(t, bollard.ErrFull, testutil.ErrorOf(m.Create(ctx, "ann", "")))
			assertAllMatch(t, nil, testutil.ErrorOf(m.Get(ctx, tokens[0])), m.Touch(ctx, tokens[0], session.IdleTimeout(time.Minute)),
				m.Touch(ctx, tokens[0], session.IdleTimeout(72*time.Hour)), m.Touch(ctx, tokens[3], session.IdleTimeout(72*time.Hour)), m.Delete(ctx, tokens[0]),
				m.Revoke(ctx, "ann", testutil.Must(m.Get(ctx, tokens[1])).ID), m.RevokeAll(ctx, "ann", tokens[3]))
			if list := testutil.Must(m.List(ctx, "ann")); len(list) != 1 || len(list[0].Data) != 15000 {
				t.Errorf("%d sessions remain", len(list))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, testserver.Any)
			test(t, server, newWebManager(openStore(t, server.URL("redis")+"?timeout=30s")))
		})
	}
}

func TestManager_DistributesUsersOverCluster(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartCluster(t, testserver.Any)
	m := newWebManager(openStore(t, cluster.URL("redis")+"&timeout=30s"))
	for i := range 150 {
		testutil.Must(m.Create(t.Context(), strconv.Itoa(i), ""))
	}
	for _, primary := range cluster.Primaries {
		if n := len(findKeysContaining(primary, "/index")); n < 25 {
			t.Errorf("%s has %d of 150 users", primary.Addr, n)
		}
	}
}
