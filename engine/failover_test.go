package engine_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestFailover_DrainsConnectionsAfterReadOnlyReply(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		endpoint := testserver.StartFailoverEndpoint(t, testserver.Any)
		s := openStore(t, endpoint.URL(scheme)+"?timeout=20s")
		counter := newCallCounter(t, s)
		fillPool(t, s, endpoint.Proxy)
		testutil.RequireNoError(t, counter.consume("k"))
		endpoint.FailOver()
		testutil.RunConcurrently(t, 300, func(int) error { return counter.consume("k") })
		counter.requireCount("k", 301)
	})
}

func TestFailoverEndpoint_PassesConformance(t *testing.T) {
	t.Parallel()
	endpoint := testserver.StartFailoverEndpoint(t, testserver.Any)
	endpoint.FailOver()
	runConformance(t, func(scheme string) string { return endpoint.URL(scheme) + "?" })
}

func TestFailover_DrainsSilentConnectionsAfterTimeout(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		endpoint := testserver.StartFailoverEndpoint(t, testserver.Any)
		s := openStore(t, endpoint.URL(scheme)+"?timeout=2s")
		counter := newCallCounter(t, s)
		fillPool(t, s, endpoint.Proxy)
		endpoint.FailOver()
		testutil.RequireNoError(t, s.Ping(t.Context())) // an idle connection would be replaced without a timeout
		endpoint.SilenceConnections()
		failureCount := int64(0)
		for range 32 {
			if counter.consume("k") != nil {
				failureCount++
			}
		}
		if failureCount < 1 || failureCount > 2 {
			t.Fatalf("%d of 32 calls failed, expected 1 or 2", failureCount)
		}
		counter.requireCount("k", 32-failureCount)
	})
}

func TestCallerDeadline_DrainsNoOtherConnection(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.Start(t, testserver.Any)
		proxy := testserver.StartProxy(t, server.Addr)
		s := openStore(t, proxy.URL(scheme)+"?timeout=20s")
		fillPool(t, s, proxy)
		server.Do("CONFIG", "RESETSTAT")
		proxy.Hang()
		testutil.RequireErrorIs(t, s.Ping(newTimeoutContext(t, 50*time.Millisecond)), context.DeadlineExceeded)
		proxy.Restore()
		for range 20 {
			testutil.RequireNoError(t, s.Ping(t.Context()))
		}
		testutil.RequireEqual(t, server.GetInfoField("total_connections_received"), "0", "new connection count")
	})
}

func TestNAT_ResetConnectionFailsNoRead(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		proxy := testserver.StartProxy(t, testserver.Start(t, testserver.Any).Addr)
		s := openStore(t, proxy.URL(scheme)+"?timeout=20s")
		counter := newCallCounter(t, s)
		fillPool(t, s, proxy)
		proxy.ResetOnNextRequest()
		counter.requireCount("k", 0)
		testutil.RunConcurrently(t, 20, func(int) error { return counter.consume("k") })
		counter.requireCount("k", 20)
	})
}

func TestNAT_SilentlyDroppedConnectionFailsNoCall(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		proxy := testserver.StartProxy(t, testserver.Start(t, testserver.Any).Addr)
		s := openStore(t, proxy.URL(scheme)+"?timeout=20s")
		counter := newCallCounter(t, s)
		dropIdleConnections := func() {
			fillPool(t, s, proxy)
			proxy.SilenceConnections()
			time.Sleep(idleDuration)
		}
		dropIdleConnections()
		testutil.Must(counter.Peek(newTimeoutContext(t, 5*time.Second), "k"))
		dropIdleConnections()
		testutil.RunConcurrently(t, 20, func(int) error { return counter.consume("k") })
		counter.requireCount("k", 20)
	})
}

// idleDuration is long enough for the engine to check a connection before it uses it again.
const idleDuration = 1100 * time.Millisecond

func TestNAT_LiveIdleConnectionIsReused(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		server := testserver.StartSelfSigned(t, testserver.Any)
		counter := newCallCounter(t, openStore(t, server.URL(scheme)+"&timeout=20s"))
		// On a loaded machine a PING can time out, which replaces the connection.
		callCount := int64(0)
		testutil.WaitUntil(t, "a call after a pause sends one PING and opens no connection", func() bool {
			testutil.RequireNoError(t, counter.consume("k"))
			server.Do("CONFIG", "RESETSTAT")
			time.Sleep(idleDuration)
			testutil.RequireNoError(t, counter.consume("k"))
			callCount += 2
			return countCommands(server.Server, "ping") == 1 && server.GetInfoField("total_connections_received") == "0"
		})
		counter.requireCount("k", callCount)
	})
}

func TestNAT_CallWithTimeForOneRoundTripSkipsIdleCheck(t *testing.T) {
	runOnBothEngines(t, func(t *testing.T, scheme string) {
		const roundTrip = 800 * time.Millisecond
		s, _ := openOverSlowLink(t, scheme, "timeout=20s", roundTrip)
		counter := newCallCounter(t, s)
		testutil.RequireNoError(t, counter.consume("loads the script"))
		time.Sleep(idleDuration)
		testutil.Must(counter.Allow(newTimeoutContext(t, 2*roundTrip), "k"))
	})
}

func TestSentinel_SilentFirstAddressFailsNoCall(t *testing.T) {
	t.Parallel()
	sentinel := testserver.StartSentinel(t, testserver.Any)
	silentAddr := testserver.StartSilentServer(t, sentinel.Watcher)
	requireFirstCallSucceeds(t, silentAddr+"?sentinel=main&addr="+sentinel.Watcher.Addr)
}

func TestCluster_SilentFirstSeedFailsNoCall(t *testing.T) {
	t.Parallel()
	seed := testserver.StartCluster(t, testserver.Any).Primaries[0]
	requireFirstCallSucceeds(t, testserver.StartSilentServer(t, seed)+"?cluster=true&addr="+seed.Addr)
}

// requireFirstCallSucceeds uses several stores for each engine, because a client may shuffle the addresses.
func requireFirstCallSucceeds(t *testing.T, urlWithoutScheme string) {
	testutil.RunConcurrently(t, 4*len(schemes), func(i int) error {
		scheme := schemes[i%len(schemes)]
		if err := newCallCounter(t, openStore(t, scheme+"://"+urlWithoutScheme+"&timeout=4s")).consume("k"); err != nil {
			return fmt.Errorf("%s: %w", scheme, err)
		}
		return nil
	})
}
