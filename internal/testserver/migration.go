package testserver

import (
	"context"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/internal/testutil"
)

// Migration is a slot migration in progress, performed with the commands that redis-cli uses.
type Migration struct {
	From, To *Server

	cluster *Cluster
	slots   []int
	toID    string
}

// LocateKey returns the slot of a key, and the primary that has it.
func (c *Cluster) LocateKey(key string) (int, *Server) {
	c.t.Helper()
	slot, err := c.Primaries[0].Client.ClusterKeySlot(context.Background(), key).Result()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	addr := c.Primaries[0].GetSlotOwners()(int(slot))
	return int(slot), c.Primaries[slices.IndexFunc(c.Primaries, func(s *Server) bool { return s.Addr == addr })]
}

// GetSlotOwners returns a Cluster node's present view: the address of each slot's primary.
func (s *Server) GetSlotOwners() func(slot int) string {
	s.t.Helper()
	ranges, err := s.Client.ClusterSlots(context.Background()).Result() //nolint:staticcheck // unlike SHARDS, it lists no primary that has failed over
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return func(slot int) string {
		for _, r := range ranges {
			if r.Start <= slot && slot <= r.End {
				return r.Nodes[0].Addr
			}
		}
		return ""
	}
}

// StartMigration holds slots in the MIGRATING state until Finish.
func (c *Cluster) StartMigration(from, to *Server, slots ...int) *Migration {
	c.t.Helper()
	m := &Migration{From: from, To: to, cluster: c, slots: slots, toID: to.Do("CLUSTER", "MYID")}
	m.setSlotState(to, "IMPORTING", from.Do("CLUSTER", "MYID"))
	m.setSlotState(from, "MIGRATING", m.toID)
	return m
}

// MoveKeys migrates the keys for which shouldMove reports true.
func (m *Migration) MoveKeys(shouldMove func(key string) bool) {
	m.cluster.t.Helper()
	const maxKeyCount = 1 << 20
	listed := m.runForEachSlot(m.From, func(slot int) []any { return []any{"CLUSTER", "GETKEYSINSLOT", slot, maxKeyCount} })
	for _, list := range listed {
		keys := slices.DeleteFunc(list.(*goredis.Cmd).Val().([]any), func(key any) bool { return !shouldMove(key.(string)) })
		for page := range slices.Chunk(keys, 100) {
			command := append([]any{"MIGRATE", "127.0.0.1", m.To.Port, "", 0, 20_000, "KEYS"}, page...)
			if err := m.From.Client.Do(context.Background(), command...).Err(); err != nil {
				m.cluster.t.Fatalf("MIGRATE: %v", err)
			}
		}
	}
}

// Finish migrates the remaining keys, and waits until all primaries agree on the new owner.
func (m *Migration) Finish() {
	c := m.cluster
	c.t.Helper()
	m.MoveKeys(func(string) bool { return true })
	m.setSlotState(m.To, "NODE", m.toID)
	m.setSlotState(m.From, "NODE", m.toID)
	for _, s := range c.Primaries {
		testutil.WaitUntil(c.t, "the primaries agree on the slots", func() bool {
			owner := s.GetSlotOwners()
			return !slices.ContainsFunc(m.slots, func(slot int) bool { return owner(slot) != m.To.Addr }) && s.getEpoch() == m.To.getEpoch()
		})
	}
}

// getEpoch returns the node's current epoch. A node must have the latest one before it imports a
// slot, or its ownership may be overridden by an older configuration.
func (s *Server) getEpoch() string {
	return parseInfoField(s.Do("CLUSTER", "INFO"), "cluster_current_epoch")
}

func (m *Migration) setSlotState(s *Server, state, id string) {
	m.runForEachSlot(s, func(slot int) []any { return []any{"CLUSTER", "SETSLOT", slot, state, id} })
}

func (m *Migration) runForEachSlot(s *Server, command func(slot int) []any) []goredis.Cmder {
	ctx := context.Background()
	replies, err := s.Client.Pipelined(ctx, func(p goredis.Pipeliner) error {
		for _, slot := range m.slots {
			p.Do(ctx, command(slot)...)
		}
		return nil
	})
	if err != nil {
		m.cluster.t.Fatalf("%v", err)
	}
	return replies
}
