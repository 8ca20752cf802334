package main

import (
	"strings"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/doctor"
	"github.com/bollard-go/bollard/internal/testserver"
)

// runDoctor returns the findings by check name, and checks that exactly those that are not OK have
// a fix.
func (s cliFixture) runDoctor(code int) map[string]doctor.Finding {
	s.Helper()
	byCheck := map[string]doctor.Finding{}
	for _, f := range decodeOutput[findings](s.T, s.assertRun("doctor --json", code)) {
		if byCheck[f.Check] = f; (f.Status == doctor.StatusOK) != (f.Fix == "") {
			s.Errorf("%+v", f)
		}
	}
	return byCheck
}

func TestDoctor_FixesResolveFindings(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.Flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := testserver.Start(t, flavor, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
			server.Do("ACL", "SETUSER", "ann", "on", ">pw", "+config|get")
			s := newServerFixture(t, "redis://ann:pw@"+server.Addr+"?prefix=app&timeout=20s")
			for _, step := range []struct {
				check  string
				status doctor.Status
				code   int
			}{
				{"scripting", doctor.StatusProblem, exitFailed}, // EVAL
				{"scripting", doctor.StatusProblem, exitFailed}, // the keys
				{"scripting", doctor.StatusProblem, exitFailed}, // what the scripts call
				{"channels", doctor.StatusWarning, exitOK},      // SUBSCRIBE
				{"channels", doctor.StatusWarning, exitOK},      // the channels
				{"tracking", doctor.StatusWarning, exitOK},
				{"version", doctor.StatusUnknown, exitOK},
				{"eviction", doctor.StatusProblem, exitFailed},
				{"persistence", doctor.StatusWarning, exitOK},
			} {
				f := s.runDoctor(step.code)[step.check]
				if f.Status != step.status {
					t.Fatalf("actual %+v, expected %+v", f, step)
				}
				command, _, _ := strings.Cut(strings.TrimPrefix(string(f.Fix), "allow it with "), ",")
				server.Do(strings.Fields(strings.Replace(command, "<user>", "ann", 1))...)
			}
			for check, f := range s.runDoctor(exitOK) {
				if f.Status != doctor.StatusOK && check != "latency" { // a busy machine is slow
					t.Errorf("still %+v", f)
				}
			}
		})
	}
}

func TestDoctor_DiagnosesConnection(t *testing.T) {
	t.Parallel()
	primary, cluster := testserver.Start(t, testserver.Any), testserver.StartCluster(t, testserver.Any)
	replica, slowProxy := testserver.StartReplica(t, testserver.Any, primary), testserver.StartProxy(t, primary.Addr)
	slowProxy.SetLatency(20 * time.Millisecond)
	for _, node := range cluster.Primaries { // the user that the manual suggests
		node.Do(strings.Fields("ACL SETUSER shop on >pw ~shop:* &shop:* +@all -@dangerous +info")...)
	}
	for _, scheme := range []string{"redis", "valkey"} {
		newServerFixture(t, scheme+"://127.0.0.1:"+testserver.ReservePort(t)).assertRun("doctor", exitUnavailable, "PROBLEM connection", "fix: start the server")
		newServerFixture(t, scheme+"://ann:wrong@"+primary.Addr).assertRun("doctor", exitUnavailable, "fix: give the right user")
		newServerFixture(t, cluster.Primaries[0].URL(scheme)).assertRun("doctor", exitUsage, "add cluster=true")
		newServerFixture(t, replica.URL(scheme)).assertRun("doctor", exitFailed, "PROBLEM scripting", "this server is a replica")
		newServerFixture(t, slowProxy.URL(scheme)).assertRun("doctor --strict", exitFailed, "WARNING latency", "with 1 replica")
		newServerFixture(t, strings.Replace(cluster.URL(scheme), "//", "//shop:pw@", 1)+"&prefix=shop&timeout=20s").
			assertRun("doctor", exitOK, "a Cluster", "OK scripting", "OK channels", "CONFIG is denied", cluster.Primaries[0].Addr, cluster.Primaries[2].Addr)
	}
	newMemoryFixture(t).assertRun("doctor", exitOK, "WARNING topology the memory engine")
}

func TestDoctor_DiagnosesSentinel(t *testing.T) {
	t.Parallel()
	deployment := testserver.StartSentinel(t, testserver.Any)
	deployment.Primary.Do(strings.Fields("ACL SETUSER shop on >pw ~* &* +@all -role")...)
	deployment.Watcher.Do("ACL", "SETUSER", "default", ">secret")
	sentinel, password := deployment.Watcher.Addr+"?timeout=20s", "&sentinel_password=secret"
	for _, scheme := range []string{"redis", "valkey"} {
		at := func(rest string) cliFixture { return newServerFixture(t, scheme+"://"+rest) }
		at(sentinel+"&sentinel=main"+password).assertRun("doctor", exitOK, "OK scripting", "OK channels", "with 1 replica")
		at(sentinel+"&sentinel=main").assertRun("doctor", exitUnavailable, "sentinel_password")
		at(sentinel+"&sentinel=mistyped"+password).assertRun("doctor", exitUnavailable, "SENTINEL MASTERS")
		at(":secret@"+sentinel).assertRun("doctor", exitUsage, "add sentinel=NAME")
		at(deployment.Primary.Addr+"?timeout=20s&sentinel=main").assertRun("doctor", exitUnavailable, "remove sentinel=NAME")
	}
	newServerFixture(t, "redis://:secret@"+sentinel+"&cluster=true").assertRun("doctor", exitUnavailable, "remove cluster=true")
	newServerFixture(t, "valkey://shop:pw@"+sentinel+"&sentinel=main"+password).assertRun("doctor", exitUnavailable, "+role")
}

func TestDoctor_DiagnosesTLS(t *testing.T) {
	t.Parallel()
	server := testserver.StartTLS(t, testserver.Any)
	port := "://" + server.TLSAddr + "?timeout=20s"
	for _, scheme := range []string{"redis", "valkey"} {
		newServerFixture(t, server.URL(scheme)+"&timeout=20s").assertRun("doctor", exitOK, "OK scripting", "OK channels", "OK version")
		newServerFixture(t, scheme+"s"+port).assertRun("doctor", exitUnavailable, "ca=FILE")
		newServerFixture(t, scheme+"s"+port+"&ca="+server.Cert).assertRun("doctor", exitUnavailable, "cert=FILE&key=FILE")
		newServerFixture(t, scheme+port).assertRun("doctor", exitUnavailable, "rediss://")
	}
}
