package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

// Leases have no fallback: a lock from anywhere but the store would exclude nobody.

func (w *wrapper) LeaseAcquire(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return runOperation(ctx, w, singleShard("LeaseAcquire", r.Key), r, trackResends(bollard.Store.LeaseAcquire), &leaseAcquire)
}

func (w *wrapper) LeaseExtend(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return runOperation(ctx, w, singleShard("LeaseExtend", r.Key), r, trackResends(bollard.Store.LeaseExtend), &leaseChange)
}

func (w *wrapper) LeaseRelease(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return runOperation(ctx, w, singleShard("LeaseRelease", r.Key), r, trackResends(bollard.Store.LeaseRelease), &leaseChange)
}

func (w *wrapper) LeaseGet(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return runOperation(ctx, w, singleShard("LeaseGet", r.Key), r, bollard.Store.LeaseGet, nil)
}

func (w *wrapper) LeaseInspect(ctx context.Context, r bollard.LeaseInspectRequest) ([]bollard.LeaseEntry, error) {
	return runOperation(ctx, w, singleShard("LeaseInspect", r.Key), r, bollard.Store.LeaseInspect, nil)
}

func (w *wrapper) LeaseForceRelease(ctx context.Context, r bollard.LeaseForceReleaseRequest) (int, error) {
	return runOperation(ctx, w, singleShard("LeaseForceRelease", r.Key), r, bollard.Store.LeaseForceRelease, nil)
}

func (w *wrapper) LeaseList(ctx context.Context, r bollard.LeaseListRequest) ([]string, error) {
	return runOperation(ctx, w, multiShard("LeaseList", r.Key), r, bollard.Store.LeaseList, nil)
}

var leaseAcquire, leaseChange = newOutcomeHooks(OutcomeDenied), newOutcomeHooks(OutcomeMiss)

// newOutcomeHooks gives an outcome to the replies whose token has no lease.
func newOutcomeHooks(o Outcome) hooks[bollard.LeaseRequest, bollard.LeaseReply] {
	return hooks[bollard.LeaseRequest, bollard.LeaseReply]{getOutcome: func(r bollard.LeaseReply) Outcome {
		if r.Held {
			return OutcomeOK
		}
		return o
	}}
}

type leaseMethod = storeMethod[bollard.LeaseRequest, bollard.LeaseReply]

// trackResends returns do for the attempts of one call, and sets Resent in each
// reply that follows an unknown outcome.
func trackResends(do leaseMethod) leaseMethod {
	resent := false
	return func(s bollard.Store, ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
		reply, err := do(s, ctx, r)
		reply.Resent = reply.Resent || resent
		resent = resent || isOutcomeUnknown(err)
		return reply, err
	}
}
