package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/engine/internal/remote/wire"
)

type jobAddCall = queueCall[jobAddRequest, struct{}]

type jobAddRequest struct {
	bollard.NewJob
	advance  *bollard.ScheduleAdvance // nil if the job has no schedule
	debounce *debounceOptions         // nil if the job is not debounced
}

type debounceOptions struct {
	key      string
	maxDelay time.Duration
}

func newJobAddRequest(r *bollard.JobAddRequest) jobAddRequest {
	request := jobAddRequest{NewJob: r.Job}
	if r.Advance.Schedule != "" {
		request.advance = new(r.Advance)
	}
	return request
}

// hasExtension reports whether the job needs format 2.
func (r *jobAddRequest) hasExtension() bool {
	return r.Group != "" || r.OrderKey != "" || r.Retain > 0 || r.debounce != nil
}

// encodeKey returns the job's order key or debounce key as it is stored, or "" if it has none.
func (r *jobAddRequest) encodeKey() string {
	switch {
	case r.debounce != nil:
		return debounceKeyPrefix + encodeName(r.debounce.key)
	case r.OrderKey != "":
		return orderKeyPrefix + encodeName(r.OrderKey)
	}
	return ""
}

var jobAdd = newOperation(scriptSpec[jobAddRequest, struct{}]{
	script:   script.New("queue/job_add", script.DenyOOM),
	durable:  true,
	canMerge: func(_, _ *jobAddRequest) bool { return true },
	encode:   encodeJobs,
	decode: func(reply transport.Reply, calls []*jobAddCall) error {
		if len(reply.Text) != len(calls) {
			return wire.ErrBadReply
		}
		for i, c := range calls {
			c.Err = decodeResult(reply.Text[i : i+1])
		}
		return nil
	},
})

// encodeJobs writes a request of lua/queue/job_add.lua. It may reorder calls.
func encodeJobs(e *wire.Encoder, args *[]string, calls []*jobAddCall) {
	slices.SortStableFunc(calls, func(a, b *jobAddCall) int {
		return compareForBundling(&a.Request.parameters.NewJob, &b.Request.parameters.NewJob)
	})
	putFlag(e, slices.ContainsFunc(calls, func(c *jobAddCall) bool { return c.Request.parameters.hasExtension() }))
	var blocks []bollard.Nonce
	var ids, rows, options, previousOptions wire.Encoder
	bodyOffset, maxBodySize, collisionFlag := len(*args), 0, 0
	addEntry := func(id, body string) {
		ids.PutString(id)
		*args, maxBodySize = append(*args, body), max(maxBodySize, len(body))
	}
	for len(calls) > 0 {
		row, rowOffset := getNextRow(calls), len(*args)
		if first := &calls[0].Request.parameters; len(row.idSuffixes) > 1 && first.canBundle() {
			addEntry(first.Nonce.JobID(), encodeBundleBody(calls[:len(row.idSuffixes)]))
		} else {
			for _, c := range calls[:len(row.idSuffixes)] {
				if r := &c.Request.parameters; r.ID == "" {
					addEntry(r.Nonce.JobID(), r.Body)
				} else if addEntry(r.ID, r.Body); hasGeneratedForm(r.ID) {
					collisionFlag = 1
				}
			}
		}
		if !slices.Contains(blocks, row.block) {
			blocks = append(blocks, row.block)
		}
		rows.PutByte(len(row.idSuffixes))
		rows = append(rows, row.idSuffixes...)
		rows.PutByte(len(*args) - rowOffset)
		rows.PutByte(1 + slices.Index(blocks, row.block))
		putNonceMask(&rows, row.nonceSet)
		options, previousOptions = previousOptions[:0], options
		if putJobOptions(&options, &calls[0].Request.parameters); slices.Equal(options, previousOptions) {
			rows.PutString("")
		} else {
			rows.PutString(string(options))
		}
		calls = calls[len(row.idSuffixes):]
	}
	e.PutUint16(len(*args) - bodyOffset)
	e.PutUint16(bodyOffset)
	e.PutDouble(int64(maxBodySize))
	e.PutByte(collisionFlag)
	e.PutByte(len(blocks))
	for _, block := range blocks {
		putNonceField(e, block)
	}
	*e = slices.Concat(*e, ids, rows)
}

// jobRow is a range of jobs that have the same options, and whose nonces share a word.
type jobRow struct {
	nonceSet
	idSuffixes []byte // the last character of each job's generated ID
}

// getNextRow returns the longest row that starts at calls[0]. If its jobs can be bundled, they fit
// in one bundle.
func getNextRow(calls []*jobAddCall) jobRow {
	first := &calls[0].Request.parameters
	row, size := jobRow{newNonceSet(first.Nonce), make([]byte, 0, min(len(calls), len(idAlphabet)))}, 0
	for i, c := range calls {
		r := &c.Request.parameters
		nonce := newNonceSet(r.Nonce)
		size += getBundledSize(r.Body)
		if i > 0 && (!hasSameOptions(first, r) || nonce.block != row.block || nonce.wordIndex != row.wordIndex || nonce.mask == 0 || nonce.mask&row.mask != 0 ||
			r.canBundle() && size > maxBundleBytes) {
			break
		}
		row.mask, row.idSuffixes = row.mask|nonce.mask, append(row.idSuffixes, idAlphabet[r.Nonce.Serial%uint64(len(idAlphabet))])
	}
	return row
}

func hasSameOptions(a, b *jobAddRequest) bool {
	return (a.ID == "") == (b.ID == "") && a.Priority == b.Priority && a.MaxAttempts == b.MaxAttempts &&
		a.Delay == b.Delay && a.At.Equal(b.At) && a.UniqueFor == b.UniqueFor && a.advance == b.advance &&
		a.Group == b.Group && a.OrderKey == b.OrderKey && a.Retain == b.Retain
}

func putJobOptions(e *wire.Encoder, r *jobAddRequest) {
	var advance bollard.ScheduleAdvance
	if r.advance != nil {
		advance = *r.advance
	}
	e.PutByte(r.Priority)
	e.PutDouble(int64(r.MaxAttempts))
	e.PutDouble(r.Delay.Microseconds())
	putTime(e, r.At)
	e.PutDouble(r.UniqueFor.Microseconds())
	e.PutString(advance.Schedule)
	putTime(e, advance.From)
	putTime(e, advance.To)
	e.PutString(encodeName(r.Group))
	e.PutString(r.encodeKey())
	e.PutDouble(r.Retain.Microseconds())
	var maxDelay time.Duration
	if r.debounce != nil {
		maxDelay = r.debounce.maxDelay
	}
	e.PutDouble(maxDelay.Microseconds())
}

// getJobCost counts a body at half its size, because the script stores it without parsing it. A
// group or a key is stored several times.
func getJobCost(j *bollard.NewJob) int {
	return len(j.ID) + len(j.Body)/2 + 4*(len(j.Group)+len(j.OrderKey))
}

// JobAdd implements [bollard.JobStore].
func (s *Store) JobAdd(ctx context.Context, r bollard.JobAddRequest) error {
	_, err := jobAdd.runCall(ctx, s, r.Queue, getJobCost(&r.Job), newJobAddRequest(&r))
	return err
}

var jobDebounce = newOperation(scriptSpec[jobAddRequest, string]{
	script:  script.New("queue/job_debounce", script.DenyOOM),
	durable: true,
	encode: func(e *wire.Encoder, args *[]string, calls []*queueCall[jobAddRequest, string]) {
		e.PutString(calls[0].Request.parameters.encodeKey())
		encodeJobs(e, args, []*jobAddCall{{Request: calls[0].Request}})
	},
	decode: func(reply transport.Reply, calls []*queueCall[jobAddRequest, string]) error {
		d := wire.Decoder{Remaining: reply.Text}
		err := decodeResult(d.ReadBytes(1))
		if err == nil {
			calls[0].Reply = cmp.Or(d.Remaining, calls[0].Request.parameters.Nonce.JobID())
		}
		return err
	},
})

// JobDebounce implements [bollard.JobStore].
func (s *Store) JobDebounce(ctx context.Context, r bollard.JobDebounceRequest) (string, error) {
	request := newJobAddRequest(&r.JobAddRequest)
	request.debounce = &debounceOptions{r.Key, r.MaxDelay}
	return jobDebounce.runCall(ctx, s, r.Queue, queueLoadCost+getJobCost(&r.Job), request)
}

// JobAddMany implements [bollard.JobStore].
func (s *Store) JobAddMany(ctx context.Context, r bollard.JobAddManyRequest) ([]bollard.Outcome[struct{}], error) {
	calls, partition := make([]jobAddCall, len(r.Jobs)), r.Queue.Partition()
	isSorted := slices.IsSortedFunc(r.Jobs, func(a, b bollard.NewJob) int { return compareForBundling(&a, &b) })
	for i, job := range r.Jobs {
		if !isSorted && job.ID == "" {
			job.ID = job.Nonce.JobID() // an explicit ID keeps encodeJobs from reordering the job
		}
		c := &calls[i]
		c.Request = queueRequest[jobAddRequest]{&s.Keys, r.Queue, jobAddRequest{NewJob: job}}
		c.Partition, c.Cost = partition, getJobCost(&job)
	}
	return jobAdd.DoMany(ctx, s.Dispatcher, calls)
}
