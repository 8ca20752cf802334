package value

import (
	"context"
	"errors"
	"slices"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// unlinkOperation deletes the keys of each call, regardless of their type.
var unlinkOperation = &dispatch.Operation[[]string, struct{}]{Build: func(calls []*dispatch.Call[[]string, struct{}]) (transport.Command, func(transport.Reply) error) {
	keys := make([]string, 0, len(calls)*len(calls[0].Request))
	for _, c := range calls {
		keys = append(keys, c.Request...)
	}
	return transport.Command{Name: "UNLINK", Keys: keys}, func(transport.Reply) error { return nil }
}}

// ValueInvalidate implements [bollard.ValueStore]. A tag has a key in each partition, so that one
// script can read a value and its tags.
func (s *Store) ValueInvalidate(ctx context.Context, r bollard.ValueInvalidateRequest) error {
	const maxTagsPerCommand = 32
	if _, err := s.GetTopology(ctx); err != nil { // IsSharded depends on it
		return err
	}
	applied := false
	for tags := range slices.Chunk(r.Tags, maxTagsPerCommand) {
		keys := make([]string, 0, len(tags)*bollard.PartitionCount)
		for partition := range bollard.PartitionCount {
			for _, tag := range tags {
				keys = append(keys, getTagKey(&s.Keys, r.Kind, r.Name, partition, tag))
			}
		}
		if err := s.unlinkKeys(ctx, keys, s.IsSharded()); err != nil {
			return errs.WrapPartial(applied, err)
		}
		applied = true
	}
	return nil
}

// unlinkKeys deletes keys, which is ordered by partition and has the same number of keys for each.
func (s *Store) unlinkKeys(ctx context.Context, keys []string, isSharded bool) error {
	initCall := func(c *dispatch.Call[[]string, struct{}], keys []string) *dispatch.Call[[]string, struct{}] {
		for _, key := range keys {
			c.Cost += len(key)
		}
		c.Request = keys
		return c
	}
	if !isSharded {
		_, err := unlinkOperation.Do(ctx, s.Dispatcher, initCall(unlinkOperation.NewCall(), keys))
		return err
	}
	// Each key is a separate call, so that a command that a migrating slot rejects can be split.
	calls, keysPerPartition := make([]dispatch.Call[[]string, struct{}], len(keys)), len(keys)/bollard.PartitionCount
	for i := range calls {
		initCall(&calls[i], keys[i:i+1]).Partition = i / keysPerPartition
	}
	outcomes, err := unlinkOperation.DoMany(ctx, s.Dispatcher, calls)
	applied := false
	for _, o := range outcomes {
		if applied = applied || o.Err == nil; err == nil || errors.Is(o.Err, bollard.ErrOutcomeUnknown) {
			err = o.Err
		}
	}
	return errs.WrapPartial(applied, err)
}
