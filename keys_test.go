package bollard_test

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
)

func TestKeys_StoredForm(t *testing.T) {
	keys, err := bollard.NewKeys(" app: ")
	if err != nil {
		t.Fatal(err)
	}
	for expected, key := range map[string]bollard.Key{
		"app:limit:api:{XX}:ann":              {Kind: bollard.KindLimit, Name: "api", ID: "ann"},
		"app:limit:a%3Ab:{XX}%7Bt%7D:{x}:*":   {Kind: bollard.KindLimit, Name: "a:b", Scope: "{t}", ID: "{x}:*"},
		"app:lock:jobs:{XX}:7":                {Kind: bollard.KindLock, Name: "jobs", ID: "7"},
		"app:counter:views:{XX}:home":         {Kind: bollard.KindCounter, Name: "views", ID: "home"},
		"app:sequence:orders:{XX}:eu":         {Kind: bollard.KindSequence, Name: "orders", ID: "eu"},
		"app:cache:users:{XX}:42":             {Kind: bollard.KindCache, Name: "users", ID: "42"},
		"app:session:web:{XX}:abc":            {Kind: bollard.KindSession, Name: "web", ID: "abc"},
		"app:queue:mail:{XX}:ready":           {Kind: bollard.KindQueue, Name: "mail", ID: "ready"},
		"app:queue-lock:mail:{XX}:cron":       {Kind: bollard.KindQueueLock, Name: "mail", ID: "cron"},
		"app:worker:mail:{XX}:w1":             {Kind: bollard.KindWorker, Name: "mail", ID: "w1"},
		"app:worker-health:mail:{XX}:w1":      {Kind: bollard.KindWorkerHealth, Name: "mail", ID: "w1"},
		"app:worker-metrics:mail:{XX}hour:w1": {Kind: bollard.KindWorkerMetrics, Name: "mail", Scope: "hour", ID: "w1"},
		"app:bull:{mail}:wait":                {Kind: bollard.KindBullMQ, Name: "{mail}", ID: "wait"},
	} {
		actual := keys.Key(key)
		if expected = strings.Replace(expected, "XX", getHashTag(actual), 1); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
		if !strings.HasPrefix(actual, keys.Prefix(key.Kind)) || !strings.HasPrefix(actual, keys.NamePrefix(key.Kind, key.Name)) {
			t.Errorf("%q lacks the prefix of its kind or its name", actual)
		}
	}
}

// A change to any of these would make stored data unreachable.
func TestKeys_HashTagsAreStable(t *testing.T) {
	var actual []string
	for _, id := range []string{"a", "ann", "user:1", "user:2", "\x00\xff", "鍵"} {
		actual = append(actual, getHashTag(bollard.Keys{}.Key(bollard.Key{Kind: bollard.KindLimit, Name: "n", ID: id})))
	}
	if expected := "ca 2s 63 m1 4v ca"; strings.Join(actual, " ") != expected {
		t.Errorf("actual tags %q, expected %q", strings.Join(actual, " "), expected)
	}
}

func TestNewKeys_RejectsInvalidPrefix(t *testing.T) {
	for _, prefix := range []string{" ", ":", "a{b}", "}", strings.Repeat("p", 257)} {
		if _, err := bollard.NewKeys(prefix); !errors.Is(err, bollard.ErrInvalid) {
			t.Errorf("prefix %q: actual %v, expected ErrInvalid", prefix, err)
		}
	}
}

// getHashTag returns what a Cluster hashes: the text from the first { to the next }.
func getHashTag(key string) string {
	_, remaining, _ := strings.Cut(key, "{")
	tag, _, _ := strings.Cut(remaining, "}")
	return tag
}

func TestKeys_DistinctKeysNeverCollide(t *testing.T) {
	type partKey struct {
		bollard.Key
		part string
	}
	// A small alphabet of special characters makes a collision likely.
	text := rapid.StringMatching(`(a|:|/|%|%3A|\{|\}|\x00){0,3}`)
	generator := rapid.Custom(func(t *rapid.T) partKey {
		return partKey{bollard.Key{
			Kind: bollard.Kind(rapid.IntRange(int(bollard.KindLimit), int(bollard.KindWorkerMetrics)).Draw(t, "kind")),
			Name: text.Draw(t, "name"), Scope: text.Draw(t, "scope"), ID: text.Draw(t, "id"),
		}, text.Draw(t, "part")}
	})
	seen := map[string]partKey{}
	rapid.Check(t, func(t *rapid.T) {
		for _, k := range rapid.SliceOfN(generator, 100, 100).Draw(t, "keys") {
			stored := bollard.Keys{}.Part(k.Key, k.part)
			if other, exists := seen[stored]; exists && other != k {
				t.Fatalf("%+v and %+v are both %q", k, other, stored)
			}
			seen[stored] = k
			if expected := getHashTag(bollard.Keys{}.PartitionPart(k.Kind, "n", k.Partition(), "p")); getHashTag(stored) != expected {
				t.Fatalf("%q is not in the slot of its partition, {%s}", stored, expected)
			}
		}
	})
}

func TestPartition_DistributesSimilarKeysEvenly(t *testing.T) {
	const keysPerPartition = 1000
	var counts [bollard.PartitionCount]int
	for i := range keysPerPartition * bollard.PartitionCount {
		counts[bollard.Key{Kind: bollard.KindLimit, ID: "user:" + strconv.Itoa(i)}.Partition()]++
	}
	for partition, n := range counts {
		if n < keysPerPartition*85/100 || n > keysPerPartition*115/100 {
			t.Errorf("partition %d has %d keys, expected about %d", partition, n, keysPerPartition)
		}
	}
}
