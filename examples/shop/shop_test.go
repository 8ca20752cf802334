package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"testing"
	"time"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestCheckout_ConcurrentRequestsCreateOneOrder(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		ann := s.login("ann")
		s.requireStatus(200, ann, "POST /cart/rope")
		s.requireStatus(200, ann, "POST /cart/fender")
		s.requireStatus(404, ann, "POST /cart/anchor")
		time.Sleep(2 * time.Minute) // the prices leave the cache, so a checkout is slow
		if actual := s.sendConcurrently(4, ann, "POST /checkout"); actual[200] != 1 || actual[409] != 3 {
			s.Fatalf("actual %v", actual)
		}
		s.runWorkersFor(time.Minute)
		s.requireMail("ann: order 1: 63.00")
	})
}

func TestCheckout_RetryAfterOutageIsIdempotent(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		ann := s.login("ann")
		s.requireStatus(200, ann, "POST /cart/rope")
		s.afterEnqueue = func() { s.store.SetError(errors.New("down")) }
		s.requireStatus(503, ann, "POST /checkout")
		s.afterEnqueue = func() {}
		s.store.SetError(nil)
		s.runWorkersFor(time.Minute)
		s.requireStatus(200, ann, "POST /checkout")
		s.runWorkersFor(time.Minute)
		s.requireMail("ann: order 1: 24.00")
	})
}

func TestReceipt_IsRetriedUntilSent(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		bob := s.login("bob")
		s.requireStatus(200, bob, "POST /cart/rope")
		s.requireStatus(200, bob, "POST /checkout")
		s.remainingFailures.Store(3)
		s.runWorkersFor(time.Minute)
		s.requireMail("bob: order 1: 24.00")
	})
}

func TestShutdown_WaitsForRunningJob(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		bob := s.login("bob")
		s.requireStatus(200, bob, "POST /cart/rope")
		s.requireStatus(200, bob, "POST /checkout")
		s.runWorkersFor(time.Second / 2)
		s.requireMail("bob: order 1: 24.00")
	})
}

func TestShowProduct_ConcurrentRequestsShareOneQuery(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		time.Sleep(6*time.Hour - time.Minute)
		if actual := s.sendConcurrently(120, "", "GET /products/rope"); actual[200] != 100 || actual[429] != 20 || s.queryCount.Load() != 1 {
			s.Fatalf("actual %v, after %d queries", actual, s.queryCount.Load())
		}
		s.runWorkersFor(2 * time.Minute)
		s.requireMail("owner: 100 views so far; the last order is 0")
	})
}

func TestLogin_IsLimitedAfterFiveFailures(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		for range 5 {
			s.requireStatus(401, "", "POST /login user=ann&password=guess")
		}
		s.requireStatus(429, "", "POST /login user=ann&password=demo")
		s.requireStatus(400, "", "POST /login")
		s.login("bob")
		time.Sleep(15 * time.Minute)
		s.login("ann")
	})
}

func TestSession_RevokedByLogoutOrIdleTimeout(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		phone, laptop, bob := s.login("ann"), s.login("ann"), s.login("bob")
		s.requireStatus(204, phone, "POST /logout")
		s.requireStatus(401, laptop, "POST /cart/rope")
		s.requireStatus(401, "", "POST /checkout")
		s.requireStatus(200, bob, "POST /cart/rope")
		time.Sleep(31 * time.Minute)
		s.requireStatus(401, bob, "POST /cart/rope")
	})
}

func TestOutage_AllowsBrowsingAndKeepsSessions(t *testing.T) {
	runWithFixture(t, func(s *shopFixture) {
		ann := s.login("ann")
		s.store.SetError(errors.New("down"))
		s.requireStatus(200, "", "GET /products/rope")
		s.requireStatus(503, "", "POST /login user=bob&password=demo")
		s.requireStatus(503, ann, "POST /cart/rope")
		s.store.SetError(nil)
		time.Sleep(time.Minute)
		s.requireStatus(200, ann, "POST /cart/rope")
	})
}

func TestServe_ShutsDownGracefullyOnRealServer(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	for _, scheme := range []string{"redis", "valkey"} {
		store := testutil.Must(engine.Open(server.URL(scheme) + "?timeout=20s&prefix=" + scheme))
		s, listener := testutil.Must(newShop(store, demoBackend{})), testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
		ctx, stop := context.WithCancel(t.Context())
		stopped := make(chan error, 1)
		go func() { stopped <- s.serve(ctx, listener) }()

		client := http.Client{Jar: testutil.Must(cookiejar.New(nil))}
		for _, path := range []string{"/login", "/cart/rope", "/checkout"} {
			response, err := client.PostForm("http://"+listener.Addr().String()+path, url.Values{"user": {"ann"}, "password": {"demo"}})
			if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
				t.Fatalf("%s %s: actual %v, %v", scheme, path, response, err)
			}
		}
		testutil.WaitUntil(t, "the receipt is sent", func() bool { return testutil.Must(s.receipts.Stats(ctx)).Completed == 1 })
		stop()
		if err := <-stopped; err != nil {
			t.Errorf("%s: %v", scheme, err)
		}
		s.close()
		testutil.RequireNoError(t, store.Close())
	}
}
