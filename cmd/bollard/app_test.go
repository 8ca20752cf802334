package main

import (
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testserver"
)

func TestConnect_RequiresURL(t *testing.T) {
	t.Parallel()
	s := cliFixture{T: t, open: func(url string) (bollard.Store, error) {
		t.Errorf("opened %q", url)
		return nil, bollard.ErrInvalid
	}}
	s.assertRun("doctor", exitUsage, "set BOLLARD_URL")
	s.assertRun("clear mail --yes", exitUsage, "set BOLLARD_URL")
	s.assertRun("", exitOK, "Exit codes")
	s.url = "from the environment"
	s.assertRun("clear mail --yes --url=", exitUsage, "no server is named")
}

func TestConnect_FlagOverridesEnvironment(t *testing.T) {
	t.Parallel()
	s := newServerFixture(t, "nonsense")
	s.assertRun("queues", exitUsage, "no scheme")
	s.assertRun("--url memory:// queues", exitOK, "new, empty store")
	s.assertRun("queues --url=memory://", exitOK)
}

func TestUsage_ErrorNamesCause(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	for line, expected := range map[string]string{
		"docter":                    "did you mean doctor",
		"--url doctor":              "no command",
		"show mail":                 "show QUEUE ID",
		"clear a b":                 "clear QUEUE",
		"jobs mail --stat dead":     `no flag "stat"`,
		"jobs mail --state":         "--state needs a value",
		"jobs mail --state failed":  "must be ready, delayed",
		"jobs mail --limit many":    "--limit has a bad value",
		"jobs mail --limit 0":       "at least 1",
		"jobs mail --cursor 1":      "needs the --state",
		"retry mail":                "or --all",
		"retry mail id --all":       "not both",
		"metrics mail --last 10000": "must be from 1",
		`show mail "a --quoted`:     "argument 2 is not quoted",
	} {
		if o := s.assertRun(line, exitUsage, expected); o.stdout != "" {
			t.Errorf("%s printed %q", line, o.stdout)
		}
	}
}

func TestOutput_OmitsPassword(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any, "--requirepass", "right")
	for _, url := range []string{
		"redis://ann:hunter2@" + server.Addr, "valkey://:hunter2@" + server.Addr, "redis://:hunter2@127.0.0.1:" + testserver.ReservePort(t),
		"redis://:hunter2%zz@" + server.Addr, "redis://:hunter2", "redis://" + server.Addr + "?password=hunter2",
	} {
		s := newServerFixture(t, url)
		for _, line := range []string{
			"", "--help", "help doctor", "doctor --help", "doctor", "doctor --json", "queues", "show", "--nope", "--url URL --help",
			"URL", "doctor URL", "queues URL", "help URL", "--uri=URL doctor", "-url=URL doctor", "jobs mail --limit URL", "--json=URL doctor",
			"-a hunter2 doctor", "-phunter2 doctor", "doctor --password=hunter2", "ann:hunter2@host", "-- URL",
		} {
			if o := s.run(strings.Fields(strings.ReplaceAll(line, "URL", url))...); strings.Contains(o.stdout+o.stderr, "hunter2") {
				t.Errorf("%s with %s printed %s%s", line, url, o.stdout, o.stderr)
			}
		}
	}
}
