package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Breaker configures a circuit breaker, which stops calling a store that keeps failing. On a
// Cluster each primary has a separate breaker.
//
// A failure is an attempt that returns ErrUnavailable or ErrOutcomeUnknown. ErrFull, ErrShed and a
// cancellation are not failures. An expired deadline of the caller is a failure only if it gave
// the store at least 10 ms and twice its normal latency, or 10 ms if it no longer answers Ping.
type Breaker struct {
	// FailureThreshold is the number of consecutive failures that opens the breaker. The
	// default is 5.
	FailureThreshold int
	// RecoveryTimeout is how long the breaker stays open before it permits one call as a
	// probe. The default is 5 s.
	RecoveryTimeout time.Duration
}

// ErrBreakerOpen is the ErrUnavailable of a call that a circuit breaker rejected.
var ErrBreakerOpen = fmt.Errorf("%w: the breaker is open", bollard.ErrUnavailable)

// BreakerState is the state of a circuit breaker.
type BreakerState uint8

// The states of a circuit breaker.
const (
	BreakerClosed   BreakerState = iota // permits all calls
	BreakerHalfOpen                     // permits one probe
	BreakerOpen                         // rejects all calls
)

var breakerStates = [...]BreakerState{
	gobreaker.StateClosed: BreakerClosed, gobreaker.StateHalfOpen: BreakerHalfOpen, gobreaker.StateOpen: BreakerOpen,
}

func (s BreakerState) String() string { return formatEnum(uint8(s), "closed", "half-open", "open") }

// BreakerChange describes a state transition of a circuit breaker.
type BreakerChange struct {
	Shard    string // the primary's address on a Cluster, and otherwise empty
	From, To BreakerState
	Err      error // the failure that opened the breaker, if To is BreakerOpen
}

// probeTimeout is how long a probe may run before the next call records it as failed. It
// matters only for a store that has no timeout.
const probeTimeout = 30 * time.Second

var (
	errProbeTimeout = errs.Unavailable(fmt.Errorf("the breaker's probe did not return within %v", probeTimeout))
	// errInconclusiveProbe is the result of a probe that was neither a success nor a store failure.
	errInconclusiveProbe = errors.New("inconclusive probe")
)

// breakerSet holds the circuit breaker of each shard.
type breakerSet struct {
	Breaker
	onChange  func(BreakerChange)
	unsharded *breaker // for the shard named "", the only one outside a Cluster
	byShard   sync.Map // from string to *breaker
}

func newBreakerSet(config *Breaker, onChange func(BreakerChange)) (*breakerSet, error) {
	if config == nil {
		return nil, nil
	}
	s := &breakerSet{onChange: onChange}
	var thresholdErr, recoveryErr error
	s.FailureThreshold, thresholdErr = validate.RangeOrDefault("Breaker.FailureThreshold", config.FailureThreshold, 5, math.MaxInt)
	s.RecoveryTimeout, recoveryErr = validate.DurationOrDefault("Breaker.RecoveryTimeout", config.RecoveryTimeout, 5*time.Second)
	s.unsharded = s.newBreaker("")
	return s, cmp.Or(thresholdErr, recoveryErr)
}

func (s *breakerSet) getBreaker(shard string) *breaker {
	if shard == "" {
		return s.unsharded
	}
	b, ok := s.byShard.Load(shard)
	if !ok {
		b, _ = s.byShard.LoadOrStore(shard, s.newBreaker(shard))
	}
	return b.(*breaker)
}

// breaker adds a lock-free fast path to gobreaker, which takes a mutex and reads the clock twice
// per call. While it is closed, circuit receives only failures and the first success after them.
type breaker struct {
	onChange func(BreakerChange)
	// generation increases with each state transition and each probe, and is even only while
	// the breaker is closed. The result of a permit from an earlier generation is ignored.
	generation       atomic.Uint64
	hasRecentFailure atomic.Bool // the latest recorded result was a failure

	mu             sync.Mutex // guards the fields below, and writes to those above
	circuit        *gobreaker.TwoStepCircuitBreaker[struct{}]
	lastFailure    error
	rejectionErr   error       // returned to callers while the breaker is not closed
	finishProbe    func(error) // nil unless a probe is in flight
	probeSentAt    time.Time
	pendingChanges []BreakerChange // not yet passed to onChange
	isNotifying    bool            // a goroutine is in onChange
}

func isClosedGeneration(generation uint64) bool { return generation&1 == 0 }

func (s *breakerSet) newBreaker(shard string) *breaker {
	b := &breaker{onChange: s.onChange}
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		// gobreaker stays open until strictly after Timeout, and replaces zero with 60 s.
		Timeout:     max(s.RecoveryTimeout-time.Nanosecond, time.Nanosecond),
		ReadyToTrip: func(c gobreaker.Counts) bool { return int64(c.ConsecutiveFailures) >= int64(s.FailureThreshold) },
		IsExcluded:  func(err error) bool { return errors.Is(err, errInconclusiveProbe) },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			b.handleStateChange(BreakerChange{Shard: shard, From: breakerStates[from], To: breakerStates[to]})
		},
	})
	return b
}

// handleStateChange is called by circuit, and therefore with mu held.
func (b *breaker) handleStateChange(change BreakerChange) {
	if change.To == BreakerClosed {
		b.generation.Add(1)
	} else {
		b.generation.Store((b.generation.Load() + 1) | 1)
	}
	if change.To == BreakerOpen {
		// lastFailure is included as text: it may match ErrOutcomeUnknown, and a rejection must not.
		change.Err, b.rejectionErr = b.lastFailure, fmt.Errorf("%w, after: %s", ErrBreakerOpen, b.lastFailure.Error())
	}
	if b.onChange != nil {
		b.pendingChanges = append(b.pendingChanges, change)
	}
}

// unlockAndNotify passes the pending changes to onChange in order, and releases mu. onChange
// runs without mu, so it may be slow or call the store.
func (b *breaker) unlockAndNotify() {
	defer b.mu.Unlock()
	for !b.isNotifying && len(b.pendingChanges) > 0 {
		b.notifyNextChange()
	}
}

func (b *breaker) notifyNextChange() {
	change := b.pendingChanges[0]
	b.pendingChanges, b.isNotifying = b.pendingChanges[1:], true
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.isNotifying = false
	}()
	b.onChange(change)
}

// acquirePermit returns a permit, which the caller must release, or an ErrBreakerOpen.
func (b *breaker) acquirePermit() (permit, error) {
	if generation := b.generation.Load(); isClosedGeneration(generation) {
		return permit{breaker: b, generation: generation}, nil
	}
	b.mu.Lock()
	defer b.unlockAndNotify()
	if b.finishProbe != nil && time.Since(b.probeSentAt) > probeTimeout {
		b.recordResult(errProbeTimeout)
	}
	if !isClosedGeneration(b.generation.Load()) {
		finish, err := b.circuit.Allow()
		if err != nil {
			return permit{}, b.rejectionErr
		}
		b.finishProbe, b.probeSentAt = finish, time.Now()
		b.generation.Add(2)
	}
	return permit{breaker: b, generation: b.generation.Load()}, nil
}

// recordResult passes circuit the result of a permit of the current generation. mu must be held.
func (b *breaker) recordResult(result error) {
	finish := b.finishProbe
	if b.finishProbe = nil; finish == nil {
		finish, _ = b.circuit.Allow() // cannot fail: without a probe, the circuit is closed
	}
	isFailure := errs.IsStoreFailure(result)
	if b.hasRecentFailure.Store(isFailure); isFailure {
		b.lastFailure = result
	}
	finish(result)
}
