package main

import "github.com/bollard-go/bollard"

// A setting is a set of conditions under which the sweep times every operation. Each differs from
// the base setting as its name says.
type setting struct {
	name            string
	startDeployment func(*fixture) *deployment // nil for the memory engine
	scheme          string
	hasPolicies     bool
	goroutineCount  int
	keyCount        int
	valueSize       int // of a value or a payload
}

const baseValueSize = 100

func listSettings() []setting {
	base := setting{"Base", (*fixture).startLoopback, "redis", false, 256, 1000, baseValueSize}
	newVariant := func(name string, change func(*setting)) setting {
		s := base
		s.name = name
		change(&s)
		return s
	}
	return []setting{
		base,
		newVariant("valkey engine", func(s *setting) { s.scheme = "valkey" }),
		newVariant("Memory engine", func(s *setting) { s.startDeployment = nil }),
		newVariant("Every policy", func(s *setting) { s.hasPolicies = true }),
		newVariant("Every policy on valkey", func(s *setting) { s.hasPolicies, s.scheme = true, "valkey" }),
		newVariant("Every policy in memory", func(s *setting) { s.hasPolicies, s.startDeployment = true, nil }),
		newVariant("1 goroutine", func(s *setting) { s.goroutineCount = 1 }),
		newVariant("4 goroutines", func(s *setting) { s.goroutineCount = 4 }),
		newVariant("16 goroutines", func(s *setting) { s.goroutineCount = 16 }),
		newVariant("One key", func(s *setting) { s.keyCount = 1 }),
		newVariant("A million keys", func(s *setting) { s.keyCount = 1_000_000 }),
		newVariant("100 KB", func(s *setting) { s.valueSize, s.goroutineCount, s.keyCount = 100_000, 16, 100 }),
		newVariant("Valkey server", func(s *setting) { s.startDeployment = (*fixture).startValkeyServer }),
		newVariant("Cluster", func(s *setting) { s.startDeployment = (*fixture).startCluster }),
		newVariant("1 ms link", func(s *setting) { s.startDeployment = (*fixture).startDelayedLink }),
	}
}

// A sweepFixture holds the store and the inputs of one setting.
type sweepFixture struct {
	*fixture
	setting
	deployment *deployment // nil for the memory engine
	store      bollard.Store
	keys       []string
	value      []byte
}

func (s setting) start() *sweepFixture {
	f := &sweepFixture{fixture: newFixture(), setting: s, keys: generateKeys(s.keyCount), value: generateRandomBytes(s.valueSize)}
	url := "memory://"
	if s.startDeployment != nil {
		f.deployment = s.startDeployment(f.fixture)
		url = f.deployment.formatURL(s.scheme)
	}
	if f.store = f.openStore(url); s.hasPolicies {
		f.store = wrapInAllPoliciesWithObserver(f.store, func(error) {}) // some operations expect an error, and each checks its own
	}
	return f
}

// forEachKey calls prepare concurrently with the index of every key.
func (f *sweepFixture) forEachKey(prepare func(i int)) { runInParallel(len(f.keys), prepare) }

// batchSize is the number of items that a batch operation receives.
const batchSize = 20

func (f *sweepFixture) getKeyBatch(i int) []string {
	keys := make([]string, batchSize)
	for j := range keys {
		keys[j] = f.keys[(i+j*7919)%len(f.keys)]
	}
	return keys
}
