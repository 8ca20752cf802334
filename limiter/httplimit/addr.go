package httplimit

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// ClientAddr is the default key: the address of the request's peer, such as
// "192.0.2.1". For IPv6 it is the network, such as "2001:db8::/64", since one
// client has all of that. It trusts no header. Peers with no IP address, as on a
// Unix socket, share the key "unknown".
func ClientAddr(r *http.Request) string { return formatAddrKey(parseAddr(r.RemoteAddr)) }

// ClientAddrBehind returns a [ClientAddr] for a service behind proxies. Each of
// trusted is an address, a network such as "10.0.0.0/8", or "unix" for the peers
// of a Unix socket. header lists addresses with commas between them; "" means
// X-Forwarded-For. The proxies must overwrite it or append to it.
//
// The client is the nearest hop that is not trusted: the peer, and then the
// header's addresses from the right. So nothing that a client writes is trusted.
// If that hop is not an address, the request counts against the proxy that named it.
func ClientAddrBehind(header string, trusted ...string) (func(*http.Request) string, error) {
	clientAddr, err := newProxyAddrFunc(header, trusted)
	return clientAddr, errs.Wrap("httplimit.ClientAddrBehind", bollard.Key{}, err)
}

type proxies struct {
	header   string
	networks []netip.Prefix
	unix     bool
}

var headerNamePattern = regexp.MustCompile(`^[\w-]+$`)

func newProxyAddrFunc(header string, trusted []string) (func(*http.Request) string, error) {
	p := &proxies{header: http.CanonicalHeaderKey(cmp.Or(strings.TrimSpace(header), "X-Forwarded-For"))}
	if !headerNamePattern.MatchString(p.header) || p.header == "Forwarded" {
		return nil, errs.Invalidf("the proxy header is %.80q; it must be one that lists plain addresses, such as X-Forwarded-For", header)
	}
	if len(trusted) == 0 {
		return nil, errs.Invalidf("no proxy is trusted to set %s; list the proxies' addresses", p.header)
	}
	for _, text := range trusted {
		if text = strings.TrimSpace(text); strings.EqualFold(text, "unix") {
			p.unix = true
			continue
		}
		network, err := netip.ParsePrefix(text)
		if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
			network, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, errs.Invalidf(`trusted proxy %.80q must be an address, a network such as 10.0.0.0/8, or "unix"`, text)
		}
		if addr := network.Addr(); addr.Is4In6() && network.Bits() >= 96 {
			network = netip.PrefixFrom(addr.Unmap(), network.Bits()-96)
		}
		p.networks = append(p.networks, network)
	}
	return func(r *http.Request) string { return formatAddrKey(p.findClient(r)) }, nil
}

func (p *proxies) findClient(r *http.Request) netip.Addr {
	hop := parseAddr(r.RemoteAddr)
	_, onUnix := r.Context().Value(http.LocalAddrContextKey).(*net.UnixAddr)
	if trusted := p.isTrusted(hop) || p.unix && onUnix; !trusted {
		return hop
	}
	for _, line := range slices.Backward(r.Header[p.header]) {
		for list, comma := line, len(line); comma >= 0; {
			list = list[:comma]
			comma = strings.LastIndexByte(list, ',')
			element := strings.TrimSpace(list[comma+1:])
			if element == "" && (comma >= 0 || list != line) {
				continue // HTTP lists may have empty elements; an empty line names no client
			}
			previousHop := parseAddr(element)
			if !previousHop.IsValid() {
				return hop
			}
			if hop = previousHop; !p.isTrusted(hop) {
				return hop
			}
		}
	}
	return hop
}

func (p *proxies) isTrusted(addr netip.Addr) bool {
	return slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(addr) })
}

// parseAddr reads an address with or without a port. It returns the zero Addr if
// text is neither.
func parseAddr(text string) netip.Addr {
	if strings.HasPrefix(text, "[") {
		text, _, _ = strings.Cut(text[1:], "]")
	} else if strings.Count(text, ":") == 1 {
		text, _, _ = strings.Cut(text, ":")
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap().WithZone("")
}

// nat64 holds every IPv4 client of a translating gateway, all in one /64.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

func formatAddrKey(addr netip.Addr) string {
	switch {
	case !addr.IsValid():
		return "unknown"
	case addr.Is4():
		return addr.String()
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(addr.AsSlice()[12:])).String()
	default:
		return netip.PrefixFrom(addr, 64).Masked().String()
	}
}
