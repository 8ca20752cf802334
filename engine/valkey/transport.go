package valkey

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"time"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/notify"
)

// clientSource provides the user's client, or one that the engine creates.
type clientSource interface {
	getClient(ctx context.Context) (valkeygo.Client, error)
	getCurrentClient() valkeygo.Client // nil if getClient would block
	reconnect()
	close()
}

// clientTransport implements transport.Transport.
type clientTransport struct {
	source clientSource
	// sharedTimeout is the engine's timeout if the client's connections also carry the user's
	// commands, and otherwise zero.
	sharedTimeout time.Duration
	// lastAddrs is the previous result of Locate. Calls of Locate never overlap.
	lastAddrs []string
}

// sendWithTimeout runs commands. On a shared connection it replaces ctx with the engine's timeout,
// because valkey-go fails every call on a connection when the context of the call that is dialing
// or reading it is done. [transport.Detach] still returns to the caller on time.
func (t *clientTransport) sendWithTimeout(ctx context.Context, client valkeygo.CommandClient, routingKey string, commands []transport.Command) {
	if t.sharedTimeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), t.sharedTimeout)
		defer cancel()
	}
	sendCommands(ctx, client, routingKey, commands)
}

func (t *clientTransport) Do(ctx context.Context, commands []transport.Command) {
	if client, err := t.source.getClient(ctx); err != nil {
		transport.Fail(commands, convertError(err))
	} else {
		t.sendWithTimeout(ctx, client, "", commands)
	}
}

func (t *clientTransport) DoOn(ctx context.Context, key string, commands []transport.Command) {
	client, err := t.source.getClient(ctx)
	switch {
	case err != nil:
		transport.Fail(commands, convertError(err))
	case client.Mode() != valkeygo.ClientModeCluster:
		t.sendWithTimeout(ctx, client, "", commands)
	case len(commands) == 1 && len(commands[0].Keys) == 0: // a keyless command is never redirected
		t.sendWithTimeout(ctx, client, key, commands)
	default:
		dedicated, release := client.Dedicate()
		defer release()
		t.sendWithTimeout(ctx, dedicated, key, commands)
	}
}

// Locate queries all known nodes concurrently, because any of them may be down.
func (t *clientTransport) Locate(ctx context.Context, keys []string) ([]string, error) {
	client, err := t.source.getClient(ctx)
	if err != nil || client.Mode() != valkeygo.ClientModeCluster {
		return nil, convertError(err)
	}
	nodes := client.Nodes()
	results := make(chan transport.Command, len(nodes))
	for _, node := range nodes {
		go func() {
			commands := []transport.Command{{Name: "CLUSTER", Args: []string{"SLOTS"}}}
			t.sendWithTimeout(ctx, node, "", commands)
			results <- commands[0]
		}()
	}
	err = valkeygo.ErrNoSlot
	for range nodes {
		select {
		case result := <-results:
			if result.Err == nil {
				addrs := findPrimaries(client, result.Reply, keys)
				return addrs, t.waitForSlotReload(ctx, client, keys, addrs)
			}
			err = result.Err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, err
}

// waitForSlotReload waits until the client, which reloads its slots on a timer, no longer routes
// any of keys to a former primary. The client does not expose its slot table, so this sends PING
// to each affected slot until one succeeds.
func (t *clientTransport) waitForSlotReload(ctx context.Context, client valkeygo.Client, keys, addrs []string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for i, former := range t.lastAddrs {
		if slices.Contains(addrs, former) || slices.Index(t.lastAddrs, former) < i {
			continue
		}
		replied := make(chan struct{}, 1)
		for waiting := true; waiting; {
			go func() {
				commands := []transport.Command{{Name: "PING"}}
				if t.sendWithTimeout(ctx, client, keys[i], commands); commands[0].Err == nil {
					notify.Signal(replied)
				}
			}()
			select {
			case <-replied:
				waiting = false
			case <-ticker.C:
			case <-ctx.Done():
				t.lastAddrs = addrs // do not wait again for a replacement that is also down
				return ctx.Err()
			}
		}
	}
	t.lastAddrs = addrs
	return nil
}

// findPrimaries returns the address of each key's primary, from a reply to CLUSTER SLOTS.
func findPrimaries(client valkeygo.Client, slots transport.Reply, keys []string) []string {
	addrs := make([]string, len(keys))
	for i, key := range keys {
		probe := client.B().Exists().Key(key).Build()
		slot := int64(probe.Slot())
		for _, r := range slots.Items {
			if f := r.Items; len(f) > 2 && len(f[2].Items) > 1 && f[0].Int <= slot && slot <= f[1].Int {
				addrs[i] = net.JoinHostPort(f[2].Items[0].Text, strconv.FormatInt(f[2].Items[1].Int, 10))
			}
		}
	}
	return addrs
}

func (t *clientTransport) Listen(ctx context.Context, channels []string, s transport.Subscriber) error {
	client, err := t.source.getClient(ctx)
	if err != nil {
		return convertError(err)
	}
	dedicated, _ := client.Dedicate()
	defer dedicated.Close()
	closed := dedicated.SetPubSubHooks(valkeygo.PubSubHooks{
		OnSubscription: func(e valkeygo.PubSubSubscription) { s.Confirmed(e.Channel) },
		OnMessage:      func(m valkeygo.PubSubMessage) { s.Received(m.Channel, m.Message) },
	})
	if err := subscribeEach(ctx, dedicated, channels); err != nil {
		return err
	}
	pings := time.NewTicker(transport.PingInterval)
	defer pings.Stop()
	for {
		s.Alive()
		select {
		case err := <-closed:
			return cmp.Or(err, errors.New("the subscription ended"))
		case <-ctx.Done():
			return ctx.Err()
		case added := <-s.Additions:
			if err := subscribeEach(ctx, dedicated, added); err != nil {
				return err
			}
			continue
		case <-pings.C:
		}
		// An error reply also shows that the server is alive. The client's keepalive detects a
		// dead connection.
		if err := dedicated.Do(ctx, dedicated.B().Ping().Build()).NonValkeyError(); err != nil {
			return err
		}
	}
}

func subscribeEach(ctx context.Context, client valkeygo.DedicatedClient, channels []string) error {
	var commands []valkeygo.Completed
	for _, channel := range channels {
		commands = append(commands, client.B().Subscribe().Channel(channel).Build())
	}
	for _, result := range client.DoMulti(ctx, commands...) {
		if err := result.Error(); err != nil {
			return convertError(err)
		}
	}
	return nil
}

func (t *clientTransport) Primary() string {
	if client := t.source.getCurrentClient(); client != nil && client.Mode() == valkeygo.ClientModeSentinel {
		if nodes := client.Nodes(); len(nodes) == 1 { // a client that also reads from replicas has two
			for addr := range nodes {
				return addr
			}
		}
	}
	return ""
}

// Rediscover reconnects after a demotion. Otherwise the client refreshes its topology on a timer.
func (t *clientTransport) Rediscover(demoted bool) {
	if demoted {
		t.source.reconnect()
	}
}

func (t *clientTransport) Close() error {
	t.source.close()
	return nil
}
