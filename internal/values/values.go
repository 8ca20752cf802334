// Package values holds the operations on a [bollard.ValueStore] that caches and sessions share.
package values

import (
	"context"
	"math/rand/v2"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// NewVersion returns a random, nonzero version for a write.
func NewVersion() uint64 { return max(rand.Uint64(), 1) }

// Delete deletes the targets, and returns how many were live. With several targets, its error is
// a *bollard.BatchError unless the whole request failed.
func Delete(ctx context.Context, s bollard.ValueStore, targets ...bollard.ValueTarget) (deletedCount int, _ error) {
	if len(targets) == 0 {
		return 0, nil
	}
	outcomes, err := s.ValueDelete(ctx, bollard.ValueDeleteRequest{Targets: targets})
	if err != nil {
		return 0, err
	}
	for _, o := range outcomes {
		if o.Value {
			deletedCount++
		}
	}
	if len(outcomes) == 1 {
		return deletedCount, outcomes[0].Err
	}
	return deletedCount, errs.FromOutcomes(outcomes)
}

// DeletePages deletes, one page at a time, the IDs that listPage returns and shouldDelete accepts,
// under the kind, name and scope of base. It returns how many were live, even if it fails.
func DeletePages(ctx context.Context, s bollard.ValueStore, base bollard.Key,
	listPage func(cursor string) (bollard.Page, error), shouldDelete func(id string) bool,
) (deletedCount int, _ error) {
	for page := (bollard.Page{}); ; {
		var err error
		if page, err = listPage(page.Cursor); err != nil {
			return deletedCount, errs.WrapPartial(deletedCount > 0, err)
		}
		var targets []bollard.ValueTarget
		for _, base.ID = range page.IDs {
			if ctx.Err() != nil {
				return deletedCount, errs.WrapPartial(deletedCount > 0, errs.Unavailable(ctx.Err()))
			}
			if shouldDelete(base.ID) {
				targets = append(targets, bollard.ValueTarget{Key: base})
			}
		}
		pageCount, err := Delete(ctx, s, targets...)
		if deletedCount += pageCount; err != nil || page.Cursor == "" {
			return deletedCount, errs.WrapPartial(deletedCount > 0, err)
		}
	}
}
