package dsn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Dial connects to a server from the URL, or to a discovered one. Every failure, including a
// failed TLS handshake, is a *net.OpError whose Op is "dial".
func (c *Config) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if c.TLS == nil {
		return new(net.Dialer).DialContext(ctx, c.Network, addr)
	}
	conn, err := (&tls.Dialer{Config: c.TLS}).DialContext(ctx, c.Network, addr)
	// Clusters and sentinels advertise IP addresses, while a managed service uses the certificate
	// of the URL's host on every node.
	if _, isHostnameError := errors.AsType[x509.HostnameError](err); isHostnameError && addr != c.Addrs[0] {
		tlsConfig := c.TLS.Clone()
		tlsConfig.ServerName, _, _ = net.SplitHostPort(c.Addrs[0]) // Parse has checked it
		conn, err = (&tls.Dialer{Config: tlsConfig}).DialContext(ctx, c.Network, addr)
	}
	if _, isUntrusted := errors.AsType[x509.UnknownAuthorityError](err); isUntrusted {
		err = fmt.Errorf("%w; add ca=FILE to the URL, or skip_verify=true to accept any certificate", err)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tls", Err: err}
	}
	return tlsConn{conn.(*tls.Conn)}, nil
}

// tlsConn exposes the underlying socket, so that a client can detect that the server has closed an
// idle connection before it writes to it.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}
