package differential

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

func TestValue_MatchesMemoryEngine(t *testing.T) {
	t.Parallel()
	compareEngines(t, valueScenario, func(t *testing.T, r *scenarioRun, server *testserver.Server) {
		var targets []bollard.ValueTarget
		for _, key := range valueKeys {
			targets = append(targets, bollard.ValueTarget{Key: key})
		}
		if _, err := r.store.ValueDelete(r.ctx, bollard.ValueDeleteRequest{Targets: targets}); err != nil {
			t.Fatal(err)
		}
		r.advanceClock(time.Hour)
		if keys := server.ListKeys(); len(keys) != 1 {
			t.Fatalf("keys that remain after every value is deleted: %q", keys)
		}
	})
}

var valueKeys = []bollard.Key{
	{Kind: bollard.KindCache, Name: "n", ID: "a"},
	{Kind: bollard.KindCache, Name: "n", ID: "b"},
	findKeyInSamePartition(bollard.Key{Kind: bollard.KindCache, Name: "n", ID: "a"}),
	{Kind: bollard.KindSession, Name: "n", ID: "a"},
	{Kind: bollard.KindSession, Name: "n", Scope: "s", ID: "a"},
	{Kind: bollard.KindSession, Name: "n", Scope: "s", ID: "b"},
}

// findKeyInSamePartition returns a key that shares the stored tags of key.
func findKeyInSamePartition(key bollard.Key) bollard.Key {
	other := key
	for other.ID += "x"; other.Partition() != key.Partition(); {
		other.ID += "x"
	}
	return other
}

func valueScenario(r *scenarioRun) {
	for range 1000 {
		key := pickRandom(r, valueKeys...)
		switch n := r.IntN(100); {
		case n < 15:
			r.advanceClock(time.Duration(r.Int64N(int64(60*time.Millisecond) >> r.IntN(7))).Truncate(time.Microsecond))
		case n < 35:
			request := bollard.ValueGetRequest{Key: key, TokenHash: pickRandom(r, "", "", "x"), Touch: r.IntN(2) == 0, NoData: r.IntN(4) == 0}
			if request.Touch {
				request.Idle = pickRandom(r, 0, 0, 30*time.Millisecond)
			}
			v := recordValueGet(r, request)
			if v.Expires != 0 && r.IntN(4) == 0 {
				r.advanceClock(max(0, time.UnixMilli(v.Expires).Sub(r.now)-pickRandom(r, 0, time.Microsecond)))
				recordValueGet(r, bollard.ValueGetRequest{Key: key})
			}
		case n < 75:
			request := newRandomValuePut(r, key)
			stored, err := r.store.ValuePut(r.ctx, request)
			request.Data = summarizeValueData(request.Data)
			r.recordStep(request, stored, err)
		case n < 83:
			request := bollard.ValueDeleteRequest{Targets: []bollard.ValueTarget{{Key: key, TokenHash: pickRandom(r, "", "x")}}}
			if r.IntN(2) == 0 {
				request.Targets[0].IfVersion = pickValueVersion(r, key)
			} else if other := pickRandom(r, valueKeys...); other != key {
				request.Targets = append(request.Targets, bollard.ValueTarget{Key: other})
			}
			outcomes, err := r.store.ValueDelete(r.ctx, request)
			r.recordStep(request, outcomes, err)
		case n < 88:
			request := bollard.ValueInvalidateRequest{Kind: bollard.KindCache, Name: "n", Tags: []string{pickRandom(r, "t", "u", "v")}}
			r.recordStep(request, r.store.ValueInvalidate(r.ctx, request))
		case n < 89:
			index := bollard.Key{Kind: bollard.KindSession, Name: "n", Scope: "s"}
			_, err := r.store.ValueDelete(r.ctx, bollard.ValueDeleteRequest{Targets: []bollard.ValueTarget{{Key: index}}})
			r.recordStep("drop the index", err)
		default:
			recordAllValues(r)
		}
	}
}

// summarizeValueData shortens data for the transcript.
func summarizeValueData(data string) string {
	return data[:min(len(data), 8)] + strings.Repeat("+", len(data)/1000)
}

func recordValueGet(r *scenarioRun, request bollard.ValueGetRequest) bollard.Value {
	v, err := r.store.ValueGet(r.ctx, request)
	v.Data = summarizeValueData(v.Data)
	r.recordStep(request, v, err)
	return v
}

// pickValueVersion returns the key's version three times in four, and otherwise a wrong one.
func pickValueVersion(r *scenarioRun, key bollard.Key) uint64 {
	return pickRandom(r, 0, 0, 0, uint64(1)) + recordValueGet(r, bollard.ValueGetRequest{Key: key}).Version
}

func newRandomValuePut(r *scenarioRun, key bollard.Key) bollard.ValuePutRequest {
	p := bollard.ValuePutRequest{
		Key: key, Version: r.Uint64() | 1, Data: pickRandom(r, "", "\x00data", strings.Repeat("long", pickRandom(r, 1500, 2500))), TokenHash: pickRandom(r, "", "x", "y"),
		Lifetime: pickRandom(r, time.Millisecond, 40*time.Millisecond, time.Second), Conditional: r.IntN(2) == 0,
	}
	if key.Kind == bollard.KindCache {
		p.Tags, p.Pending = pickRandom(r, nil, []string{"t"}, []string{"t", "u"}, []string{"v"}), r.IntN(4) == 0
		p.Lifetime = pickRandom(r, p.Lifetime, p.Lifetime, 0)
	} else if p.Idle = pickRandom(r, 0, 20*time.Millisecond, time.Minute); r.IntN(4) == 0 {
		p.Created, p.Deadline = r.now.UnixMilli()-5, r.now.UnixMilli()+r.Int64N(40)-5
	}
	if p.Conditional {
		p.IfVersion = pickValueVersion(r, key)
		if p.KeepTimes = p.IfVersion > 1 && r.IntN(3) == 0; p.IfVersion > 1 && r.IntN(4) == 0 {
			p.Version = p.IfVersion
		}
	}
	return p
}

// recordAllValues reads every key, and records whether the listings contain the live ones.
func recordAllValues(r *scenarioRun) {
	index, listErr := r.store.ValueList(r.ctx, bollard.ValueListRequest{Key: bollard.Key{Kind: bollard.KindSession, Name: "n", Scope: "s"}})
	scan, scanErr := r.store.Scan(r.ctx, bollard.ScanRequest{Kind: bollard.KindCache, Name: "n", Prefix: "a"})
	outcomes, err := r.store.ValueGetMany(r.ctx, bollard.ValueGetManyRequest{Keys: valueKeys})
	r.recordStep("survey", listErr, scanErr, err, index.Cursor, scan.Cursor)
	for i, o := range outcomes {
		key, page := valueKeys[i], scan
		if key.Scope != "" {
			page = index
		}
		o.Value.Data = summarizeValueData(o.Value.Data)
		listable := o.Value.Version != 0 && (key.Scope != "" || key.Kind == bollard.KindCache)
		r.recordStep(key, o, listable && slices.Contains(page.IDs, key.ID))
	}
}
