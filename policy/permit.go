package policy

import (
	"errors"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// permit is a circuit breaker's permission for one attempt. It collects the attempt's results,
// and release reports them. The zero permit belongs to no breaker.
type permit struct {
	breaker    *breaker
	generation uint64 // the breaker's generation when it issued the permit
	hasReply   bool
	failure    error // the first store failure
}

// addError adds the error of the attempt, or of one of its items. One reply proves that the
// shard is reachable, whatever happens to the other items.
func (p *permit) addError(err error) {
	switch {
	case errors.Is(err, bollard.ErrShed): // not sent, so it says nothing about the shard
	case isDefinitiveResult(err) || errors.Is(err, bollard.ErrFull):
		p.hasReply = true
	case p.failure == nil && errs.IsStoreFailure(err):
		p.failure = err
	}
}

func (p *permit) release() {
	b, isProbe := p.breaker, !isClosedGeneration(p.generation)
	if b == nil {
		return
	}
	var result error
	switch {
	case p.hasReply:
		if !isProbe && !b.hasRecentFailure.Load() {
			return
		}
	case p.failure != nil:
		result = p.failure
	case isProbe:
		result = errInconclusiveProbe
	default:
		return
	}
	b.mu.Lock()
	defer b.unlockAndNotify()
	if b.generation.Load() == p.generation {
		b.recordResult(result)
	}
}

// shardPermits holds, for one attempt of a batch, each shard's permit or rejection.
type shardPermits map[string]*bollard.Outcome[permit]

// acquire asks the breaker of shard for a permit on the first call, and then repeats that result.
func (s *shardPermits) acquire(breakers *breakerSet, shard string) (*permit, error) {
	result := (*s)[shard]
	if result == nil {
		if *s == nil {
			*s = shardPermits{}
		}
		result = new(bollard.Outcome[permit])
		result.Value, result.Err = breakers.getBreaker(shard).acquirePermit()
		(*s)[shard] = result
	}
	return &result.Value, result.Err
}

func (s *shardPermits) release() {
	for _, result := range *s {
		result.Value.release()
	}
}
