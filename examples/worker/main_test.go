package main

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestRun_SendsByPriorityAndRetries(t *testing.T) {
	const expected = `sent to oncall@example.com on attempt 1
sent to ann@example.com on attempt 1
sent to busy@example.com on attempt 2
dead: "nobody" is not an email address
`
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		if err := run(t.Context(), "memory://", &out); err != nil || out.String() != expected {
			t.Fatalf("actual %v, and:\n%s", err, &out)
		}
	})
}
