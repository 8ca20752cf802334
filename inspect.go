package bollard

import (
	"context"
	"time"
)

// InspectStore provides the server diagnostics that the `bollard doctor` command reports.
type InspectStore interface {
	// Inspect reads the state and configuration of each primary, in several round trips. It writes
	// no key and publishes nothing. It fails only if no primary replies.
	Inspect(ctx context.Context, r InspectRequest) (InspectReply, error)
}

// InspectRequest is the request of Inspect. It has no parameters.
type InspectRequest struct{}

// IsIdempotent reports whether the request is safe to send twice.
func (InspectRequest) IsIdempotent() bool { return true }

// Topology is how a store's keys are distributed.
type Topology string

// The topologies.
const (
	TopologyMemory  Topology = "memory"  // inside this process
	TopologySingle  Topology = "single"  // on one primary, possibly discovered through Sentinel
	TopologyCluster Topology = "cluster" // over the primaries of a Cluster
)

// InspectReply describes a store, and the servers behind it.
type InspectReply struct {
	Topology Topology
	// Prefix and AllowEviction are a network engine's options.
	Prefix        string
	AllowEviction bool
	// IsSharded is true if the keys of one command must share a hash slot: on a Cluster, and on
	// a sharded server behind one endpoint.
	IsSharded bool
	// HasShardedPubSub is true if PUBLISH and SUBSCRIBE are aliases of their sharded forms.
	HasShardedPubSub bool
	// PoolSize is the maximum number of round trips in flight to each primary.
	PoolSize int
	// SubscribeErr is the error from subscribing to notifications, or nil.
	SubscribeErr error
	// Primaries lists the servers that hold Bollard's keys. The memory engine lists itself.
	Primaries []Primary
}

// Primary describes one server.
type Primary struct {
	// Addr is the name that [Store.Shard] returns for it.
	Addr string
	// PartitionCount is the number of key partitions that it serves.
	PartitionCount int
	// Err is the error from contacting it. If Err is set, the fields below are zero.
	Err error
	// Latency is the median of a few round trips.
	Latency time.Duration
	// ScriptErr is the error from running a script that may write under the prefix, or nil. If it
	// is set, Denied is unknown.
	ScriptErr error
	// Denied lists, in order, the commands that Bollard uses and this user may not
	// run on its keys or channels.
	Denied []string
	// AllowsTracking reports whether this user may run CLIENT TRACKING. Like Denied, it is
	// unknown if ScriptErr is set.
	AllowsTracking bool
	// ClientCount is its number of connections, and MaxClients its maxclients. Both are zero if
	// INFO does not report them.
	ClientCount, MaxClients int
	// Info is nil if the server denies INFO.
	Info *ServerInfo
	// Config is nil if the server denies CONFIG, as managed ones do.
	Config *ServerConfig
}

// ServerInfo holds fields of a server's INFO reply.
type ServerInfo struct {
	// Product is "redis", "valkey", "memory", or the server_name of another server.
	Product, Version string
	// Replica is true if the server's role is replica.
	Replica bool
	// Replicas is the number of connected replicas.
	Replicas int
	// MaxBytes is zero if memory has no cap.
	UsedBytes, MaxBytes int64
	// EvictionPolicy is maxmemory-policy, and Evicted is the number of evicted keys.
	EvictionPolicy string
	Evicted        int64
	// AppendOnly is true if the append-only file is enabled.
	AppendOnly bool
	// SaveFailed is true if the last snapshot, or the last write to the append-only file, failed.
	SaveFailed bool
}

// ServerConfig holds the settings that INFO omits.
type ServerConfig struct {
	// Save is the snapshot schedule. Empty means never.
	Save string
	// AppendFsync is "always", "everysec" or "no".
	AppendFsync string
}
