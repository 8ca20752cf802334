package valkey

import (
	"cmp"
	"context"
	"slices"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// trackingConn implements transport.TrackingConn.
type trackingConn struct {
	client       valkeygo.DedicatedClient
	routingKey   string // empty outside a Cluster
	failed       <-chan error
	usesSentinel bool
}

func (t *clientTransport) DialTracking(ctx context.Context, key string, onInvalidation func([]string)) (transport.TrackingConn, error) {
	client, err := t.source.getClient(ctx)
	if err != nil {
		return nil, convertError(err)
	}
	c := &trackingConn{usesSentinel: client.Mode() == valkeygo.ClientModeSentinel}
	if client.Mode() == valkeygo.ClientModeCluster {
		c.routingKey = key
	}
	c.client, _ = client.Dedicate()
	c.failed = c.client.SetOnInvalidations(func(messages []valkeygo.ValkeyMessage) {
		var keys []string
		for i := range messages {
			keys = append(keys, convertReply(&messages[i]).Text)
		}
		onInvalidation(keys)
	})
	// A client with its own cache has enabled tracking in a mode that excludes BCAST.
	commands := []transport.Command{{Name: "HELLO"}, {Name: "CLIENT", Args: []string{"TRACKING", "OFF"}}}
	c.Do(ctx, commands)
	if err = cmp.Or(commands[0].Err, commands[1].Err); err == nil && !isRESP3(commands[0].Reply.Items) {
		err = transport.ServerError("NOPROTO the client uses RESP2, which has no invalidation messages")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// isRESP3 reads the fields of a reply to HELLO.
func isRESP3(fields []transport.Reply) bool {
	for pair := range slices.Chunk(fields, 2) {
		if pair[0].Text == "proto" {
			return pair[len(pair)-1].Int == 3
		}
	}
	return false
}

func (c *trackingConn) Do(ctx context.Context, commands []transport.Command) {
	sendCommands(ctx, c.client, c.routingKey, commands)
}

func (c *trackingConn) Failed() <-chan error { return c.failed }
func (c *trackingConn) UsesSentinel() bool   { return c.usesSentinel }
func (c *trackingConn) Close()               { c.client.Close() }
