package remote

import (
	"cmp"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/dispatch"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/dsn"
	"github.com/bollard-go/bollard/internal/errs"
)

// Open parses url and returns a store over the transport that connect creates. op names the caller
// in errors.
func Open(op, url string, connect func(*dsn.Config, *transport.Dialer) transport.Transport) (bollard.Store, error) {
	c, err := dsn.Parse(url)
	if err == nil && c.Engine == dsn.Memory {
		err = errs.Invalidf("memory:// is not a network URL; pass it to engine.Open")
	}
	if err != nil {
		return nil, &bollard.Error{Op: op, Err: err}
	}
	c.Timeout = cmp.Or(c.Timeout, DefaultTimeout)
	c.PoolSize = cmp.Or(c.PoolSize, dispatch.DefaultPoolSize)
	dialer := transport.NewDialer(c.Dial, c.Addrs, c.Timeout)
	dialer.IdleTimeout = cmp.Or(c.IdleTimeout, dialer.IdleTimeout)
	return newStore(op, connect(&c, dialer), dispatch.Pool{Dialer: dialer, Size: c.PoolSize}, Options{Prefix: c.Prefix, Timeout: c.Timeout, AllowEviction: c.AllowEviction})
}
