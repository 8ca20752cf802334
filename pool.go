package bollard

// PoolStats describes the connection pool to one primary.
type PoolStats struct {
	// Addr is what [Store.Shard] calls the primary.
	Addr string
	// Size is the maximum number of round trips in flight, and InUseCount the current number.
	Size, InUseCount int
	// ConnectionCount is the number of open connections. It is zero on the user's own client.
	ConnectionCount int
	// WaitingCount is the number of calls that wait for a connection.
	WaitingCount int
	// ShedCount is the total number of calls that failed with [ErrShed].
	ShedCount int64
}
