package dispatch

import (
	"strings"
	"sync"

	"github.com/bollard-go/bollard"
)

// broadcastFilter drops the QueueChanged that a script publishes after waking single claimers.
// That message is only for clients that predate wake IDs; see lua/queue/idle_workers.lua.
type broadcastFilter struct {
	wokenChannels sync.Map // the channels whose latest message was a wake ID
}

// isRedundant must be called for each message of a subscription, in order.
func (f *broadcastFilter) isRedundant(channel, message string) bool {
	if strings.HasPrefix(message, bollard.QueueWakePrefix) {
		f.wokenChannels.Store(channel, nil)
		return false
	}
	_, followsWakeID := f.wokenChannels.LoadAndDelete(channel)
	return followsWakeID && message == bollard.QueueChanged
}
