package dispatch

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/engine/internal/remote/transport"
	"github.com/bollard-go/bollard/internal/notify"
	"github.com/bollard-go/bollard/internal/retry"
)

// listener keeps one subscription for all of a store's watchers. A script notifies them by
// publishing a key's ID on the channel Keys.NamePrefix(kind, name). The channel of a lock has the
// subscriber ID as a suffix.
type listener struct {
	hub             notify.Hub[string]
	silentTickCount atomic.Int64 // ticks of runSubscription since the server last replied

	subscriberIDOnce sync.Once
	subscriberID     string

	mu       sync.Mutex // guards the fields below
	channels map[string]channelUse
	running  bool
	changed  chan struct{} // signaled when channels changes
}

// channelUse is how a channel has been watched.
type channelUse struct {
	isRecent   bool   // it was watched since the last pruneChannels
	partitions uint32 // a bit for each partition whose scripts may publish on it
}

// SubscriberIDSize is the length of a subscriber ID in bytes.
const SubscriberIDSize = 8

// getSubscriberID returns the random suffix of this store's lock channels. Granting a lock to a
// waiter thus costs the server one message, regardless of how many processes subscribe.
func (l *listener) getSubscriberID() string {
	l.subscriberIDOnce.Do(func() { l.subscriberID = rand.Text()[:SubscriberIDSize] })
	return l.subscriberID
}

// GetSubscriberID returns the suffix of this store's channels for lock notifications.
func (s *Dispatcher) GetSubscriberID() string { return s.listener.getSubscriberID() }

// unsubscribeDelay is the minimum time that a channel stays subscribed after its last watcher
// stops.
const unsubscribeDelay = 30 * time.Second

// Watch implements [bollard.Store].
func (s *Dispatcher) Watch(key bollard.Key, notifications chan<- struct{}) (stop func()) {
	l, channel, partitions := &s.listener, s.Keys.NamePrefix(key.Kind, key.Name), uint32(1)<<key.Partition()
	if key.Kind == bollard.KindLock {
		// The ID is a token, so the lock may be in any partition that locks use.
		channel, partitions = channel+l.getSubscriberID(), 0x11111111
	}
	stop = l.hub.Watch(channel, key.ID, notifications)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.channels == nil {
		l.channels, l.changed = map[string]channelUse{}, make(chan struct{}, 1)
	}
	known := l.channels[channel].partitions
	if l.channels[channel] = (channelUse{true, known | partitions}); known|partitions != known {
		notify.Signal(l.changed)
	}
	l.running = l.running || s.RunInBackground(s.listen)
	return stop
}

// listen maintains the subscription until the store closes or no channel remains.
func (s *Dispatcher) listen() {
	l := &s.listener
	pruneTicks := time.NewTicker(unsubscribeDelay)
	defer pruneTicks.Stop()
	delays, denied := retry.NewBackoff(20*time.Millisecond, time.Second/2), false
	for s.lifetimeCtx.Err() == nil && l.keepRunning() {
		start := time.Now()
		err := s.runSubscription(pruneTicks.C)
		if time.Since(start) > time.Second {
			delays.Reset()
		}
		wait, interrupt := delays.NextBackOff(), (<-chan struct{})(nil)
		if HasErrorCode(err, "NOPERM") {
			if wait, interrupt = unsubscribeDelay, l.changed; !denied {
				s.getLogger().Warn("bollard: subscribing is denied, so waiters poll", "error", err)
			}
			denied = true
		}
		_ = notify.Sleep(s.lifetimeCtx, wait, interrupt)
		select {
		case <-pruneTicks.C:
			l.pruneChannels()
		default:
		}
	}
}

// keepRunning reports whether any channel remains. If none does, the listener has stopped.
func (l *listener) keepRunning() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = len(l.channels) > 0
	return l.running
}

// listServerChannels returns the sorted channels to subscribe to. Where PUBLISH is sharded, those
// include each channel followed by a hash tag; see lua/common/publish.lua.
func (s *Dispatcher) listServerChannels(t *Topology) (names []string) {
	l := &s.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	for channel, use := range l.channels {
		names = append(names, channel)
		for partition := 0; t.HasShardedPubSub && partition < bollard.PartitionCount; partition++ {
			if use.partitions&(1<<partition) != 0 {
				names = append(names, channel+s.getHashTag(partition))
			}
		}
	}
	slices.Sort(names)
	return names
}

// trimHashTag returns the channel that a name from listServerChannels stands for.
func trimHashTag(name string) string {
	if strings.HasSuffix(name, "}") {
		return name[:len(name)-hashTagSize]
	}
	return name
}

// subtractSorted returns the elements of a that are not in the sorted slice b.
func subtractSorted(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool {
		_, found := slices.BinarySearch(b, name)
		return found
	})
}

// runSubscription subscribes on one connection and keeps its channels current. It returns when the
// connection fails, a channel is dropped, or the store closes. While the server does not reply, it
// notifies all watchers twice a second so that they poll, because a failover may have occurred.
func (s *Dispatcher) runSubscription(pruneTicks <-chan time.Time) error {
	ctx, cancel := context.WithCancel(s.lifetimeCtx)
	defer cancel()
	t, err := s.GetTopology(ctx)
	if err != nil {
		return err
	}
	l, channels := &s.listener, s.listServerChannels(t)
	additions, listenResult := make(chan []string), make(chan error, 1)
	var filter broadcastFilter
	go func(channels []string) {
		listenResult <- s.Transport.Listen(ctx, channels, transport.Subscriber{
			// A watcher may have missed a message before its channel was confirmed.
			Confirmed: func(name string) { l.hub.NotifyAll(trimHashTag(name)) },
			Received: func(name, message string) {
				if !filter.isRedundant(name, message) {
					l.hub.Notify(trimHashTag(name), message)
				}
			},
			Alive:     func() { l.silentTickCount.Store(0) },
			Additions: additions,
		})
	}(channels)

	const step = transport.PingInterval / 4
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	var added []string
	var pending chan<- []string // additions, while added is unsent
	for subscribed := channels; ; {
		select {
		case <-l.changed:
			channels = s.listServerChannels(t)
			if len(subtractSorted(subscribed, channels)) > 0 {
				return nil // the documented ACL rule has no UNSUBSCRIBE, so a new subscription replaces this one
			}
			if added, pending = subtractSorted(channels, subscribed), additions; len(added) == 0 {
				pending = nil
			}
		case pending <- added:
			subscribed, pending = channels, nil
		case <-ticker.C:
			if n := l.silentTickCount.Add(1); time.Duration(n)*step > transport.PingInterval*3/2 && n%2 == 1 {
				l.hub.NotifyAll(l.hub.Channels()...)
			}
		case <-pruneTicks:
			l.pruneChannels()
		case err := <-listenResult:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// pruneChannels drops the channels that have had no watcher since its previous run.
func (l *listener) pruneChannels() {
	l.mu.Lock()
	defer l.mu.Unlock()
	watched := l.hub.Channels()
	slices.Sort(watched)
	for channel, use := range l.channels {
		if _, active := slices.BinarySearch(watched, channel); use.isRecent || active {
			l.channels[channel] = channelUse{active, use.partitions}
		} else {
			delete(l.channels, channel)
			notify.Signal(l.changed)
		}
	}
}
