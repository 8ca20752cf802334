package doctor

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/testutil"
)

func TestDoctor_ClassifiesFindings(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change   func(*server)
		check    func(server) Finding
		expected Status
	}{
		"Redis 6":                {func(s *server) { s.Info.Version = "6.2.14" }, server.checkVersion, StatusProblem},
		"Redis 10":               {func(s *server) { s.Info.Version = "10.0.0" }, server.checkVersion, StatusOK},
		"no version":             {func(s *server) { s.Info.Version = "" }, server.checkVersion, StatusUnknown},
		"volatile":               {func(s *server) { s.Info.EvictionPolicy = "volatile-lru" }, server.checkEviction, StatusOK},
		"volatile, evicting":     {func(s *server) { s.Info.EvictionPolicy, s.Info.Evicted = "volatile-lru", 1 }, server.checkEviction, StatusWarning},
		"allkeys, no cap":        {func(s *server) { s.Info.EvictionPolicy, s.Info.MaxBytes = "allkeys-lru", 0 }, server.checkEviction, StatusOK},
		"allkeys, accepted":      {func(s *server) { s.Info.EvictionPolicy, s.store.AllowEviction = "allkeys-lru", true }, server.checkEviction, StatusWarning},
		"optimistic-volatile":    {func(s *server) { s.Info.EvictionPolicy = "optimistic-volatile" }, server.checkEviction, StatusProblem},
		"unknown policy, no cap": {func(s *server) { s.Info.EvictionPolicy, s.Info.MaxBytes = "eviction", 0 }, server.checkEviction, StatusProblem},
		"nearly full":            {func(s *server) { s.Info.UsedBytes = 95 }, server.checkMemory, StatusWarning},
		"full":                   {func(s *server) { s.Info.UsedBytes = 100 }, server.checkMemory, StatusProblem},
		"a failed save":          {func(s *server) { s.Info.SaveFailed = true }, server.checkPersistence, StatusProblem},
		"no CONFIG":              {func(s *server) { s.Config = nil }, server.checkPersistence, StatusWarning},
		"no CONFIG, a log":       {func(s *server) { s.Config, s.Info.AppendOnly = nil, true }, server.checkPersistence, StatusOK},
		"no fsync":               {func(s *server) { s.Config.AppendFsync, s.Info.AppendOnly = "no", true }, server.checkPersistence, StatusWarning},
		"no RPUSHX":              {func(s *server) { s.Denied = []string{"RPUSHX"} }, server.checkScripting, StatusWarning},
		"no WAIT":                {func(s *server) { s.Denied = []string{"WAIT"} }, server.checkScripting, StatusWarning},
		"no EXISTS":              {func(s *server) { s.Denied = []string{"EXISTS"} }, server.checkScripting, StatusProblem},
		"no PUBLISH":             {func(s *server) { s.Denied = []string{"PUBLISH"} }, server.checkChannels, StatusWarning},
		"near":                   {func(s *server) { s.Latency = time.Millisecond }, server.checkLatency, StatusOK},
	} {
		s := server{Info: &bollard.ServerInfo{EvictionPolicy: "noeviction", MaxBytes: 100}, Config: &bollard.ServerConfig{}}
		c.change(&s)
		if f := c.check(s); f.Status != c.expected || (f.Status == StatusOK) != (f.Fix == "") {
			t.Errorf("%s: actual %+v, expected %s", name, f, c.expected)
		}
	}
}

func TestDoctor_NamesFixForUnsupportedServer(t *testing.T) {
	t.Parallel()
	f := CheckConnection(errs.Invalidf(`the server lacks Lua scripts with "#!lua" flags, so it is not supported`))
	testutil.AssertEqual(t, f.Status, StatusProblem)
	testutil.AssertEqual(t, f.Fix, "use Redis 7.0 or later, or Valkey")
}
