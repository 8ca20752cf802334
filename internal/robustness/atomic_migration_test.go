package robustness

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// fillSlotScript creates ARGV[1] keys in the slot of KEYS[1].
const fillSlotScript = `for i = 1, tonumber(ARGV[1]) do redis.call('SET', KEYS[1] .. i, 'value') end return 0`

// migrateAtomically moves slots with the atomic slot migration of Redis 8.4 or Valkey 9, and waits
// until every primary reports the new owner.
func migrateAtomically(t *testing.T, cluster *testserver.Cluster, flavor testserver.Flavor, source, target *testserver.Server, slots []int) {
	t.Helper()
	var ranges []string
	for _, slot := range slices.Sorted(slices.Values(slots)) {
		ranges = append(ranges, strconv.Itoa(slot), strconv.Itoa(slot))
	}
	if flavor == testserver.Valkey {
		source.Do(slices.Concat([]string{"CLUSTER", "MIGRATESLOTS", "SLOTSRANGE"}, ranges, []string{"NODE", target.Do("CLUSTER", "MYID")})...)
	} else {
		target.Do(slices.Concat([]string{"CLUSTER", "MIGRATION", "IMPORT"}, ranges)...)
	}
	for _, primary := range cluster.Primaries {
		testutil.WaitUntil(t, "every primary reports the slots' new owner", func() bool {
			getOwner := primary.GetSlotOwners()
			return !slices.ContainsFunc(slots, func(slot int) bool { return getOwner(slot) != target.Addr }) &&
				!strings.Contains(primary.Do("CLUSTER", "INFO"), "cluster_slot_migration_active_tasks:1")
		})
	}
}

// The clients have the default timeout, which key-by-key migration of a large slot exceeds.
func TestLinearizability_AtomicSlotMigration(t *testing.T) {
	for _, flavor := range []testserver.Flavor{testserver.Redis, testserver.Valkey} {
		t.Run(string(flavor), func(t *testing.T) {
			cluster := testserver.StartCluster(t, flavor)
			source, target := cluster.Primaries[0], cluster.Primaries[1]
			var slots []int
			var slotKey string
			for _, key := range listPartitionKeys() {
				if slot, owner := cluster.LocateKey(key); owner == source {
					slots, slotKey = append(slots, slot), key
				}
			}
			source.Do("EVAL", fillSlotScript, "1", slotKey, strconv.Itoa(scaleIfTimed(20_000)))

			run := newShortScenario(flavor)
			load := startLoad(t, openClients(t, cluster.URL), run.seed, run.scale, false)
			stats := run.injectFaults(load, map[string]func(){"atomic slot migration": func() {
				migrateAtomically(t, cluster, flavor, source, target, slots)
				source, target = target, source
			}})
			if err := load.getFirstError(); err != nil {
				t.Errorf("%d calls failed; the first error: %v", stats.unknownCount+stats.unavailable, err)
			}
		})
	}
}
