package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
)

func checkTopology(reply bollard.InspectReply) Finding {
	switch reply.Topology {
	case bollard.TopologyMemory:
		return newFinding(StatusWarning, "the memory engine, which shares nothing and keeps nothing after its process").
			withFix("name a server, as in redis://localhost:6379")
	case bollard.TopologyCluster:
		partitionCounts := make([]string, len(reply.Primaries))
		for i, p := range reply.Primaries {
			partitionCounts[i] = fmt.Sprint(p.PartitionCount)
		}
		return newFinding(StatusOK, "a Cluster whose primaries serve %s of the %d key partitions; the prefix is %s", strings.Join(partitionCounts, ", "), bollard.PartitionCount, reply.Prefix)
	}
	if reply.IsSharded {
		return newFinding(StatusOK, "a sharded server behind one endpoint, so each command uses one hash slot; the prefix is %s", reply.Prefix)
	}
	return newFinding(StatusOK, "one primary; the prefix is %s", reply.Prefix)
}

// server is one primary, and the store that it belongs to.
type server struct {
	store bollard.InspectReply
	bollard.Primary
}

// maxLatency exceeds the usual round-trip time between the zones of a cloud region.
const maxLatency = 10 * time.Millisecond

func (s server) checkLatency() Finding {
	f := newFinding(StatusOK, "a round trip takes %v", s.Latency.Round(time.Microsecond))
	if s.Latency > maxLatency {
		f.Status = StatusWarning
		return f.withFix("each call waits this long: run the service nearer the server, and look for slow commands with SLOWLOG GET")
	}
	return f
}

// optionalCommands are needed only for one option or method, or for a fast path.
var optionalCommands = []string{"PING", "RPUSHX", "SCAN", "WAIT"}

func isChannelCommand(command string) bool { return command == "PUBLISH" || command == "SUBSCRIBE" }

// aclPatternDenial appears in the error for a key or channel that the ACL denies. A fix adds a
// pattern only in that case, because ACL SETUSER rejects a pattern for a user who has access to
// all.
const aclPatternDenial = "permissions to access"

func (s server) checkScripting() Finding {
	if s.ScriptErr != nil {
		f := newFinding(StatusProblem, "scripts do not run: %s", display.FormatError(s.ScriptErr))
		switch cause := s.ScriptErr.Error(); {
		case errors.Is(s.ScriptErr, bollard.ErrInvalid):
			return f.withFix("change the URL as the message says")
		case strings.Contains(cause, "READONLY"):
			return f.withFix("name the primary in the URL, or its sentinels")
		case strings.Contains(cause, "MISCONF"):
			return f.withFix("the server cannot write to its disk: see its log")
		case strings.Contains(cause, "NOREPLICAS"):
			return f.withFix("bring back its replicas, or lower min-replicas-to-write")
		case strings.Contains(cause, "CLUSTERDOWN"):
			return f.withFix("bring back the Cluster's failed primaries: see CLUSTER NODES")
		case strings.Contains(cause, "BUSY"):
			return f.withFix("another script is running: wait for it, or end it with SCRIPT KILL")
		case strings.Contains(cause, aclPatternDenial):
			return f.withFix("ACL SETUSER <user> ~%s", s.getACLPattern())
		case strings.Contains(cause, "NOPERM"), strings.Contains(cause, "ACL"), strings.Contains(cause, "can't run this command"):
			return f.withFix("ACL SETUSER <user> +eval +evalsha +time")
		}
		return f.withFix("use Redis 7.0 or later, or Valkey, with EVAL and EVALSHA enabled")
	}
	denied := slices.DeleteFunc(slices.Clone(s.Denied), isChannelCommand)
	if len(denied) == 0 {
		return newFinding(StatusOK, "scripts run, and may use every command that they need")
	}
	level := StatusWarning
	if slices.ContainsFunc(denied, func(command string) bool { return !slices.Contains(optionalCommands, command) }) {
		level = StatusProblem
	}
	return newFinding(level, "these commands are denied: %s", strings.Join(denied, ", ")).
		withFix("ACL SETUSER <user> +%s", strings.ToLower(strings.Join(denied, " +")))
}

func (s server) checkChannels() Finding {
	const allow = "ACL SETUSER <user> +publish +subscribe"
	switch err := s.store.SubscribeErr; {
	case err != nil:
		f := newFinding(StatusWarning, "subscribing fails, so waiters and workers poll: %s", display.FormatError(err))
		if strings.Contains(err.Error(), aclPatternDenial) {
			return f.withFix("ACL SETUSER <user> &%s", s.getACLPattern())
		} else if strings.Contains(err.Error(), "NOPERM") {
			return f.withFix(allow)
		}
		return f.withFix("check that the server, and any proxy in front of it, supports SUBSCRIBE")
	case slices.ContainsFunc(s.Denied, isChannelCommand):
		return newFinding(StatusWarning, "notifications are denied, so waiters and workers poll").withFix(allow)
	case s.ScriptErr != nil:
		return newFinding(StatusUnknown, "subscribing works, but only a script can check publishing").withFix("fix scripting first")
	case s.store.HasShardedPubSub:
		return newFinding(StatusOK, "PUBLISH is sharded, so notifications use one channel per key partition")
	}
	return newFinding(StatusOK, "notifications can be published and received")
}

func (s server) checkTracking() Finding {
	switch {
	case s.ScriptErr != nil:
		return newFinding(StatusUnknown, "only a script can check the permission for CLIENT TRACKING").withFix("fix scripting first")
	case !s.AllowsTracking:
		return newFinding(StatusWarning, "CLIENT TRACKING is denied or missing, so a cache with Local revalidates its entries every MaxStaleness").
			withFix("ACL SETUSER <user> +client|tracking")
	}
	return newFinding(StatusOK, "CLIENT TRACKING is allowed, so a cache with Local can receive invalidations")
}

var patternEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)

// getACLPattern matches the store's keys and channels, and no others.
func (s server) getACLPattern() string { return patternEscaper.Replace(s.store.Prefix) + ":*" }

// infoChecks need the server's INFO reply. manualCheck is what the user must verify if INFO is
// denied.
var infoChecks = []struct {
	name        string
	check       func(server) Finding
	manualCheck string
}{
	{"version", server.checkVersion, "it is Redis 7.0 or later, or Valkey"},
	{"eviction", server.checkEviction, "maxmemory-policy is noeviction or volatile-*"},
	{"memory", server.checkMemory, "it is well under maxmemory"},
	{"clients", server.checkClients, "maxclients exceeds pool_size + 1 times the number of processes"},
	{"persistence", server.checkPersistence, "appendonly is yes"},
	{"replication", server.checkReplication, "it is a primary with a replica"},
}

func (s server) checkVersion() Finding {
	f := newFinding(StatusOK, "%s %s", s.Info.Product, s.Info.Version)
	var major int
	if _, err := fmt.Sscanf(s.Info.Version, "%d.", &major); err != nil {
		f.Status = StatusUnknown
		return f.withFix("check that it is Redis 7.0 or later, or Valkey")
	} else if major < 7 {
		f.Status = StatusProblem
		return f.withFix("upgrade to Redis 7.0 or later, or to Valkey")
	}
	return f
}

func (s server) checkEviction() Finding {
	const fix = "CONFIG SET maxmemory-policy noeviction, or the same in your provider's settings"
	policy := s.Info.EvictionPolicy
	// As in the engine, a policy with an unrecognized name is assumed to evict any key.
	switch isVolatile := strings.HasPrefix(policy, "volatile-"); {
	case policy == "":
		return newFinding(StatusUnknown, "the server does not name its policy").withFix("check that it does not evict keys that have no TTL")
	case policy == "noeviction":
		return newFinding(StatusOK, "noeviction: no key is evicted")
	case s.Info.MaxBytes == 0 && (isVolatile || strings.HasPrefix(policy, "allkeys-")):
		return newFinding(StatusOK, "%s, but there is no maxmemory, so no key is evicted", policy)
	case !isVolatile && s.store.AllowEviction:
		return newFinding(StatusWarning, "%s can evict jobs, locks and sequences, which the URL accepts", policy).withFix(fix)
	case !isVolatile:
		return newFinding(StatusProblem, "%s can evict jobs, locks and sequences, so Bollard refuses to create them", policy).withFix(fix)
	case s.Info.Evicted > 0:
		return newFinding(StatusWarning, "%s has evicted %s, which can reset limits and end sessions early", policy, display.Pluralize(s.Info.Evicted, "key")).
			withFix("raise maxmemory, or move the cache to a server of its own")
	}
	return newFinding(StatusOK, "%s never evicts jobs, locks or sequences, and has evicted no key", policy)
}

func (s server) checkMemory() Finding {
	const mebibyte = 1 << 20
	used, capacity := float64(s.Info.UsedBytes)/mebibyte, float64(s.Info.MaxBytes)/mebibyte
	if capacity == 0 {
		return newFinding(StatusOK, "%.1f MiB used, with no maxmemory", used)
	}
	f := newFinding(StatusOK, "%.1f of %.1f MiB used", used, capacity)
	if used >= capacity && s.Info.EvictionPolicy == "noeviction" {
		f.Status = StatusProblem
	} else if used >= .9*capacity {
		f.Status = StatusWarning
	} else {
		return f
	}
	return f.withFix("raise maxmemory, or keep fewer finished jobs and cache entries: a full server rejects new state")
}

func (s server) checkClients() Finding {
	requiredCount := s.store.PoolSize + 1 // one more for the subscription
	if s.MaxClients == 0 {
		return newFinding(StatusUnknown, "the server does not report maxclients").withFix("check that it allows %d connections per process", requiredCount)
	}
	f := newFinding(StatusOK, "%d of maxclients %d connected; each process needs up to %d with pool_size=%d", s.ClientCount, s.MaxClients, requiredCount, s.store.PoolSize)
	if s.ClientCount+requiredCount > s.MaxClients {
		f.Status = StatusWarning
		return f.withFix("raise maxclients, or lower pool_size in the URL")
	}
	return f
}

func (s server) checkPersistence() Finding {
	const fix = "CONFIG SET appendonly yes, and put it in the server's configuration"
	switch c := s.Config; {
	case s.Info.SaveFailed:
		return newFinding(StatusProblem, "the last write to disk failed").withFix("see the server's log, and check its disk's space and permissions")
	case s.Info.AppendOnly && c == nil:
		return newFinding(StatusOK, "the append-only file is on")
	case s.Info.AppendOnly && c.AppendFsync == "no":
		return newFinding(StatusWarning, "the append-only file is on, but the system decides when it reaches the disk").withFix("CONFIG SET appendfsync everysec")
	case s.Info.AppendOnly:
		return newFinding(StatusOK, "the append-only file is on, with appendfsync %s", c.AppendFsync)
	case c == nil:
		return newFinding(StatusWarning, "no append-only file, and CONFIG is denied: a restart loses at least what came after any snapshot").
			withFix("turn on the append-only file in the server's or your provider's settings")
	case c.Save == "":
		return newFinding(StatusWarning, "none: a restart loses every job, and sequences start again").withFix(fix)
	}
	return newFinding(StatusWarning, "only snapshots: a crash loses the jobs and sequence numbers since the last").withFix(fix)
}

func (s server) checkReplication() Finding {
	switch {
	case s.Info.Replica:
		return newFinding(StatusProblem, "this server is a replica").withFix("name the primary in the URL, or its sentinels")
	case s.Info.Replicas == 0:
		return newFinding(StatusOK, "a primary with no replica")
	}
	return newFinding(StatusOK, "a primary with %s; a failover can lose the latest writes", display.Pluralize(s.Info.Replicas, "replica"))
}
