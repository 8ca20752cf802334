package conformance_test

import (
	"crypto/rand"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/internal/testserver"
)

// newOpener returns a function that opens url for each test case.
func newOpener(url string) func(*testing.T) bollard.Store {
	return func(t *testing.T) bollard.Store {
		s, err := engine.Open(url)
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
}

func TestMemory(t *testing.T) {
	t.Parallel()
	conformance.Run(t, newOpener("memory://"))
}

func TestStandalone(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			runOnBothEngines(t, testserver.Start(t, flavor).URL, "?")
		})
	}
}

func TestCluster(t *testing.T) {
	t.Parallel()
	runOnBothEngines(t, testserver.StartCluster(t, testserver.Any).URL, "&")
}

// runOnBothEngines gives each engine a prefix of its own, after separator.
func runOnBothEngines(t *testing.T, url func(scheme string) string, separator string) {
	for _, scheme := range []string{"redis", "valkey"} {
		t.Run(scheme+" engine", func(t *testing.T) {
			t.Parallel()
			conformance.Run(t, newOpener(url(scheme)+separator+"timeout=20s&prefix="+rand.Text()))
		})
	}
}
