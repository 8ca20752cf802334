package httplimit_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter/httplimit"
)

func TestClientAddr(t *testing.T) {
	t.Parallel()
	for peer, expected := range map[string]string{
		"192.0.2.1:80":                 "192.0.2.1",
		"192.0.2.1":                    "192.0.2.1",
		"[::ffff:192.0.2.1]:80":        "192.0.2.1",
		"[64:ff9b::192.0.2.1]:80":      "192.0.2.1",
		"[2001:db8:1:2:3:4:5:6]:80":    "2001:db8:1:2::/64",
		"2001:DB8:1:2::ffff":           "2001:db8:1:2::/64",
		"[fe80::1%eth0]:80":            "fe80::/64",
		"":                             "unknown",
		"@":                            "unknown",
		strings.Repeat("long", 10_000): "unknown",
	} {
		if actual := httplimit.ClientAddr(newRequest(peer, "X-Forwarded-For", "203.0.113.9")); actual != expected {
			t.Errorf("peer %.40q: actual %q, expected %q", peer, actual, expected)
		}
	}
}

func TestClientAddrBehind(t *testing.T) {
	t.Parallel()
	clientAddr := testutil.Must(httplimit.ClientAddrBehind("", "10.0.0.0/8", "2001:db8:f::1", "::ffff:172.16.0.0/108"))
	for _, c := range []struct {
		name, peer string
		lines      []string
		expected   string
	}{
		{"an untrusted peer is not trusted", "192.0.2.1:1", []string{"203.0.113.9"}, "192.0.2.1"},
		{"nor is a neighbour of a trusted address", "[2001:db8:f::2]:1", []string{"203.0.113.9"}, "2001:db8:f::/64"},
		{"a trusted one is", "[2001:db8:f::1]:1", []string{"203.0.113.9"}, "203.0.113.9"},
		{"in either spelling of IPv4", "172.16.0.1:1", []string{"203.0.113.9, ::ffff:10.0.0.2"}, "203.0.113.9"},
		{"what the client wrote is ignored", "10.0.0.1:1", []string{"198.51.100.7, 203.0.113.9,10.0.0.2"}, "203.0.113.9"},
		{"however long", "10.0.0.1:1", []string{strings.Repeat("x,", 1<<19) + "203.0.113.9"}, "203.0.113.9"},
		{"the last line is the nearest", "10.0.0.1:1", []string{"198.51.100.7", "203.0.113.9", "10.0.0.2"}, "203.0.113.9"},
		{"a port is dropped", "10.0.0.1:1", []string{"203.0.113.9:5000"}, "203.0.113.9"},
		{"IPv6 is cut to its network", "10.0.0.1:1", []string{"[2001:db8::5]:5000"}, "2001:db8::/64"},
		{"an invalid hop counts against its proxy", "10.0.0.1:1", []string{"198.51.100.7, nonsense, 10.0.0.2"}, "10.0.0.2"},
		{"so does an empty header", "10.0.0.1:1", []string{"198.51.100.7", ""}, "10.0.0.1"},
		{"empty elements are skipped", "10.0.0.1:1", []string{"198.51.100.7, 192.0.2.1,"}, "192.0.2.1"},
		{"also between trusted hops", "10.0.0.1:1", []string{"192.0.2.1, ,10.0.0.2,,", ",10.0.0.3"}, "192.0.2.1"},
		{"a missing header counts against the proxy", "10.0.0.1:1", nil, "10.0.0.1"},
		{"a client among the proxies is itself", "10.0.0.1:1", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
	} {
		r := newRequest(c.peer)
		r.Header["X-Forwarded-For"] = c.lines
		if actual := clientAddr(r); actual != c.expected {
			t.Errorf("%s: actual %q, expected %q", c.name, actual, c.expected)
		}
	}
}

func TestClientAddrBehind_TrustsUnixPeerOnlyIfListed(t *testing.T) {
	t.Parallel()
	plain := newRequest("@", "X-Real-IP", "203.0.113.9", "X-Forwarded-For", "198.51.100.7")
	onUnix := plain.WithContext(context.WithValue(t.Context(), http.LocalAddrContextKey, &net.UnixAddr{}))
	listed := testutil.Must(httplimit.ClientAddrBehind("x-real-ip", "unix"))
	testutil.RequireEqual(t, listed(onUnix), "203.0.113.9")
	testutil.RequireEqual(t, listed(plain), "unknown")
	testutil.RequireEqual(t, testutil.Must(httplimit.ClientAddrBehind("x-real-ip", "0.0.0.0/0"))(onUnix), "unknown")
}

func TestMiddleware_RejectsInvalidOptions(t *testing.T) {
	t.Parallel()
	l := newMinuteLimiter(newStore(t), "api", 1)
	for cause, o := range map[string]httplimit.Options{
		"10.0.0.0/33":         {TrustedProxies: []string{"10.0.0.0/33"}},
		"proxy.example":       {TrustedProxies: []string{"proxy.example"}},
		"no proxy is trusted": {ProxyHeader: "X-Real-IP"},
		`"forwarded"`:         {TrustedProxies: []string{"10.0.0.1"}, ProxyHeader: "forwarded"},
		"X-Real-IP:":          {TrustedProxies: []string{"10.0.0.1"}, ProxyHeader: "X-Real-IP:"},
	} {
		if _, err := httplimit.Middleware(l, o); !errors.Is(err, bollard.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("actual %v, expected ErrInvalid that names %s", err, cause)
		}
	}
	if _, err := httplimit.Middleware(nil, httplimit.Options{}); !errors.Is(err, bollard.ErrInvalid) {
		t.Errorf("a nil limiter: actual %v", err)
	}
}
