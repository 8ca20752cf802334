package memory

import (
	"context"
	"time"

	"github.com/bollard-go/bollard"
)

// workerReports holds a report for each worker.
type workerReports map[string]workerReport

type workerReport struct {
	data                 string
	writtenAt, expiresAt int64
}

// WorkerPut implements [bollard.WorkerStore]. As on a server, it works when the
// store is full.
func (s *Store) WorkerPut(ctx context.Context, r bollard.WorkerPutRequest) (bollard.WorkerPutReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.WorkerPutReply{}, err
	}
	now := s.clock.now()
	for i := range r.Entries {
		s.putReport(&r.Entries[i].Key, r.Worker, workerReport{r.Entries[i].Data, now, now + r.Entries[i].TTL.Microseconds()})
	}
	return bollard.WorkerPutReply{Now: time.UnixMicro(now)}, nil
}

func (s *Store) putReport(key *bollard.Key, worker string, report workerReport) {
	const reportSize = 80
	hash, now := s.queues.reports.hashKey(key), report.writtenAt
	sh := s.queues.reports.getShard(hash)
	sh.Lock()
	defer sh.Unlock()
	e := sh.findOrAdd(hash, key)
	if e.value == nil {
		e.value = workerReports{}
	}
	e.value[worker] = report
	var size, lastExpiresAt int64
	for worker, r := range e.value {
		if r.expiresAt <= now {
			delete(e.value, worker)
		} else {
			size, lastExpiresAt = size+reportSize+int64(len(worker)+len(r.data)), max(lastExpiresAt, r.expiresAt)
		}
	}
	if len(e.value) == 0 {
		sh.remove(e)
		return
	}
	sh.resize(e, size)
	sh.setExpiry(e, lastExpiresAt, now)
}

// WorkerList implements [bollard.WorkerStore].
func (s *Store) WorkerList(ctx context.Context, r bollard.WorkerListRequest) (bollard.WorkerListReply, error) {
	if err := s.checkAvailable(ctx); err != nil {
		return bollard.WorkerListReply{}, err
	}
	now := s.clock.now()
	reply := bollard.WorkerListReply{Now: time.UnixMicro(now)}
	for _, key := range r.Keys {
		reply.Reports = append(reply.Reports, s.listReports(key, now))
	}
	return reply, nil
}

func (s *Store) listReports(key bollard.Key, now int64) map[string]bollard.WorkerReport {
	live := map[string]bollard.WorkerReport{}
	s.queues.reports.withEntry(key, func(_ *shard[workerReports], _ uint64, e *entry[workerReports]) {
		if e == nil {
			return
		}
		for worker, r := range e.value {
			if r.expiresAt > now {
				live[worker] = bollard.WorkerReport{Data: r.data, Written: time.UnixMicro(r.writtenAt)}
			}
		}
	})
	return live
}
