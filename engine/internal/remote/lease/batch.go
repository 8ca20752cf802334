package lease

import (
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// actionName is how lease/lease.lua names an operation.
type actionName string

const actionAcquire, actionExtend, actionRelease, actionGet actionName = "acquire", "extend", "release", "get"

// callGroup is calls on distinct keys of one hash, with equal settings.
type callGroup []*leaseCall

func (group callGroup) canAdd(c *leaseCall) bool {
	a, b := &group[0].Request, &c.Request
	return a.Key.Kind == b.Key.Kind && a.Key.Name == b.Key.Name &&
		a.TTL == b.TTL && a.Permits == b.Permits && a.HeartbeatInterval == b.HeartbeatInterval && a.RevokeToken == b.RevokeToken &&
		a.Shared == b.Shared && a.Label == b.Label &&
		!slices.ContainsFunc(group, func(other *leaseCall) bool { return other.Request.Key.ID == b.Key.ID })
}

// groupCalls splits calls into groups, and keeps the order of those on one key.
func groupCalls(calls []*leaseCall) []callGroup {
	if len(calls) == 1 {
		return []callGroup{calls}
	}
	groups := make([]callGroup, 0, min(len(calls), bollard.PartitionCount))
	for _, remaining := range dispatch.SplitByPartition(calls, func(c *leaseCall) int { return c.Partition }) {
		for len(remaining) > 0 {
			n := 1
			for n < len(remaining) && callGroup(remaining[:n]).canAdd(remaining[n]) {
				n++
			}
			groups, remaining = append(groups, remaining[:n]), remaining[n:]
		}
	}
	return groups
}

// newBuilder returns the Build function for lease/lease.lua, which describes the formats.
func newBuilder(s *script.Script, action actionName) func([]*leaseCall) (transport.Command, func(transport.Reply) error) {
	return func(calls []*leaseCall) (transport.Command, func(transport.Reply) error) {
		const groupSize, typicalCallSize = 30, 44
		groups := groupCalls(calls)
		hashes, requests := make([]string, len(groups)), make(wire.Encoder, 0, dispatch.SubscriberIDSize+len(groups)*groupSize+len(calls)*typicalCallSize)
		for i, group := range groups {
			r := &group[0].Request
			hashes[i] = r.store.Keys.PartitionPart(r.Key.Kind, r.Key.Name, group[0].Partition, "leases")
			var entryTTL time.Duration
			if action == actionAcquire {
				entryTTL = bollard.LeaseMissedHeartbeats * r.HeartbeatInterval
			} else if action != actionGet && r.RevokeToken {
				entryTTL = bollard.LeaseRevocationTTL
			}
			permits, recordPrefix := r.Permits, "\x01\x00"
			if r.Shared {
				permits, recordPrefix = 0, "\x02\x02"
			}
			requests.PutUint16(len(group))
			requests.PutDouble(r.TTL.Microseconds())
			requests.PutUint16(permits)
			requests.PutDouble(r.HeartbeatInterval.Microseconds())
			requests.PutDouble(entryTTL.Microseconds())
			requests.PutString(r.Label)
			for _, c := range group {
				requests.PutUint16(1 + len(c.Request.Key.ID))
				requests = append(append(requests, 'k'), c.Request.Key.ID...)
				requests = append(append(requests, recordPrefix...), c.Request.Token[:]...)
			}
		}
		requests = append(requests, calls[0].Request.store.GetSubscriberID()...)
		return s.NewCommand(hashes, string(action), string(requests)), func(reply transport.Reply) error { return decodeReplies(groups, action, reply) }
	}
}

func decodeReplies(groups []callGroup, action actionName, reply transport.Reply) error {
	fences := wire.Decoder{Remaining: reply.Text}
	generalReplies := wire.Decoder{Remaining: reply.Text}
	generalReplies.ReadBytes(8 * len(groups))
	number, nextGeneralNumber := 0, 0
	for _, group := range groups {
		fastReply := bollard.LeaseReply{Held: action != actionGet, Fence: fences.ReadDouble()}
		if r := &group[0].Request; action == actionAcquire {
			fastReply.TTL, fastReply.Busy, fastReply.Shared = r.TTL, r.Permits == 1 && !r.Shared, r.Shared
		}
		for _, c := range group {
			if number++; nextGeneralNumber < number && generalReplies.Remaining != "" {
				nextGeneralNumber = generalReplies.ReadUint16()
			}
			if c.Reply = fastReply; nextGeneralNumber == number {
				c.Reply, c.Err = decodeReply(&generalReplies)
			}
		}
	}
	return generalReplies.Finish()
}

func decodeReply(d *wire.Decoder) (bollard.LeaseReply, error) {
	const held, busy, shared, corrupt = 1, 2, 4, 0xFFFF
	flags, fence, remaining := d.ReadUint16(), d.ReadDouble(), time.Duration(d.ReadDouble())*time.Microsecond
	switch {
	case flags == corrupt:
		return bollard.LeaseReply{}, bollard.ErrCorrupt
	case flags&held != 0:
		return bollard.LeaseReply{Held: true, Fence: fence, TTL: remaining, Shared: flags&shared != 0, Busy: flags&busy != 0}, nil
	}
	return bollard.LeaseReply{Busy: flags&busy != 0, RetryAfter: remaining}, nil
}
