package value

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/retry"
)

// scanCursor is the progress of a scan. It tracks partitions instead of nodes, so a slot that
// migrates during the scan is still covered.
type scanCursor struct {
	remaining uint32 // a bit for each partition that no completed pass has covered
	covering  uint32 // the partitions that the node owned when the current pass began
	addr      string // the node that ScanPosition belongs to
	dispatch.ScanPosition
}

const (
	scanCursorFormat = "%x %x %q %q %q %d"
	maxScanRestarts  = 3
)

var (
	errScanRestarted = errs.Unavailable(errors.New("the server restarted or was replaced more than 3 times during the scan"))
	scanEscaper      = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`)
)

// Scan implements [bollard.ValueStore].
func (s *Store) Scan(ctx context.Context, r bollard.ScanRequest) (bollard.Page, error) {
	c := scanCursor{remaining: 1<<bollard.PartitionCount - 1}
	if r.Cursor != "" {
		if _, err := fmt.Sscanf(r.Cursor, scanCursorFormat, &c.remaining, &c.covering, &c.Cursor, &c.addr, &c.RunID, &c.RestartCount); err != nil || c.remaining == 0 {
			return bollard.Page{}, errs.Invalidf("the cursor is not from Scan")
		}
	}
	ctx, cancel := s.WithTimeout(ctx)
	defer cancel()
	prefix := s.Keys.NamePrefix(r.Kind, r.Name)
	const partitionPattern = "{??}:"
	pattern := scanEscaper.Replace(prefix) + partitionPattern + scanEscaper.Replace(r.Prefix) + "*"
	storedKeys, err := s.scanNextPage(ctx, &c, pattern)
	for backoff := retry.NewBackoff(5*time.Millisecond, 100*time.Millisecond); errors.Is(err, dispatch.ErrSlotMigrating); {
		if dispatch.WaitToRetry(ctx, backoff.NextBackOff()) != nil {
			break
		}
		storedKeys, err = s.scanNextPage(ctx, &c, pattern)
	}
	if err != nil {
		return bollard.Page{}, err
	}

	var page bollard.Page
	for _, key := range storedKeys {
		id := key.Text[min(len(key.Text), len(prefix)+len(partitionPattern)):]
		if id != "" && s.Keys.Key(bollard.Key{Kind: r.Kind, Name: r.Name, ID: id}) == key.Text {
			page.IDs = append(page.IDs, id)
		}
	}
	if c.remaining != 0 {
		page.Cursor = fmt.Sprintf(scanCursorFormat, c.remaining, c.covering, c.Cursor, c.addr, c.RunID, c.RestartCount)
	}
	return page, nil
}

// scanNextPage sends one SCAN to the primary of the first remaining partition, and advances c.
func (s *Store) scanNextPage(ctx context.Context, c *scanCursor, pattern string) ([]transport.Reply, error) {
	t, err := s.GetTopology(ctx)
	if err != nil {
		return nil, err
	}
	partition := bits.TrailingZeros32(c.remaining)
	n := t.ByPartition[partition]
	if n.Addr != c.addr {
		c.Cursor, c.addr = "", n.Addr
	}
	if c.Cursor == "" {
		if c.covering, err = n.GetOwnedPartitions(ctx, partition); err != nil {
			return nil, err
		}
	}
	commands := []transport.Command{
		{Name: "SCAN", Args: []string{c.GetCursor(), "MATCH", pattern, "COUNT", "1000"}},
		{Name: "INFO", Args: []string{"server"}},
	}
	n.SendCommands(ctx, partition, commands)
	reply := commands[0].Reply.Items
	if err := commands[0].Err; err != nil {
		return nil, err
	} else if len(reply) != 2 {
		return nil, wire.ErrBadReply
	}
	server, err := dispatch.ParseInfo(commands[1].Reply, commands[1].Err)
	if err != nil {
		return nil, err
	}
	finished := c.Advance(reply[0].Text, server["run_id"])
	if c.RestartCount > maxScanRestarts {
		return nil, errScanRestarted
	}
	if finished {
		owned, err := n.GetOwnedPartitions(ctx, partition)
		if err != nil {
			return nil, err
		}
		c.remaining &^= c.covering & owned
	}
	return reply[1].Items, nil
}
