package testserver

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard/internal/testutil"
)

// HashPolicy is a regular expression whose group is the hash tag of a key.
type HashPolicy struct{ *regexp.Regexp }

// The hash policies of a sharded endpoint.
var (
	// FirstBraces is the policy of Redis Cluster.
	FirstBraces = HashPolicy{regexp.MustCompile(`^[^{]*\{([^}]+)\}`)}
	// LastBraces is the standard policy of Redis Enterprise.
	LastBraces = HashPolicy{regexp.MustCompile(`(?s)^.*\{(.*)\}`)}
)

func (p HashPolicy) getHashTag(key string) string {
	if match := p.FindStringSubmatch(key); match != nil {
		return match[1]
	}
	return key
}

// StartShardedEndpoint makes a standalone server behave as a sharded server behind one endpoint.
// It reports cluster_enabled:0, and replies CROSSSLOT unless a command's keys share a hash tag.
func StartShardedEndpoint(t TB, server *Server, policy HashPolicy) *Proxy {
	t.Helper()
	return startProxy(t, server.Addr, func(args []string) []string {
		if keys := listKeys(args); len(keys) > 1 {
			tag := policy.getHashTag(keys[0])
			if slices.ContainsFunc(keys[1:], func(key string) bool { return policy.getHashTag(key) != tag }) {
				return newErrorCommand("CROSSSLOT Keys in request don't hash to the same slot")
			}
		}
		return args
	})
}

// listKeys returns the keys of a command that may have several.
func listKeys(args []string) []string {
	switch strings.ToUpper(args[0]) {
	case "EVAL", "EVALSHA", "EVAL_RO", "EVALSHA_RO":
		keyCount, _ := strconv.Atoi(args[2])
		return args[3:][:keyCount]
	case "MGET", "DEL", "UNLINK", "EXISTS", "TOUCH", "RENAME":
		return args[1:]
	case "MSET", "MSETNX":
		var keys []string
		for pair := range slices.Chunk(args[1:], 2) {
			keys = append(keys, pair[0])
		}
		return keys
	}
	return nil
}

// StartShardedPubSub runs a Cluster of one node on which PUBLISH and SUBSCRIBE are the sharded
// forms and WAIT is unknown, as on ElastiCache Serverless.
func StartShardedPubSub(t TB, f Flavor) *Cluster {
	t.Helper()
	c := &Cluster{t: t, flavor: f, args: []string{"--rename-command", "WAIT", "DISABLED-WAIT"}}
	for _, name := range []string{"PUBLISH", "SUBSCRIBE", "UNSUBSCRIBE"} {
		c.args = append(c.args, "--rename-command", name, "DISABLED-"+name, "--rename-command", "S"+name, name)
	}
	s := c.addNode(1, "ADDSLOTSRANGE", "0", "16383")
	s.Do("CONFIG", "SET", "cluster-announce-ip", "127.0.0.1") // a node with no peer does not know its address
	testutil.WaitUntil(t, "the Cluster is up", func() bool { return strings.Contains(s.Do("CLUSTER", "INFO"), "cluster_state:ok") })
	c.Primaries = []*Server{s}
	return c
}

// StartWithoutScriptFlags makes server reject each script that has "#!lua" flags, as Kvrocks does.
func StartWithoutScriptFlags(t TB, server *Server) *Proxy {
	t.Helper()
	return startProxy(t, server.Addr, func(args []string) []string {
		if strings.EqualFold(args[0], "EVAL") && strings.HasPrefix(args[1], "#!lua flags=") {
			return newErrorCommand("ERR Unknown flag given: allow-oom")
		}
		return args
	})
}

// StartSelfSigned runs a TLSServer that requires no client certificate.
func StartSelfSigned(t TB, f Flavor) *TLSServer {
	t.Helper()
	return StartTLS(t, f, "--tls-auth-clients", "no")
}

// StartSilentServer returns the address of a server that accepts connections and never replies.
func StartSilentServer(t TB, server *Server) string {
	t.Helper()
	p := StartProxy(t, server.Addr)
	p.Hang()
	return p.Addr
}

// FailoverEndpoint is one address in front of a primary and its replica.
type FailoverEndpoint struct {
	*Proxy
	Primary, Replica *Server
}

// StartFailoverEndpoint runs a FailoverEndpoint.
func StartFailoverEndpoint(t TB, f Flavor) *FailoverEndpoint {
	t.Helper()
	primary := Start(t, f)
	return &FailoverEndpoint{Proxy: StartProxy(t, primary.Addr), Primary: primary, Replica: StartReplica(t, f, primary)}
}

// FailOver swaps the servers' roles without losing a write, and forwards new connections to the
// new primary. Open connections stay on the old one, which replies READONLY to writes.
func (e *FailoverEndpoint) FailOver() {
	e.t.Helper()
	testutil.WaitUntil(e.t, "the replica is online", func() bool { return strings.Contains(e.Primary.GetInfoField("slave0"), "state=online") })
	e.Primary.Do("FAILOVER")
	testutil.WaitUntil(e.t, "the replica is the primary", func() bool { return e.Replica.GetInfoField("role") == "master" })
	e.Primary, e.Replica = e.Replica, e.Primary
	e.SetTarget(e.Primary.Addr)
	e.Replica.waitForSync()
}
