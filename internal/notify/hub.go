// Package notify delivers in-process notifications: a registry of watchers that engines
// notify so that a waiter need not poll, and a sleep that a notification interrupts.
package notify

import (
	"sync"
	"sync/atomic"
)

// Hub routes messages to watchers by channel and id. The zero value is ready.
type Hub[C comparable] struct {
	watcherCount atomic.Int64 // lets Notify skip the lock when nobody watches

	mu       sync.Mutex // guards channels
	channels map[C]map[string]map[*watcher]struct{}
}

type watcher struct{ notifications chan<- struct{} }

// Watch signals notifications for each message with the given id, until stop is called.
func (h *Hub[C]) Watch(channel C, id string, notifications chan<- struct{}) (stop func()) {
	w := &watcher{notifications}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.channels == nil {
		h.channels = map[C]map[string]map[*watcher]struct{}{}
	}
	ids := h.channels[channel]
	if ids == nil {
		ids = map[string]map[*watcher]struct{}{}
		h.channels[channel] = ids
	}
	if ids[id] == nil {
		ids[id] = map[*watcher]struct{}{}
	}
	ids[id][w] = struct{}{}
	h.watcherCount.Add(1)

	return sync.OnceFunc(func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.watcherCount.Add(-1)
		if delete(ids[id], w); len(ids[id]) == 0 {
			delete(ids, id)
		}
		if len(ids) == 0 {
			delete(h.channels, channel)
		}
	})
}

// Notify signals the watchers of one id.
func (h *Hub[C]) Notify(channel C, id string) {
	if h.watcherCount.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.channels[channel][id] {
		Signal(w.notifications)
	}
}

// NotifyAll signals every watcher of the channels, which may have missed a message.
func (h *Hub[C]) NotifyAll(channels ...C) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, channel := range channels {
		for _, watchers := range h.channels[channel] {
			for w := range watchers {
				Signal(w.notifications)
			}
		}
	}
}

// Channels lists the channels that have a watcher.
func (h *Hub[C]) Channels() []C {
	h.mu.Lock()
	defer h.mu.Unlock()
	channels := make([]C, 0, len(h.channels))
	for channel := range h.channels {
		channels = append(channels, channel)
	}
	return channels
}

// Signal sends on notifications unless a signal is already buffered.
func Signal(notifications chan<- struct{}) {
	select {
	case notifications <- struct{}{}:
	default:
	}
}
