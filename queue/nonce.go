package queue

import (
	"sync/atomic"

	"github.com/bollard-go/bollard"
)

// nonceSource allocates the nonces that share one random Source.
type nonceSource struct {
	source         uint64
	allocatedCount atomic.Uint64
}

// allocate reserves count consecutive nonces and returns the first.
func (s *nonceSource) allocate(count int) bollard.Nonce {
	return bollard.Nonce{Source: s.source, Serial: s.allocatedCount.Add(uint64(count)) - uint64(count) + 1}
}

func offsetNonce(nonce bollard.Nonce, offset int) bollard.Nonce {
	nonce.Serial += uint64(offset)
	return nonce
}
