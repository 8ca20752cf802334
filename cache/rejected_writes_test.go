package cache_test

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestGet_WorksWhenServerRejectsWrites(t *testing.T) {
	t.Parallel()
	for code, rejectWrites := range map[string]func(t *testing.T, server *testserver.Server, directory string){
		"NOREPLICAS": func(_ *testing.T, server *testserver.Server, _ string) {
			server.Do("CONFIG", "SET", "min-replicas-to-write", "1")
		},
		"MISCONF": func(t *testing.T, server *testserver.Server, directory string) {
			testutil.RequireNoError(t, os.Mkdir(filepath.Join(directory, "dump.rdb"), 0o700)) // makes the snapshot fail
			server.Do("CONFIG", "SET", "save", "3600 1")
			server.Do("BGSAVE")
			testutil.WaitUntil(t, "the snapshot fails", func() bool { return server.GetInfoField("rdb_last_bgsave_status") == "err" })
		},
	} {
		for _, scheme := range []string{"redis", "valkey"} {
			t.Run(code+"/"+scheme, func(t *testing.T) {
				t.Parallel()
				ctx, directory := t.Context(), t.TempDir()
				server := testserver.Start(t, testserver.Any, "--dir", directory, "--dbfilename", "dump.rdb")
				writer := newStringCache(openStore(t, server.URL(scheme)))
				expected := map[string]string{"small": "v", "tagged": "v", "large": newLargeValue("a"), "large tagged": newLargeValue("b")}
				for key, tags := range map[string][]string{"small": nil, "tagged": {"t"}, "large": nil, "large tagged": {"t", "u"}, "invalidated": {"old"}} {
					testutil.RequireNoError(t, writer.Set(ctx, key, expected[key], cache.Tags(tags...)))
				}
				testutil.RequireNoError(t, writer.Invalidate(ctx, "old"))
				rejectWrites(t, server, directory)
				testutil.RequireErrorContains(t, writer.Set(ctx, "k", "v"), bollard.ErrUnavailable, code)

				keys := []string{"small", "tagged", "large", "large tagged", "invalidated", "absent"}
				for _, c := range []*cache.Cache[string]{writer, newStringCache(openStore(t, server.URL(scheme)))} {
					for _, key := range keys {
						value, found, err := c.Get(ctx, key)
						testutil.RequireNoError(t, err)
						testutil.AssertEqual(t, value == expected[key] && found == (value != ""), true, key)
					}
					testutil.AssertEqual(t, maps.Equal(testutil.Must(c.GetMany(ctx, keys)), expected), true, "GetMany")
					testutil.AssertEqual(t, testutil.Must(c.GetOrLoad(ctx, "absent", newDelayedLoader(0, "loaded"))), "loaded")
				}
			})
		}
	}
}
