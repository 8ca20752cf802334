package conformance_test

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/policy"
)

// newPolicyOpener is newOpener with every policy applied.
func newPolicyOpener(url string) func(*testing.T) bollard.Store {
	return func(t *testing.T) bollard.Store {
		s, err := policy.Wrap(newOpener(url)(t), policy.Config{
			DenyCache: &policy.DenyCache{},
			Prefetch:  &policy.Prefetch{},
			Retry:     &policy.Retry{},
			Breaker:   &policy.Breaker{},
			Timeout:   20 * time.Second,
			Fallback:  policy.FailOpen(),
			Observer: policy.Observer{Done: func(_ context.Context, e policy.Event) {
				if e.Name == "" || e.Items < 1 {
					t.Errorf("the observer received an event without an operation: %+v", e)
				}
			}},
		})
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func TestPolicies(t *testing.T) {
	t.Parallel()
	t.Run("memory engine", func(t *testing.T) {
		t.Parallel()
		conformance.Run(t, newPolicyOpener("memory://"))
	})
	server := testserver.Start(t, testserver.Any)
	for _, scheme := range []string{"redis", "valkey"} {
		t.Run(scheme+" engine", func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, newPolicyOpener(server.URL(scheme)+"?timeout=20s&prefix="+rand.Text()))
		})
	}
}
