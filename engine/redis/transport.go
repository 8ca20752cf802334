package redis

import (
	"context"
	"errors"
	"net"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// clientTransport implements transport.Transport.
type clientTransport struct {
	client     goredis.UniversalClient
	cluster    *goredis.ClusterClient // client, if it is a Cluster client
	ownsClient bool
}

func newTransport(client goredis.UniversalClient, ownsClient bool) transport.Transport {
	t := &clientTransport{client: client, ownsClient: ownsClient}
	t.cluster, _ = client.(*goredis.ClusterClient)
	// Sentinel and Cluster clients can block in a discovery that ignores the caller's deadline, so
	// they are detached. go-redis gives a Sentinel client the address "FailoverClient".
	if c, ok := client.(*goredis.Client); ok && c.Options().Addr != "FailoverClient" {
		return t
	}
	return transport.Detach(t)
}

func (t *clientTransport) Locate(ctx context.Context, keys []string) ([]string, error) {
	if t.cluster == nil {
		return nil, nil
	}
	addrs := make([]string, len(keys))
	for i, key := range keys {
		primary, err := t.cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, convertError(err)
		}
		addrs[i] = primary.Options().Addr
	}
	return addrs, nil
}

func (t *clientTransport) Do(ctx context.Context, commands []transport.Command) {
	sendCommands(ctx, t.client, commands)
}

func (t *clientTransport) DoOn(ctx context.Context, key string, commands []transport.Command) {
	if t.cluster == nil {
		sendCommands(ctx, t.client, commands)
	} else if primary, err := t.cluster.MasterForKey(ctx, key); err != nil {
		transport.Fail(commands, convertError(err))
	} else {
		sendCommands(ctx, primary, commands)
	}
}

// maxMissedPings is how many consecutive pings may get no reply before a subscription fails.
const maxMissedPings = 5

func (t *clientTransport) Listen(ctx context.Context, channels []string, s transport.Subscriber) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sub := t.client.Subscribe(ctx, channels[0])
	go func() {
		defer sub.Close() // nothing else interrupts a receive
		for added := channels[1:]; subscribeEach(ctx, sub, added) == nil; {
			select {
			case added = <-s.Additions:
			case <-ctx.Done():
				return
			}
		}
	}()
	for missedPingCount := 0; ; {
		event, err := sub.ReceiveTimeout(ctx, transport.PingInterval)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && missedPingCount < maxMissedPings {
			missedPingCount, err = missedPingCount+1, sub.Ping(ctx)
		} else if missedPingCount = 0; err == nil {
			s.Alive()
		}
		if err != nil {
			return convertError(err)
		}
		switch e := event.(type) {
		case *goredis.Subscription:
			s.Confirmed(e.Channel)
		case *goredis.Message:
			s.Received(e.Channel, e.Payload)
		}
	}
}

func subscribeEach(ctx context.Context, sub *goredis.PubSub, channels []string) error {
	for _, channel := range channels {
		if err := sub.Subscribe(ctx, channel); err != nil {
			return err
		}
	}
	return nil
}

// Primary returns "", because go-redis itself closes its connections to a former primary.
func (*clientTransport) Primary() string { return "" }

// Rediscover reloads a Cluster client's slots, which go-redis otherwise does only before a retry.
// Other clients disconnect from a demoted primary without help.
func (t *clientTransport) Rediscover(bool) {
	if t.cluster != nil {
		t.cluster.ReloadState(context.Background())
	}
}

func (t *clientTransport) Close() error {
	if t.ownsClient {
		return t.client.Close()
	}
	return nil
}
