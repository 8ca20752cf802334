// Package testserver starts real Redis and Valkey servers on loopback, for tests
// and benchmarks, and injects faults between them and their clients.
package testserver

import (
	"os"
	"os/exec"
	"strings"
	"sync"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Flavor is a server implementation.
type Flavor string

// The flavors. scripts/test puts the path of each in an environment variable,
// such as BOLLARD_REDIS7. Without that, they are looked for on the PATH.
const (
	Redis7 Flavor = "redis7" // the oldest supported release, 7.0
	Redis  Flavor = "redis"
	Valkey Flavor = "valkey"
	// Any is the first of Redis, Valkey and Redis7 that is installed.
	Any Flavor = "any"
)

// Flavors lists the servers that Bollard is tested on.
var Flavors = []Flavor{Redis7, Redis, Valkey}

var binaries = sync.OnceValue(func() map[Flavor]string {
	found := map[Flavor]string{}
	for _, name := range []string{"redis-server", "valkey-server"} {
		out, err := exec.Command(name, "--version").Output()
		switch version := string(out); {
		case err != nil, strings.Contains(version, " v=6."), strings.Contains(version, " v=5."):
		case strings.Contains(version, "Valkey") || name == "valkey-server":
			found[Valkey] = name
		case strings.Contains(version, " v=7.0."):
			found[Redis7] = name
		default:
			found[Redis] = name
		}
	}
	for _, f := range []Flavor{Redis7, Valkey, Redis} {
		if path := os.Getenv(f.getEnvName()); path != "" {
			found[f] = path
		}
		if found[f] != "" {
			found[Any] = found[f]
		}
	}
	return found
})

func (f Flavor) getEnvName() string { return "BOLLARD_" + strings.ToUpper(string(f)) }

// findBinary returns the path of the flavor's binary, or skips the test.
func (f Flavor) findBinary(t TB) string {
	t.Helper()
	path := binaries()[f]
	if path == "" {
		t.Skipf("no %s server is installed; scripts/test installs it", f)
	}
	return path
}
