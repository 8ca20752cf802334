package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/lock"
)

func TestRunElection_HasOneLeaderThroughShutdownAndOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.New(memory.Options{})
		defer store.Close()
		elections, err := lock.New(store, "leader", lock.Options{})
		testutil.RequireNoError(t, err)
		var mu sync.Mutex
		var leaders []string // one for each change of term
		var latestTerm int64
		startReplica := func(name string) context.CancelFunc {
			ctx, stop := context.WithCancel(t.Context())
			go runElection(ctx, elections, func(term int64) {
				mu.Lock()
				defer mu.Unlock()
				if term != latestTerm {
					leaders, latestTerm = append(leaders, name), term
				}
			})
			time.Sleep(time.Minute)
			return stop
		}
		stopFirst := startReplica("first")
		startReplica("second")
		stopFirst()
		time.Sleep(time.Minute)
		store.SetError(errors.New("outage"))
		time.Sleep(time.Minute)
		store.SetError(nil)
		time.Sleep(time.Minute)

		mu.Lock()
		defer mu.Unlock()
		if expected := []string{"first", "second", "second"}; !slices.Equal(leaders, expected) {
			t.Fatalf("the leaders were %q, expected %q", leaders, expected)
		}
	})
}
