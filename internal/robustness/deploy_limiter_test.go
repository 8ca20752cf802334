package robustness

import (
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
)

func TestRollingDeploy_KeepsReservationsAndCalendarWindows(t *testing.T) {
	runDeployTest(t, func(t *testing.T, d *deployFixture) {
		ctx := t.Context()
		monthly := testutil.Must(limiter.New(d.store, d.limiter.GetName(), limiter.CalendarWindow{Limit: 100, Unit: limiter.Month}))
		testutil.Must(monthly.AllowN(ctx, "k", 42))
		reservation, _, err := d.limiter.Reserve(ctx, "k", 6)
		testutil.RequireNoError(t, err)
		d.requireOldReply("limiter.Allow", "k", "-", "true 3")
		testutil.RequireNoError(t, reservation.Settle(ctx, 2))
		d.requireOldReply("limiter.Allow", "k", "-", "true 6")
		testutil.RequireEqual(t, testutil.Must(monthly.GetStatus(ctx, "k")).Rules[0].Used, 42)
	})
}
