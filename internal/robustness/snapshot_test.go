package robustness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// A snapshot is a list of commands that recreates a server's keys. Unlike the output of DUMP, it
// is readable and loads on every server version.
type snapshot [][]string

func dumpKeys(t *testing.T, s *testserver.Server) (commands snapshot) {
	t.Helper()
	ctx, c := t.Context(), s.Client
	for _, key := range slices.Sorted(slices.Values(s.ListKeys())) {
		switch kind := s.Do("TYPE", key); kind {
		case "string":
			commands = append(commands, []string{"SET", key, s.Do("GET", key)})
		case "list":
			commands = append(commands, append([]string{"RPUSH", key}, testutil.Must(c.LRange(ctx, key, 0, -1).Result())...))
		case "hash":
			fields := testutil.Must(c.HGetAll(ctx, key).Result())
			for _, name := range slices.Sorted(maps.Keys(fields)) {
				commands = append(commands, []string{"HSET", key, name, fields[name]})
			}
		case "zset":
			for _, z := range testutil.Must(c.ZRangeWithScores(ctx, key, 0, -1).Result()) {
				commands = append(commands, []string{"ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), z.Member.(string)})
			}
		default:
			t.Fatalf("key %q has the unsupported type %s", key, kind)
		}
		if expiresAt := s.Do("PEXPIRETIME", key); expiresAt != "-1" {
			commands = append(commands, []string{"PEXPIREAT", key, expiresAt})
		}
	}
	return commands
}

// load replaces all keys of a test server.
func (s snapshot) load(t *testing.T, c *goredis.Client) {
	t.Helper()
	ctx, pipe := context.Background(), c.Pipeline()
	pipe.FlushDB(ctx)
	for _, command := range s {
		args := make([]any, len(command))
		for i := range command {
			args[i] = command[i]
		}
		pipe.Do(ctx, args...)
	}
	testutil.RequireNoError(t, testutil.ErrorOf(pipe.Exec(ctx)))
}

func (s snapshot) clone() snapshot {
	c := make(snapshot, len(s))
	for i := range s {
		c[i] = slices.Clone(s[i])
	}
	return c
}

// String formats each command as one line of quoted Go strings.
func (s snapshot) String() string {
	var text strings.Builder
	for _, command := range s {
		fmt.Fprintln(&text, strings.Trim(fmt.Sprintf("%+q", command), "[]"))
	}
	return text.String()
}

func parseSnapshot(text string) (s snapshot) {
	for line := range strings.Lines(text) {
		var command []string
		for line = strings.TrimSpace(line); line != ""; {
			quoted := testutil.Must(strconv.QuotedPrefix(line))
			command, line = append(command, testutil.Must(strconv.Unquote(quoted))), strings.TrimSpace(line[len(quoted):])
		}
		s = append(s, command)
	}
	return s
}

func (s snapshot) assertEqual(t *testing.T, after snapshot) {
	t.Helper()
	report := func(label string, a, b snapshot) {
		t.Helper()
		for _, command := range a {
			if !slices.ContainsFunc(b, func(c []string) bool { return slices.Equal(c, command) }) {
				t.Errorf("%s: %.120q", label, command)
			}
		}
	}
	report("no longer stored", s, after)
	report("newly stored", after, s)
}
