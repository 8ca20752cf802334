package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

// hashScanRequest is a hash to scan, with the scan's position. index is its index in the caller's list.
type hashScanRequest struct {
	key, pattern     string
	partition, index int
	dispatch.ScanPosition
}

type hashScanPage struct {
	now    int64
	cursor string
	pairs  []transport.Reply
}

var hashScanScript = script.New("queue/hash_scan", script.AllowOOM)

var hashScan = &dispatch.Operation[hashScanRequest, hashScanPage]{
	ReadOnly: true,
	Build: func(calls []*dispatch.Call[hashScanRequest, hashScanPage]) (transport.Command, func(transport.Reply) error) {
		var keys, args []string
		for _, c := range calls {
			keys, args = append(keys, c.Request.key), append(args, c.Request.GetCursor(), c.Request.pattern)
		}
		return hashScanScript.NewCommand(keys, args...), func(reply transport.Reply) error {
			if len(reply.Items) != 1+len(calls) {
				return wire.ErrBadReply
			}
			for i, c := range calls {
				if page := reply.Items[1+i].Items; len(page) == 2 {
					c.Reply = hashScanPage{reply.Items[0].Int, page[0].Text, page[1].Items}
				} else {
					c.Err = fmt.Errorf("%w: key %q is not a hash", bollard.ErrCorrupt, c.Request.key)
				}
			}
			return nil
		}
	},
}

// scanHashes reads hashes page by page, and returns the store's time. It
// calls visit with the index of a hash and a field, and may do so more than once for a field.
func (s *Store) scanHashes(ctx context.Context, hashes []hashScanRequest, visit func(hash int, field, value string)) (time.Time, error) {
	var now int64
	for i := range hashes {
		hashes[i].index = i
	}
	for len(hashes) > 0 {
		calls := make([]dispatch.Call[hashScanRequest, hashScanPage], len(hashes))
		for i, h := range hashes {
			calls[i].Request, calls[i].Partition, calls[i].Cost = h, h.partition, dispatch.MaxBatchCost/16
		}
		pages, err := hashScan.DoMany(ctx, s.Dispatcher, calls)
		if err != nil {
			return time.Time{}, err
		}
		hashes = nil
		for i, page := range pages {
			if page.Err != nil {
				return time.Time{}, page.Err
			}
			h := calls[i].Request
			for pairs := page.Value.pairs; len(pairs) >= 2; pairs = pairs[2:] {
				visit(h.index, pairs[0].Text, pairs[1].Text)
			}
			if now = max(now, page.Value.now); !h.Advance(page.Value.cursor, "") {
				hashes = append(hashes, h)
			}
		}
	}
	return time.UnixMicro(now), nil
}
