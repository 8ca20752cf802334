package limit

import (
	"strconv"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
	"github.com/bollard-go/bollard/internal/rate"
)

// batch is the calls of one script call. script/lua/limit/format.lua describes the encoding.
type batch struct {
	requests []mergedRequest
	records  wire.KeySet
}

// mergedRequest is identical calls on one key, which the script decides in one step. That makes
// a hot key cheap.
type mergedRequest struct {
	calls       []*call
	recordIndex int
}

// newBuilder returns the Build function of an operation that runs s. If canMerge is set, the
// script accepts merged calls and repeated requests. decode is nil if a reply has only a status.
func newBuilder(s *script.Script, canMerge bool, decode decodeFunc) func([]*call) (transport.Command, func(transport.Reply) error) {
	return func(calls []*call) (transport.Command, func(transport.Reply) error) {
		b := newBatch(calls, canMerge)
		return b.encodeCommand(s, canMerge), func(reply transport.Reply) error { return b.decodeReply(reply, decode) }
	}
}

func newBatch(calls []*call, canMerge bool) *batch {
	b := &batch{requests: make([]mergedRequest, 0, len(calls)), records: wire.NewKeySet(len(calls))}
	latestByRecord := make([]int, 0, dispatch.MaxBatchCost/dispatch.MinCallCost) // indexes in b.requests
	for i, c := range calls {
		recordIndex := b.records.Add(c.Request.storedKey)
		if recordIndex == len(latestByRecord) {
			latestByRecord = append(latestByRecord, 0)
		} else if m := &b.requests[latestByRecord[recordIndex]]; canMerge && !c.Request.isSettlement && c.Request.hasSameRules(&m.calls[0].Request) {
			m.calls = append(m.calls, c)
			continue
		}
		latestByRecord[recordIndex] = len(b.requests)
		b.requests = append(b.requests, mergedRequest{calls[i : i+1 : i+1], recordIndex})
	}
	return b
}

// countRepeats returns how many requests, from the first, differ only in having consecutive
// records. They are encoded as one, so the script decodes their rule once.
func countRepeats(requests []mergedRequest) int {
	first, count := &requests[0], 1
	if r := &first.calls[0].Request; r.isSimple() {
		for count < len(requests) && requests[count].recordIndex == first.recordIndex+count &&
			len(requests[count].calls) == len(first.calls) && r.hasSameRules(&requests[count].calls[0].Request) {
			count++
		}
	}
	return count
}

func (b *batch) encodeCommand(s *script.Script, canRepeat bool) transport.Command {
	const simpleRequestSize = 6 + 53
	encoded := make(wire.Encoder, 0, simpleRequestSize+len(b.requests)*len(b.requests[0].calls[0].Request.arguments))
	var logKeys []string
	for requests := b.requests; len(requests) > 0; {
		m, keyCount := &requests[0], 1
		if canRepeat {
			keyCount = countRepeats(requests)
		}
		r := &m.calls[0].Request
		encoded.PutUint16(r.countRules())
		if r.isSettlement {
			encoded.PutUint16(0)
		} else {
			encoded.PutUint16(len(m.calls))
		}
		encoded.PutUint16(keyCount)
		for i := range r.countChecks() {
			check, recordIndex := r.getCheck(i), m.recordIndex
			if i > 0 {
				recordIndex = b.records.Add(r.store.Keys.Key(check.Key()))
			}
			for j := range check.Rules {
				rule, logIndex := &check.Rules[j], 0
				if rule.Algorithm == bollard.LimitSlidingWindow {
					logKeys = append(logKeys, r.store.getLogKey(check, rule))
					logIndex = len(logKeys)
				}
				r.store.encodeRule(&encoded, rule, check.Cost, recordIndex+1, logIndex)
			}
		}
		for i := range keyCount {
			encoded = append(encoded, requests[i].calls[0].Request.arguments...)
		}
		requests = requests[keyCount:]
	}
	if len(logKeys) > 0 {
		return s.NewCommand(append(b.records.Keys, logKeys...), string(encoded), strconv.Itoa(len(b.records.Keys)))
	}
	if r := &b.requests[0].calls[0].Request; s == takeScript && len(b.requests) == 1 && r.isSimple() &&
		(r.first.Rules[0].Algorithm <= bollard.LimitIndividualFixedWindow || r.first.Rules[0].Algorithm == bollard.LimitTokenBucket) {
		s = takeSingleScript
	}
	return s.NewCommand(b.records.Keys, string(encoded))
}

func (s *Store) encodeRule(e *wire.Encoder, rule *bollard.LimitRule, cost int64, recordIndex, logIndex int) {
	var windowStart, windowEnd int64
	if rule.Algorithm == bollard.LimitCalendarWindow {
		windowStart, windowEnd = rate.GetCalendarWindow(rule, s.estimateServerTime())
	}
	e.PutByte(int(rule.Algorithm))
	e.PutDouble(rule.Period.Microseconds())
	e.PutDouble(rule.Limit)
	e.PutDouble(rule.Refill)
	e.PutDouble(cost)
	e.PutUint16(recordIndex)
	e.PutUint16(logIndex)
	e.PutDouble(windowStart)
	e.PutDouble(windowEnd)
}

// getLogKey returns the key of a sliding window's log.
func (s *Store) getLogKey(check bollard.LimitCheck, rule *bollard.LimitRule) string {
	return s.Keys.Part(check.Key(), "log"+strconv.FormatInt(rule.Period.Milliseconds(), 10))
}

// buildReservations is the Build function for a mix of reservations and settlements. The calls are
// concurrent, so it may group them by type, which lets more requests be repeated.
func buildReservations(calls []*call) (transport.Command, func(transport.Reply) error) {
	grouped := make([]*call, 0, len(calls))
	for _, isSettlement := range [...]bool{true, false} {
		for _, c := range calls {
			if c.Request.isSettlement == isSettlement {
				grouped = append(grouped, c)
			}
		}
	}
	return newBuilder(reservationScript, true, decodeReservation)(grouped)
}

var resetScript = script.New("limit/reset", script.AllowOOM)

func buildReset(calls []*call) (transport.Command, func(transport.Reply) error) {
	keys := wire.NewKeySet(len(calls))
	for _, c := range calls {
		r := &c.Request
		keys.Add(r.storedKey)
		for i := range r.first.Rules {
			if rule := &r.first.Rules[i]; rule.Algorithm == bollard.LimitSlidingWindow {
				keys.Add(r.store.getLogKey(r.first, rule))
			}
		}
	}
	return resetScript.NewCommand(keys.Keys), func(transport.Reply) error { return nil }
}
