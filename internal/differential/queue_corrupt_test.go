package differential

import (
	"fmt"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestQueue_CorruptJobFailsAlone(t *testing.T) {
	t.Parallel()
	server, keyPrefix := testserver.Start(t, testserver.Any), bollard.Keys{}.Key(testQueueKey)
	for _, c := range []struct {
		name, keyPart       string
		isBundle, isRunning bool
		delay               time.Duration
	}{
		{name: "ready body", keyPart: "bodies"},
		{name: "ready record", keyPart: "records"},
		{name: "delayed record", keyPart: "records", delay: time.Second},
		{name: "running record", keyPart: "records", isRunning: true},
		{name: "ready bundle body", keyPart: "bodies", isBundle: true},
		{name: "ready bundle record", keyPart: "records", isBundle: true},
		{name: "running bundle body", keyPart: "bodies", isBundle: true, isRunning: true},
		{name: "running bundle record", keyPart: "records", isBundle: true, isRunning: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
			jobs := s.newJobs(3)
			corruptID, valid, corrupt := jobs[0].Nonce.JobID(), jobs[2], jobs[:1]
			if jobs[0].Delay = c.delay; c.isBundle {
				corrupt = jobs[:2]
			}
			s.enqueueJobs(corrupt...)
			s.enqueueJobs(valid)
			if c.isRunning {
				s.leaseJobs(3)
			}
			server.Do("HSET", keyPrefix+c.keyPart, corruptID, "x")
			s.advanceClock(2 * time.Hour)
			_, err := s.store.JobGet(s.ctx, bollard.JobGetRequest{Queue: s.key, ID: corruptID})
			testutil.RequireErrorContains(t, err, bollard.ErrCorrupt, keyPrefix+c.keyPart)
			isListed := false
			for _, job := range append(s.listJobs(bollard.JobReady), s.listJobs(bollard.JobRunning)...) {
				isListed = isListed || job.ID == valid.Nonce.JobID()
			}
			testutil.AssertEqual(t, isListed, true, "the valid job is listed")

			claimed, dead := s.leaseJobs(3), s.listJobs(bollard.JobDead)
			testutil.RequireEqual(t, len(claimed), 1, "claimed jobs")
			testutil.AssertEqual(t, claimed[0].ID, valid.Nonce.JobID())
			testutil.RequireEqual(t, len(dead), 1, "dead jobs")
			testutil.AssertEqual(t, dead[0].ID, corruptID)
			testutil.AssertEqual(t, strings.HasPrefix(dead[0].LastError, "corrupt data:"), true, dead[0].LastError)
			checkStoredQueues(t, server)
		})
	}
}

func TestQueue_CorruptJobFreesItsKeyAndGroup(t *testing.T) {
	t.Parallel()
	server, recordsKey := testserver.Start(t, testserver.Any), bollard.Keys{}.Key(testQueueKey)+"records"
	for _, group := range []string{"", "g"} {
		for _, state := range []string{"ready", "delayed", "running", "blocked"} {
			t.Run(fmt.Sprintf("%s in group %q", state, group), func(t *testing.T) {
				s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
				jobs := s.newJobs(3)
				for i := range jobs {
					jobs[i].ID, jobs[i].OrderKey, jobs[i].Group = fmt.Sprint(i), "k", group
				}
				corruptID, expectedIDs := "0", "12"
				switch state {
				case "delayed":
					jobs[0].Delay = time.Second
				case "blocked":
					corruptID, expectedIDs = "1", "02"
				}
				if s.enqueueJobs(jobs...); state == "running" {
					s.leaseJobs(1)
				}
				server.Do("HSET", recordsKey, corruptID, "x")
				s.advanceClock(2 * time.Hour)

				actualIDs := ""
				for range 4 {
					results := s.leaseJobs(3)
					for _, result := range results {
						actualIDs += result.ID
					}
					s.reportResults(results)
				}
				testutil.AssertEqual(t, actualIDs, expectedIDs)
				testutil.AssertEqual(t, len(s.listJobs(bollard.JobDead)), 1, "dead jobs")
				checkStoredQueues(t, server)
			})
		}
	}
}

func TestQueue_CorruptKeyIsNamed(t *testing.T) {
	t.Parallel()
	server, key := testserver.Start(t, testserver.Any), bollard.Keys{}.Key(testQueueKey)+"index"
	s := edgeCaseFixture{newQueueFixture(newServerRun(t, 1, server)), testQueueKey}
	s.enqueueJobs(s.newJobs(1)...)
	server.Do("SET", key, "x")
	_, err := s.store.QueueGet(s.ctx, bollard.QueueGetRequest{Queue: s.key})
	testutil.RequireErrorContains(t, err, bollard.ErrCorrupt, `key "`+key+`" has type string, expected zset`)
}

func TestQueue_ScriptTypoIsOutcomeUnknown(t *testing.T) {
	t.Parallel()
	client := goredis.NewClient(&goredis.Options{Addr: testserver.Start(t, testserver.Any).Addr})
	defer client.Close()
	// add_general.lua makes this call after it has stored the job.
	client.AddHook(scriptRewriteHook{"table.concat(batch.replies)", "table.conact(batch.replies)"})
	store := testutil.Must(redis.New(client, redis.Options{Timeout: time.Minute}))
	defer store.Close()

	job := bollard.NewJob{Nonce: bollard.Nonce{Source: 1, Serial: 1}, ID: "a", Priority: 2}
	err := store.JobAdd(t.Context(), bollard.JobAddRequest{Queue: testQueueKey, Job: job})
	testutil.RequireErrorContains(t, err, bollard.ErrOutcomeUnknown, "queue/add_general.lua:", "conact")
	testutil.AssertEqual(t, strings.Contains(err.Error(), "corrupt"), false, err.Error())
	testutil.RequireNoError(t, testutil.ErrorOf(store.JobGet(t.Context(), bollard.JobGetRequest{Queue: testQueueKey, ID: "a"})))
}
