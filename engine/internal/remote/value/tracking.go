package value

import (
	"context"
	"net/url"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// TrackValues implements [bollard.TrackingStore].
func (s *Store) TrackValues(r bollard.TrackRequest) (stop func()) {
	prefix := s.Keys.NamePrefix(r.Kind, r.Name)
	partitionsByHashTag := make(map[string]bollard.PartitionSet, bollard.PartitionCount)
	for partition := range bollard.PartitionCount {
		hashTag, _, _ := strings.Cut(getTagKey(&s.Keys, r.Kind, r.Name, partition, "")[len(prefix):], "}")
		partitionsByHashTag[hashTag] = 1 << partition
	}
	return s.tracker.Subscribe(s.Dispatcher, &dispatch.TrackingSubscription{TrackRequest: r, Prefix: prefix, OnKeyChange: func(suffix string) {
		// Other keys under the prefix are staged data and refresh locks.
		hashTag, rest, _ := strings.Cut(suffix, "}")
		if id, isValue := strings.CutPrefix(rest, ":"); isValue {
			r.Listener.InvalidateValue(id)
		} else if escapedTag, isTag := strings.CutPrefix(rest, "/"+tagPartPrefix); isTag {
			tag, _ := url.PathUnescape(strings.TrimSuffix(escapedTag, ":")) // a key that fails is not a tag of Bollard's
			r.Listener.InvalidateTag(tag, partitionsByHashTag[hashTag])
		}
	}})
}

// ReportCacheEvent implements [bollard.TrackingStore].
func (*Store) ReportCacheEvent(context.Context, bollard.CacheEvent) {}

// getTrackedOperation is the first step of a tracked read. It uses no plain command, which a
// demoted primary would answer with a value whose invalidation has already been delivered.
var getTrackedOperation = &dispatch.Operation[readRequest, readResult]{ReadOnly: true, Build: func(calls []*readCall) (transport.Command, func(transport.Reply) error) {
	keys := wire.NewDistinctKeys(calls, getStoredKey)
	return getFastScript.NewCommand(keys.Keys, "time"), func(reply transport.Reply) error {
		if len(reply.Items) != 2 {
			return wire.ErrBadReply
		}
		return keys.DistributeReply(reply.Items[0].Items, func(i int, item *transport.Reply) {
			calls[i].Reply = readResult{Reply: *item, readAt: reply.Items[1].Int}
		})
	}
}}

// getValue returns the value of a read. readAt is zero unless the read is tracked.
func (r *itemResult) getValue(readAt int64) bollard.Value {
	v := r.value
	if readAt != 0 && v.Version != 0 {
		v.Tracking = &bollard.TrackingInfo{ReadAt: readAt}
		for _, tag := range r.tags {
			v.Tracking.Tags = append(v.Tracking.Tags, tag.name)
		}
	}
	return v
}
