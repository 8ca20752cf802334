package dispatch

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard/internal/errs"
)

// evictionState caches the check of a node's eviction policy.
type evictionState struct {
	latest          atomic.Pointer[evictionCheck]
	refresh         sharedTask
	warnedUnchecked atomic.Bool // the warning about an unreadable policy has been logged
}

type evictionCheck struct {
	err         error // nil if keys without a TTL are safe
	isUnchecked bool
	refreshAt   time.Time
}

const (
	safePolicyTTL = time.Minute
	// unsafePolicyTTL is short so that service resumes soon after the setting is fixed.
	unsafePolicyTTL = time.Second
)

// checkEvictionPolicy returns ErrInvalid if the node may evict keys that have no TTL, unless
// AllowEviction is set. Only the first check blocks; later ones refresh in the background.
func (n *Node) checkEvictionPolicy(ctx context.Context, now time.Time) error {
	if n.dispatcher.AllowEviction {
		return nil
	}
	e := &n.eviction
	if check := e.latest.Load(); check == nil || now.After(check.refreshAt) {
		// If a refresh fails, the previous result stays in effect.
		if run := e.refresh.start(n.dispatcher, 0, n.loadEvictionPolicy); check == nil {
			if err := run.wait(ctx); err != nil {
				return err
			}
		}
	}
	check := e.latest.Load()
	if check.isUnchecked && !e.warnedUnchecked.Load() && !e.warnedUnchecked.Swap(true) {
		n.dispatcher.getLogger().Warn("bollard: INFO is denied or has no maxmemory_policy, so the eviction policy is unchecked", "node", n.getLogName())
	}
	return check.err
}

func (n *Node) loadEvictionPolicy(ctx context.Context) error {
	if check := n.eviction.latest.Load(); check != nil && time.Now().Before(check.refreshAt) {
		return nil // a run finished after the caller read the previous result
	}
	info, err := n.GetInfo(ctx, "memory")
	if err == nil {
		n.eviction.latest.Store(newEvictionCheck(info))
	}
	return err
}

// newEvictionCheck evaluates the fields of INFO, which are nil if the server denies it.
func newEvictionCheck(info map[string]string) *evictionCheck {
	policy := info["maxmemory_policy"]
	check := &evictionCheck{isUnchecked: policy == "", refreshAt: time.Now().Add(safePolicyTTL)}
	if policy != "" && !isEvictionSafe(policy, info["maxmemory"]) {
		check.refreshAt = time.Now().Add(unsafePolicyTTL)
		check.err = errs.Invalidf("the server's maxmemory-policy is %s, which can evict jobs, locks and sequences; "+
			"set it to noeviction or a volatile-* policy, or accept the risk with allow_eviction=true", policy)
	}
	return check
}

// isEvictionSafe reports whether a server with these settings keeps keys that have no TTL. An
// allkeys-* policy is inactive without a memory limit. Any unknown policy is assumed to evict.
func isEvictionSafe(policy, maxMemory string) bool {
	return policy == "noeviction" || strings.HasPrefix(policy, "volatile-") ||
		strings.HasPrefix(policy, "allkeys-") && maxMemory == "0"
}
