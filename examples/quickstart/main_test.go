package main

import (
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

const expectedOutput = `limiter: request 1 allowed: true, 1 left
limiter: request 2 allowed: true, 0 left
limiter: request 3 allowed: false, 0 left
lock: a second caller is refused: true
queue: sent an email to ann@example.com in attempt 1
cache: the plan is premium after 1 load
cache: the plan is premium after 1 load
session: the theme is dark
counter: seats taken: 3
`

func TestRunAll_PrintsSameOutputOnEveryEngine(t *testing.T) {
	assertOutput := func(url string) {
		var output strings.Builder
		testutil.RequireNoError(t, runAll(t.Context(), url, &output))
		testutil.AssertEqual(t, output.String(), expectedOutput)
	}
	assertOutput("memory://")
	server := testserver.Start(t, testserver.Any)
	assertOutput(server.URL("redis"))
	assertOutput(server.URL("valkey"))
}
