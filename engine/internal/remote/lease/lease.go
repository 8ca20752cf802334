package lease

import (
	"context"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

type leaseRequest struct {
	bollard.LeaseRequest
	store *Store
}

type (
	leaseCall      = dispatch.Call[leaseRequest, bollard.LeaseReply]
	leaseOperation = dispatch.Operation[leaseRequest, bollard.LeaseReply]
)

var (
	denyOOMScript, allowOOMScript = script.New("lease/lease", script.DenyOOM), script.New("lease/lease", script.AllowOOM)

	leaseAcquire = &leaseOperation{Build: newBuilder(denyOOMScript, actionAcquire), Durable: true}
	leaseExtend  = &leaseOperation{Build: newBuilder(allowOOMScript, actionExtend), HighPriority: true}
	leaseRelease = &leaseOperation{Build: newBuilder(allowOOMScript, actionRelease), HighPriority: true}
	leaseGet     = &leaseOperation{Build: newBuilder(allowOOMScript, actionGet), ReadOnly: true}
)

// LeaseAcquire implements [bollard.LeaseStore].
func (s *Store) LeaseAcquire(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return leaseAcquire.Do(ctx, s.Dispatcher, s.prepareCall(leaseAcquire.NewCall(), &r))
}

// LeaseExtend implements [bollard.LeaseStore].
func (s *Store) LeaseExtend(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	if r.Replicas > 0 {
		return s.extendOnReplicas(ctx, &r)
	}
	return leaseExtend.Do(ctx, s.Dispatcher, s.prepareCall(leaseExtend.NewCall(), &r))
}

// LeaseRelease implements [bollard.LeaseStore].
func (s *Store) LeaseRelease(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return leaseRelease.Do(ctx, s.Dispatcher, s.prepareCall(leaseRelease.NewCall(), &r))
}

// LeaseGet implements [bollard.LeaseStore].
func (s *Store) LeaseGet(ctx context.Context, r bollard.LeaseRequest) (bollard.LeaseReply, error) {
	return leaseGet.Do(ctx, s.Dispatcher, s.prepareCall(leaseGet.NewCall(), &r))
}

func (s *Store) prepareCall(c *leaseCall, r *bollard.LeaseRequest) *leaseCall {
	c.Partition = r.Key.Partition()
	c.Request = leaseRequest{*r, s}
	c.Cost = len(r.Key.ID) + 32*min(r.Permits, 256) // the script copies up to 256 holders of 32 bytes
	return c
}

// extendOnReplicas sends the script unbatched and followed by WAIT, because WAIT
// covers only the writes of its own connection, and whatever came before those.
func (s *Store) extendOnReplicas(ctx context.Context, r *bollard.LeaseRequest) (none bollard.LeaseReply, _ error) {
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	t, err := s.GetTopology(ctx)
	if err != nil {
		return none, err
	}
	c := s.prepareCall(new(leaseCall), r)
	extend, read := leaseExtend.Build([]*leaseCall{c})
	// A second send after NOSCRIPT would come after the WAIT.
	extend.Name, extend.Script = "EVAL", allowOOMScript.Source()

	deadline, _ := ctx.Deadline()
	replicaTimeout := max(min(r.ReplicaTimeout, time.Until(deadline)*3/4), time.Millisecond) // zero would block indefinitely
	commands := []transport.Command{extend, {
		Name: "WAIT", Args: []string{strconv.Itoa(r.Replicas), strconv.FormatInt(replicaTimeout.Milliseconds(), 10)},
	}}
	t.ByPartition[c.Partition].Send(ctx, commands, false, func(ctx context.Context, commands []transport.Command) {
		s.Transport.DoOn(ctx, extend.Keys[0], commands)
	})

	if err := commands[0].Err; err != nil {
		return none, err
	}
	if err := read(commands[0].Reply); err != nil {
		return none, err
	}
	switch wait := commands[1]; {
	case c.Err != nil || !c.Reply.Held:
	case dispatch.HasErrorCode(wait.Err, "NOPERM") || dispatch.HasErrorCode(wait.Err, "unknown command"):
		return none, errs.Invalidf("Replicas needs the WAIT command, which the server denies")
	case wait.Err != nil:
		c.Reply.MissingReplicas = r.Replicas
	default:
		c.Reply.MissingReplicas = max(r.Replicas-int(wait.Reply.Int), 0)
	}
	return c.Reply, c.Err
}
