package redis

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// trackingConn implements transport.TrackingConn. go-redis has no connection that both waits for
// push messages and runs commands, so this uses only the client's dialer and credentials.
type trackingConn struct {
	socket       net.Conn
	replies      chan response
	closing      chan struct{}
	failed       chan error    // receives readErr
	done         chan struct{} // closed when readResponses has returned
	readErr      error         // set before done is closed
	usesSentinel bool
}

func (t *clientTransport) DialTracking(ctx context.Context, key string, onInvalidation func([]string)) (transport.TrackingConn, error) {
	options, err := t.getPrimaryOptions(ctx, key)
	if err != nil {
		return nil, convertError(err)
	}
	handshake, err := buildHandshake(ctx, options)
	if err != nil {
		return nil, err
	}
	socket, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	c := &trackingConn{
		socket: socket, replies: make(chan response), closing: make(chan struct{}), failed: make(chan error, 1),
		done: make(chan struct{}), usesSentinel: options.Addr == "FailoverClient",
	}
	go c.readResponses(onInvalidation)
	c.Do(ctx, handshake)
	if err := cmp.Or(handshake[0].Err, handshake[len(handshake)-1].Err); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// getPrimaryOptions returns the options of the client for the primary of key.
func (t *clientTransport) getPrimaryOptions(ctx context.Context, key string) (*goredis.Options, error) {
	if t.cluster != nil {
		primary, err := t.cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, err
		}
		return primary.Options(), nil
	}
	if client, ok := t.client.(interface{ Options() *goredis.Options }); ok {
		return client.Options(), nil
	}
	return nil, errors.ErrUnsupported
}

// buildHandshake returns the commands that open a RESP3 connection with the credentials of o, in
// go-redis's order of precedence.
func buildHandshake(ctx context.Context, o *goredis.Options) (_ []transport.Command, err error) {
	username, password := o.Username, o.Password
	switch {
	case o.StreamingCredentialsProvider != nil:
		credentials, unsubscribe, err := o.StreamingCredentialsProvider.Subscribe(new(ignoredCredentials))
		if err != nil {
			return nil, err
		}
		username, password = credentials.BasicAuth()
		_ = unsubscribe() // when the credentials expire, the server closes the connection and it is reopened
	case o.CredentialsProviderContext != nil:
		username, password, err = o.CredentialsProviderContext(ctx)
	case o.CredentialsProvider != nil:
		username, password = o.CredentialsProvider()
	}
	commands := []transport.Command{{Name: "HELLO", Args: []string{"3"}}}
	if password != "" || username != "" && o.AuthEmptyPassword {
		commands[0].Args = append(commands[0].Args, "AUTH", cmp.Or(username, "default"), password)
	}
	if o.DB != 0 {
		commands = append(commands, transport.Command{Name: "SELECT", Args: []string{strconv.Itoa(o.DB)}})
	}
	return commands, err
}

// ignoredCredentials is a listener that ignores updates. Its size is not zero, so that a provider
// can distinguish two of them by address.
type ignoredCredentials struct{ _ byte }

func (*ignoredCredentials) OnNext(auth.Credentials) {}
func (*ignoredCredentials) OnError(error)           {}

// readResponses delivers push messages and replies in the order in which the server sent them.
func (c *trackingConn) readResponses(onInvalidation func([]string)) {
	defer close(c.done)
	for reader := bufio.NewReader(c.socket); ; {
		var r response
		if r, c.readErr = readResponse(reader); c.readErr != nil {
			c.failed <- c.readErr
			return
		}
		if !r.isPush {
			select {
			case c.replies <- r:
			case <-c.closing:
			}
		} else if len(r.Items) == 2 && r.Items[0].Text == "invalidate" {
			var keys []string
			for _, key := range r.Items[1].Items {
				keys = append(keys, key.Text)
			}
			onInvalidation(keys)
		}
	}
}

func (c *trackingConn) Do(ctx context.Context, commands []transport.Command) {
	deadline, _ := ctx.Deadline()
	_ = c.socket.SetWriteDeadline(deadline) // if the socket is closed, Write fails too
	_, err := c.socket.Write(encodeCommands(commands))
	for i := range commands {
		if err == nil {
			select {
			case r := <-c.replies:
				commands[i].Reply, commands[i].Err = r.Reply, r.err
				continue
			case <-c.done:
				err = c.readErr
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		commands[i].Err = err
	}
}

func (c *trackingConn) Failed() <-chan error { return c.failed }
func (c *trackingConn) UsesSentinel() bool   { return c.usesSentinel }

func (c *trackingConn) Close() {
	close(c.closing)
	_ = c.socket.Close()
	<-c.done
}
