package limit

import (
	"fmt"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/rate"
)

// The constants of script/lua/limit/format.lua.
const (
	corruptStatus     = 0xFFFF
	wrongWindowStatus = 0xFFFE
	blockID           = 0
	generationID      = 7
)

var errCorrupt = fmt.Errorf("%w: the key's record or log has an unexpected type or format", bollard.ErrCorrupt)

// replyDecoder reads a script's reply. Its buffers are reused for each request.
type replyDecoder struct {
	wire.Decoder
	now int64

	checks    []bollard.LimitCheck
	snapshots []rate.Snapshot

	// Storage for a request of one rule.
	firstCheck    [1]bollard.LimitCheck
	firstSnapshot [1]rate.Snapshot
}

// decodeFunc reads what follows the status of a request, and sets the replies of its calls.
type decodeFunc func(d *replyDecoder, calls []*call, status int)

func (b *batch) decodeReply(reply transport.Reply, decode decodeFunc) error {
	d := &replyDecoder{Decoder: wire.Decoder{Remaining: reply.Text}}
	d.checks, d.snapshots = d.firstCheck[:], d.firstSnapshot[:]
	d.now = d.ReadDouble()
	for _, m := range b.requests {
		switch status := d.ReadUint16(); {
		case d.Truncated:
			return wire.ErrBadReply
		case status == corruptStatus:
			for _, c := range m.calls {
				c.Err = errCorrupt
			}
		case status == wrongWindowStatus:
			m.calls[0].Request.store.clockOffset.Store(d.now - time.Now().UnixMicro())
			for _, c := range m.calls {
				c.Err = errWrongWindow
			}
		case decode != nil && !m.calls[0].Request.isSettlement:
			decode(d, m.calls, status)
		}
	}
	return d.Finish()
}

// readEntry reads one entry of a record.
func (d *replyDecoder) readEntry() (id int64, s rate.State) {
	d.ReadUint16() // the magic number
	id = d.ReadDouble()
	s.ExpiresAt, s.Used, s.Carry, s.Timestamp = d.ReadDouble(), d.ReadDouble(), d.ReadDouble(), d.ReadDouble()
	return id, s
}

// readStates reads the reply of decide_request into d.checks and d.snapshots.
func (d *replyDecoder) readStates(r *request) {
	d.checks, d.snapshots = append(append(d.checks[:0], r.first), r.others...), d.snapshots[:0]
	for range r.countRules() {
		id, state := d.readEntry()
		snapshot := rate.Snapshot{State: state}
		if id == blockID {
			snapshot.BlockedUntil = state.ExpiresAt
			_, snapshot.State = d.readEntry()
		}
		d.snapshots = append(d.snapshots, snapshot)
	}
}

// forEachCall calls setReply for each merged call, with d.snapshots as that call alone would have left
// them. They include the cost of all admitted calls, so it goes backward and subtracts one cost at a time.
func (d *replyDecoder) forEachCall(calls []*call, admittedCount int, setReply func(r *result, allowed bool)) {
	for i := len(calls) - 1; i >= 0; i-- {
		setReply(&calls[i].Reply, i < admittedCount)
		if i < admittedCount && i > 0 {
			for j := range d.snapshots {
				d.snapshots[j].Used -= d.checks[0].Cost
			}
		}
	}
}

func decodeDecision(d *replyDecoder, calls []*call, admittedCount int) {
	d.readStates(&calls[0].Request)
	d.forEachCall(calls, admittedCount, func(r *result, allowed bool) { r.decision = rate.NewReply(d.checks, d.snapshots, allowed, d.now) })
}

func decodeReservation(d *replyDecoder, calls []*call, admittedCount int) {
	d.readStates(&calls[0].Request)
	for i := 0; admittedCount > 0 && i < len(d.snapshots); i++ {
		d.snapshots[i].Generation = d.ReadDouble()
	}
	d.forEachCall(calls, admittedCount, func(r *result, allowed bool) {
		r.reservation = new(rate.NewReserveReply(d.checks, d.snapshots, allowed, d.now))
	})
}

func decodeUsage(d *replyDecoder, calls []*call, _ int) {
	d.readStates(&calls[0].Request)
	calls[0].Reply.usage = new(rate.NewGetReply(d.checks[0].Rules, d.snapshots, d.now))
}

func decodeRecord(d *replyDecoder, calls []*call, entryCount int) {
	const idsPerMillisecond = 8
	usage := new(bollard.LimitGetReply)
	for range entryCount {
		id, state := d.readEntry()
		algorithm, period := bollard.LimitAlgorithm(id%idsPerMillisecond), time.Duration(id/idsPerMillisecond)*time.Millisecond
		switch {
		case id == blockID:
			usage.BlockedFor = rate.GetTimeUntil(state.ExpiresAt, d.now)
		case id == generationID || state.ExpiresAt <= d.now:
		case period <= 0 || algorithm == 0 || algorithm > bollard.LimitCalendarWindow:
			calls[0].Err = errCorrupt
		default:
			usage.StoredRules = rate.InsertStoredRule(usage.StoredRules, algorithm, period, state)
		}
	}
	calls[0].Reply.usage = usage
}
