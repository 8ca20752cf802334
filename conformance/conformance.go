// Package conformance is the test suite that every Store must pass: an engine, a
// wrapper, or a particular server. It checks a store through the public feature
// packages, in real time.
//
//	func TestMyStore(t *testing.T) {
//		conformance.Run(t, func(t *testing.T) bollard.Store { return mystore.New() })
//	}
package conformance

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
)

// testCase verifies one requirement, which its name states.
type testCase struct {
	name string
	run  func(*env)
}

var areas = []struct {
	name  string
	cases []testCase
}{
	{"store", storeCases},
	{"limiter", limiterCases},
	{"limiter rules", limiterAlgorithmCases},
	{"limiter quotas", limiterQuotaCases},
	{"lock", lockCases},
	{"counter", counterCases},
	{"cache", cacheCases},
	{"session", sessionCases},
	{"queue", queueCases},
	{"queue order", slices.Concat(queueOrderCases, queueDebounceCases)},
	{"queue groups", queueGroupCases},
	{"queue results", queueResultCases},
	{"workflow", workflowCases},
}

// Run verifies each requirement in a subtest that is named after it, one at a time. It
// calls open for each, and closes the store afterwards. The stores may share a
// server with each other and with other data: each test case uses random names.
func Run(t *testing.T, open func(*testing.T) bollard.Store) {
	t.Helper()
	for _, area := range areas {
		t.Run(area.name, func(t *testing.T) {
			for _, c := range area.cases {
				t.Run(c.name, func(t *testing.T) {
					t.Log("requirement: " + c.name)
					e := &env{T: t, ctx: t.Context(), store: open(t), name: "conformance-" + strings.ToLower(rand.Text()[:12])}
					t.Cleanup(func() { e.requireNoError(e.store.Close()) })
					c.run(e)
				})
			}
		})
	}
}
