package dashboard

import (
	"fmt"
	"log/slog"
	"math"
	"net/http"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/lock"
)

// maxLiveLockKeys is the number of held keys up to which their list refreshes itself. Each refresh
// reads all of them.
const maxLiveLockKeys = 10_000

type locksPage struct {
	Names     []string
	Name, Key string
	Pager     pager

	// KeyRows is set if Key is empty, and the other fields if it is not.
	KeyRows                  []lockKeyRow
	HolderCount, WaiterCount int
	LeaseRows                []leaseRow
	Controls                 []control
}

type lockKeyRow struct {
	Key     string
	Holders []lock.Holder
	Waiters []lock.Waiter
	err     error
}

// leaseRow is a holder, or a waiter if its Fence is zero.
type leaseRow = lock.Holder

func (r *request) serveLocks() error {
	page := locksPage{Names: r.filterAllowedNames(ViewLock, r.options.Lockers), Name: r.name, Key: r.query.Get("key")}
	l := layout{Title: "Locks", IsLive: r.name != ""}
	if r.name == "" {
		return r.renderPage("locks", l, page)
	}
	locker, err := lock.New(r.store, r.name, lock.Options{})
	if err != nil {
		return err
	}
	if page.Key == "" {
		var keyCount int
		keyCount, err = r.loadLockKeys(locker, &page)
		l.IsLive = keyCount <= maxLiveLockKeys
	} else {
		err = r.loadLeases(locker, &page)
	}
	if err != nil {
		return err
	}
	return r.renderPage("locks", l, page)
}

func (r *request) inspectLockKey(locker *lock.Locker, key string) lockKeyRow {
	row := lockKeyRow{Key: key}
	if row.Holders, row.err = locker.ListHolders(r.ctx, key); row.err == nil {
		row.Waiters, row.err = locker.ListWaiters(r.ctx, key)
	}
	return row
}

func (r *request) loadLockKeys(locker *lock.Locker, page *locksPage) (keyCount int, _ error) {
	allKeys, err := locker.ListKeys(r.ctx)
	if err != nil {
		return 0, err
	}
	keys, keysPager, err := r.selectPage(allKeys)
	page.Pager, page.KeyRows = keysPager, mapConcurrently(keys, func(key string) lockKeyRow { return r.inspectLockKey(locker, key) })
	for _, row := range page.KeyRows {
		if row.err != nil {
			return 0, row.err
		}
	}
	return len(allKeys), err
}

func (r *request) loadLeases(locker *lock.Locker, page *locksPage) (err error) {
	state := r.inspectLockKey(locker, page.Key)
	if state.err != nil {
		return state.err
	}
	page.HolderCount, page.WaiterCount = len(state.Holders), len(state.Waiters)
	if page.HolderCount > 0 {
		page.Controls = r.listControls(ForceRelease)
	}
	rows := state.Holders
	for _, waiter := range state.Waiters {
		rows = append(rows, leaseRow{Label: waiter.Label, Shared: waiter.Shared})
	}
	page.LeaseRows, page.Pager, err = r.selectPage(rows)
	return err
}

var errHoldersChanged = &pageError{http.StatusConflict, "The lock is already released", "None of the holders that you saw still holds it, so nothing was changed."}

// releaseLock does not release a key that none of its confirmed holders still holds: the next holder is
// probably not stuck.
func (c change) releaseLock() error {
	locker, err := lock.New(c.store, c.name, lock.Options{})
	if err != nil {
		return err
	}
	key := c.query.Get("key")
	holders, err := locker.ListHolders(c.ctx, key) // by ascending fence
	if err != nil {
		return err
	}
	if len(holders) == 0 {
		return errHoldersChanged
	}
	if !c.isConfirmed() {
		setNumber(c.form, "fence", holders[len(holders)-1].Fence)
		return c.renderConfirmation("Force release "+formatQuantity(len(holders), "lease")+"?", fmt.Sprintf(
			"This deletes every lease on key %s of locker %s. A holder that is still running continues until its next renewal, so it can overlap with the next one.",
			truncateText(key), truncateText(c.name)))
	}
	confirmedFence, err := parseNumber(c.form, "fence", math.MaxInt64)
	if err != nil {
		return err
	}
	if holders[0].Fence > confirmedFence {
		return errHoldersChanged
	}
	releasedCount, err := locker.ForceRelease(c.ctx, key)
	return c.finishChange(err, slog.String("key_hash", bollard.HashKey(key)), slog.Int("changed", releasedCount))
}
