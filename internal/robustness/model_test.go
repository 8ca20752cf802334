package robustness

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bollard-go/bollard"
)

// A clientFunc makes one call of one caller on one key or queue. callID is in 1..255, and unique
// among the calls on that key. If rng is nil, the call must read the stored state.
type clientFunc func(ctx context.Context, rng *rand.Rand, callID int64) event

// A modelFactory creates a key or queue, and returns a constructor of its clients.
type modelFactory func(ctx context.Context, s bollard.Store, key string) (func(bollard.Store) clientFunc, error)

// A model generates the calls of one feature for the linearizability tests.
type model struct {
	name   string
	newKey modelFactory
	// weight is the model's share of a large workload. Expensive calls get a low weight.
	weight int
}

var models []model

// registerModel adds a model to every linearizability test. Call it from init.
func registerModel(name string, newKey modelFactory, weight int) {
	models = append(models, model{name, newKey, weight})
}

// withoutSetup adapts the client of a feature whose keys need not be created first.
func withoutSetup(newClientFunc func(bollard.Store, string) clientFunc) modelFactory {
	return func(_ context.Context, _ bollard.Store, key string) (func(bollard.Store) clientFunc, error) {
		return func(s bollard.Store) clientFunc { return newClientFunc(s, key) }, nil
	}
}

// day is longer than any run, so nothing expires or refills.
const day = 24 * time.Hour

// pickOperation returns a random number below n, or n, which selects a read, if rng is nil.
func pickOperation(rng *rand.Rand, n int) int {
	if rng == nil {
		return n
	}
	return rng.IntN(n)
}

func boolToInt(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func readState(s state) (state, int64) { return s, s.n }

func newAddTransition(n int64) transition {
	return func(s state) (state, int64) { return state{n: s.n + n}, s.n + n }
}

func newSetTransition(n int64) transition {
	return func(state) (state, int64) { return state{n: n}, 0 }
}

// paddingCodec pads every fifth number to 9,000 bytes, to cover the code path of large values.
type paddingCodec struct{}

func (paddingCodec) Marshal(v any) ([]byte, error) {
	n := v.(int64)
	return fmt.Appendf(nil, "%*d", 9000*int(boolToInt(n%5 == 1)), n), nil
}

func (paddingCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }
