package notify

import (
	"context"
	"time"
)

// Sleep waits for d, or for a signal on notifications, which may be nil. It returns the
// context's error if ctx is done first.
func Sleep(ctx context.Context, d time.Duration, notifications <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-notifications:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
