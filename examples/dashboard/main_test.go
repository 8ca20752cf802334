package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
)

func TestRun_ServesLiveDemo(t *testing.T) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(t.Context())
	runErr := make(chan error)
	go func() { runErr <- run(ctx, listener) }()
	for query, expected := range map[string]string{
		"?":                                  "1 dead job",
		"?view=queue&name=imports":           `<rect x="0.12"`, // the simulated history
		"?view=limits&name=api&key=umbrella": "blocked for",
		"?view=locks&name=accounts":          "billing-",
	} {
		testutil.WaitUntil(t, query+" shows "+expected, func() bool {
			response, err := http.Get("http://" + listener.Addr().String() + "/" + query)
			testutil.RequireNoError(t, err)
			defer response.Body.Close()
			return strings.Contains(string(testutil.Must(io.ReadAll(response.Body))), expected)
		})
	}
	cancel()
	testutil.RequireNoError(t, <-runErr)
}
