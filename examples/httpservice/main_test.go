package main

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestRouter_ServesDuringOutage(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	store, err := engine.Open(server.URL("redis"))
	testutil.RequireNoError(t, err)
	defer store.Close()
	local := memory.New(memory.Options{})
	defer local.Close()
	handler, err := newRouter(store, local)
	testutil.RequireNoError(t, err)
	service := httptest.NewServer(handler)
	defer service.Close()

	getStatus := func(response *http.Response, err error) int {
		testutil.RequireNoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	callAPI := func() int { return getStatus(service.Client().Get(service.URL + "/api")) }             //nolint:bodyclose // getStatus closes it
	callLogin := func() int { return getStatus(service.Client().Post(service.URL+"/login", "", nil)) } //nolint:bodyclose // getStatus closes it
	isCountedByServer := func() bool {
		if actual := callAPI(); actual != http.StatusOK && actual != http.StatusTooManyRequests {
			t.Fatalf("the API returned %d", actual)
		}
		return slices.ContainsFunc(server.ListKeys(), func(key string) bool { return strings.Contains(key, ":api:") })
	}

	testutil.WaitUntil(t, "a login passes", func() bool { return callLogin() == http.StatusOK })
	testutil.WaitUntil(t, "the server counts API calls", isCountedByServer)

	server.Kill()
	for range 20 {
		if apiStatus, loginStatus := callAPI(), callLogin(); apiStatus != http.StatusOK || loginStatus != http.StatusServiceUnavailable {
			t.Fatalf("with the server down, the API returned %d and the login %d", apiStatus, loginStatus)
		}
	}

	server.Restart()
	testutil.WaitUntil(t, "a login passes again", func() bool { return callLogin() == http.StatusOK })
	testutil.WaitUntil(t, "the server counts API calls again", isCountedByServer)
	testutil.WaitUntil(t, "logins are limited", func() bool { return callLogin() == http.StatusTooManyRequests })
}
