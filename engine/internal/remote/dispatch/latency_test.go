package dispatch

import (
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
)

func TestLatency_MinimumFollowsLinkButNotServerLoad(t *testing.T) {
	const callerCount, linkDelay = 256, 100 * time.Microsecond
	var l latency
	for range 2 {
		l.recordSample(linkDelay, 1)
	}
	for range 5000 {
		l.recordSample(time.Millisecond, callerCount)
	}
	testutil.RequireEqual(t, l.getMinimum(), linkDelay, "minimum under load")
	for range 20 {
		l.recordSample(250*time.Millisecond, callerCount)
	}
	testutil.RequireEqual(t, l.getMinimum() > 240*time.Millisecond, true, "the minimum follows a slower link")
}
