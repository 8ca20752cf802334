package session

import (
	"context"
	"slices"
	"sync"
)

// scsRequestTracker records which sessions the requests in progress have read, since scs does not
// identify the request of a commit. A request is identified by the Done channel of its context,
// and is removed when that closes.
type scsRequestTracker struct {
	mu       sync.Mutex // guards the maps and what they point to
	requests map[<-chan struct{}]*scsRequest
	sessions map[string]*scsSession // by token hash
}

type scsRequest struct {
	sessions []*scsSession
	isExempt bool // its next new token is saved even if its previous session was revoked
}

type scsSession struct {
	sessionRef
	user         string
	requestCount int
	isDeleted    bool

	// scs uses the same call to log out and to start a renewal, so only the request that made that
	// call may complete the renewal. renewingRequest is nil if the call had a derived context. The
	// renewal can then be completed only if no other delete competed with it (isContended).
	isRenewing, isContended bool
	renewingRequest         *scsRequest
}

func (s *scsSession) isRenewableBy(r *scsRequest) bool {
	return s.isRenewing && (s.renewingRequest == r || s.renewingRequest == nil && !s.isContended)
}

// maxSessionsPerRequest bounds the memory retained by a context that serves many requests.
const maxSessionsPerRequest = 8

// recordFind records that the request of ctx has read a session.
func (tracker *scsRequestTracker) recordFind(ctx context.Context, ref sessionRef, user string) {
	done := ctx.Done()
	if done == nil {
		return
	}
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	if tracker.requests == nil {
		tracker.requests, tracker.sessions = map[<-chan struct{}]*scsRequest{}, map[string]*scsSession{}
	}
	r := tracker.requests[done]
	if r == nil {
		r = new(scsRequest)
		tracker.requests[done] = r
		context.AfterFunc(ctx, func() { tracker.removeRequest(done) })
	}
	s := tracker.sessions[ref.tokenHash]
	if s == nil {
		s = new(scsSession)
		tracker.sessions[ref.tokenHash] = s
	}
	if s.sessionRef, s.user = ref, user; slices.Contains(r.sessions, s) {
		return
	}
	s.requestCount++
	if r.sessions, r.isExempt = append(r.sessions, s), false; len(r.sessions) > maxSessionsPerRequest {
		tracker.releaseSession(r.sessions[0])
		r.sessions = slices.Delete(r.sessions, 0, 1)
	}
}

func (tracker *scsRequestTracker) removeRequest(done <-chan struct{}) {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	for _, s := range tracker.requests[done].sessions {
		tracker.releaseSession(s)
	}
	delete(tracker.requests, done)
}

func (tracker *scsRequestTracker) releaseSession(s *scsSession) {
	if s.requestCount--; s.requestCount == 0 {
		delete(tracker.sessions, s.tokenHash)
	}
}

// isInUse reports whether a request in progress has read the session with this tokenHash.
func (tracker *scsRequestTracker) isInUse(tokenHash string) bool {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	return tracker.sessions[tokenHash] != nil
}

// recordDelete records a deletion, and reports whether it may be the first step of renewing a
// user's token.
func (tracker *scsRequestTracker) recordDelete(tokenHash string) bool {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	s := tracker.sessions[tokenHash]
	if s == nil || s.user == "" {
		return false
	}
	s.isDeleted = true
	return true
}

// recordRenewalStart records whether a deletion was the one that marked its session as renewing.
func (tracker *scsRequestTracker) recordRenewalStart(ctx context.Context, tokenHash string, isApplied bool) {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	if s := tracker.sessions[tokenHash]; s != nil && isApplied {
		s.isRenewing, s.renewingRequest = true, tracker.requests[ctx.Done()]
	} else if s != nil {
		s.isContended = true
	}
}

// popDeletedSession returns, once, a session of user that the request read and that was then
// deleted. isRenewer reports whether this request may complete its renewal.
func (tracker *scsRequestTracker) popDeletedSession(ctx context.Context, user string) (_ storageID, isRenewer, ok bool) {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	r := tracker.requests[ctx.Done()]
	if r == nil || r.isExempt {
		return storageID{}, false, false
	}
	for i, s := range r.sessions {
		if s.isDeleted && s.user == user {
			r.sessions = slices.Delete(r.sessions, i, i+1)
			tracker.releaseSession(s)
			return s.storageID, s.isRenewableBy(r), true
		}
	}
	return storageID{}, false, false
}

func (tracker *scsRequestTracker) exemptFromRevocation(ctx context.Context) {
	tracker.mu.Lock()
	defer tracker.mu.Unlock()
	if r := tracker.requests[ctx.Done()]; r != nil {
		r.isExempt = true
	}
}
