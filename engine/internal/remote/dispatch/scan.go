package dispatch

import (
	"cmp"
	"context"
	"errors"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/errs"
)

// ErrSlotMigrating is the error of a scan step on a partition whose slot is being migrated.
var ErrSlotMigrating = errs.Unavailable(errors.New("a Cluster slot is being migrated"))

// ScanPosition is the progress of a SCAN or HSCAN. The zero value is the start.
//
// Each server process orders its keys by its own random seed, so a restart or a failover
// between two pages can make a pass skip keys. A pass therefore restarts when the server's
// run_id changes. If the run_id is unknown, a pass of several pages is made twice, since one
// such event cannot affect both passes.
type ScanPosition struct {
	Cursor       string // the server's cursor; empty at the start of a pass
	RunID        string // the run_id of the process that gave Cursor; empty if unknown
	RestartCount int    // how often the pass was restarted
}

// GetCursor returns the cursor argument for the next page.
func (p *ScanPosition) GetCursor() string { return cmp.Or(p.Cursor, "0") }

// Advance records the cursor in a page's reply, and reports whether the scan is complete.
func (p *ScanPosition) Advance(nextCursor, runID string) (complete bool) {
	resumed, sameProcess := p.Cursor != "", runID == p.RunID
	p.Cursor, p.RunID = nextCursor, runID
	switch {
	case resumed && (!sameProcess || runID == "" && nextCursor == "0" && p.RestartCount == 0):
		p.Cursor = ""
		p.RestartCount++
	case nextCursor == "0":
		p.Cursor, p.RestartCount = "", 0
		return true
	}
	return false
}

// GetOwnedPartitions returns a bit set of the partitions that the primary of partition holds
// in full. A primary redirects a command on an absent key of any other partition. It fails
// with [ErrSlotMigrating] if partition itself is not in the set.
func (n *Node) GetOwnedPartitions(ctx context.Context, partition int) (owned uint32, _ error) {
	if !n.IsCluster {
		return 1<<bollard.PartitionCount - 1, nil
	}
	s, commands := n.dispatcher, make([]transport.Command, bollard.PartitionCount)
	for i := range commands {
		commands[i] = transport.Command{Name: "EXISTS", Args: []string{s.GetProbeKey(i)}}
	}
	n.SendCommands(ctx, partition, commands)
	for i, c := range commands {
		if c.Err == nil {
			owned |= 1 << i
		} else if !HasErrorCode(c.Err, "MOVED") && !HasErrorCode(c.Err, "ASK") {
			return 0, c.Err
		}
	}
	if owned&(1<<partition) == 0 {
		// Following the redirect makes the client reload its slot table.
		n.Send(ctx, []transport.Command{{Name: "EXISTS", Keys: []string{s.GetProbeKey(partition)}}}, true, s.Transport.Do)
		s.startDiscovery(minDiscoveryInterval)
		return 0, ErrSlotMigrating
	}
	return owned, nil
}
