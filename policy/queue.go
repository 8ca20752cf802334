package policy

import (
	"context"

	"github.com/bollard-go/bollard"
)

// Queue operations have no fallback: a job stored only on a standby would be lost.

func (w *wrapper) JobAdd(ctx context.Context, r bollard.JobAddRequest) error {
	return runWithoutReply(ctx, w, singleShard("JobAdd", r.Queue), r, bollard.Store.JobAdd)
}

func (w *wrapper) JobAddMany(ctx context.Context, r bollard.JobAddManyRequest) ([]bollard.Outcome[struct{}], error) {
	return runBatch(ctx, w, "JobAddMany", r, bollard.Store.JobAddMany, &jobAddMany)
}

func (w *wrapper) JobDebounce(ctx context.Context, r bollard.JobDebounceRequest) (string, error) {
	return runOperation(ctx, w, singleShard("JobDebounce", r.Queue), r, bollard.Store.JobDebounce, nil)
}

func (w *wrapper) JobClaim(ctx context.Context, r bollard.JobClaimRequest) (bollard.JobClaimReply, error) {
	return runOperation(ctx, w, singleShard("JobClaim", r.Queue), r, bollard.Store.JobClaim, nil)
}

func (w *wrapper) JobExtend(ctx context.Context, r bollard.JobExtendRequest) ([]bool, error) {
	return runOperation(ctx, w, singleShard("JobExtend", r.Queue), r, bollard.Store.JobExtend, nil)
}

func (w *wrapper) JobSettle(ctx context.Context, r bollard.JobSettleRequest) ([]bool, error) {
	return runOperation(ctx, w, singleShard("JobSettle", r.Queue), r, bollard.Store.JobSettle, nil)
}

func (w *wrapper) JobGet(ctx context.Context, r bollard.JobGetRequest) (bollard.Job, error) {
	return runOperation(ctx, w, singleShard("JobGet", r.Queue), r, bollard.Store.JobGet, nil)
}

func (w *wrapper) JobList(ctx context.Context, r bollard.JobListRequest) (bollard.JobListReply, error) {
	return runOperation(ctx, w, singleShard("JobList", r.Queue), r, bollard.Store.JobList, nil)
}

func (w *wrapper) JobControl(ctx context.Context, r bollard.JobControlRequest) error {
	return runWithoutReply(ctx, w, singleShard("JobControl", r.Queue), r, bollard.Store.JobControl)
}

func (w *wrapper) QueueGet(ctx context.Context, r bollard.QueueGetRequest) (bollard.QueueGetReply, error) {
	return runOperation(ctx, w, singleShard("QueueGet", r.Queue), r, bollard.Store.QueueGet, nil)
}

func (w *wrapper) QueueControl(ctx context.Context, r bollard.QueueControlRequest) error {
	return runWithoutReply(ctx, w, singleShard("QueueControl", r.Queue), r, bollard.Store.QueueControl)
}

func (w *wrapper) QueueSchedule(ctx context.Context, r bollard.QueueScheduleRequest) (bollard.QueueScheduleReply, error) {
	return runOperation(ctx, w, singleShard("QueueSchedule", r.Queue), r, bollard.Store.QueueSchedule, nil)
}

func (w *wrapper) QueueListSchedules(ctx context.Context, r bollard.QueueListSchedulesRequest) ([]bollard.QueueScheduleInfo, error) {
	return runOperation(ctx, w, singleShard("QueueListSchedules", r.Queue), r, bollard.Store.QueueListSchedules, nil)
}

func (w *wrapper) QueueListGroups(ctx context.Context, r bollard.QueueListGroupsRequest) (bollard.QueueListGroupsReply, error) {
	return runOperation(ctx, w, singleShard("QueueListGroups", r.Queue), r, bollard.Store.QueueListGroups, nil)
}

func (w *wrapper) QueueList(ctx context.Context, r bollard.QueueListRequest) ([]string, error) {
	return runOperation(ctx, w, multiShard("QueueList", bollard.Key{Kind: bollard.KindQueue}), r, bollard.Store.QueueList, nil)
}

func (w *wrapper) WorkerPut(ctx context.Context, r bollard.WorkerPutRequest) (bollard.WorkerPutReply, error) {
	return runOperation(ctx, w, singleShard("WorkerPut", r.Entries[0].Key), r, bollard.Store.WorkerPut, nil)
}

func (w *wrapper) WorkerList(ctx context.Context, r bollard.WorkerListRequest) (bollard.WorkerListReply, error) {
	return runOperation(ctx, w, singleShard("WorkerList", r.Keys[0]), r, bollard.Store.WorkerList, nil)
}

var jobAddMany = batchSpec[bollard.JobAddManyRequest, bollard.NewJob, struct{}]{
	getItems: func(r bollard.JobAddManyRequest) []bollard.NewJob { return r.Jobs },
	withItems: func(r bollard.JobAddManyRequest, jobs []bollard.NewJob) bollard.JobAddManyRequest {
		return bollard.JobAddManyRequest{Queue: r.Queue, Jobs: jobs}
	},
	getKey: func(r bollard.JobAddManyRequest, _ bollard.NewJob) bollard.Key { return r.Queue },
}
