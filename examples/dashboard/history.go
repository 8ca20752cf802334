package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/queue"
)

// simulateHistory stores metrics for the past month, so that the charts have data at startup.
// It imitates a worker's reports, whose format is not public. A real service never does this.
func simulateHistory(ctx context.Context, store bollard.Store, queueName string, jobsPerHour, failureRate float64) error {
	request := bollard.WorkerPutRequest{Worker: "simulated"}
	for period, length := range map[queue.Period]time.Duration{queue.Hourly: time.Hour, queue.Daily: 24 * time.Hour} {
		for age := range 30 {
			start := time.Now().Truncate(length).Add(-time.Duration(age) * length)
			hours := min(length, time.Since(start)).Hours()
			processed := jobsPerHour * hours * (1 + .5*math.Sin(float64(age)/4) + .2*rand.Float64())
			failed, milliseconds := processed*failureRate*rand.ExpFloat64(), processed*(400+200*rand.Float64())
			request.Entries = append(request.Entries, bollard.WorkerEntry{
				Key:  bollard.Key{Kind: bollard.KindWorkerMetrics, Name: queueName, Scope: string(period), ID: strconv.FormatInt(start.Unix(), 10)},
				Data: fmt.Sprintf(`{"processed":%.0f,"failed":%.0f,"duration":%.0f}`, processed, failed, milliseconds*1e6),
				TTL:  30 * length,
			})
		}
	}
	_, err := store.WorkerPut(ctx, request)
	return err
}
