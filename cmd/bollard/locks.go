package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/lock"
)

// lockKey is the key that a locks subcommand applies to.
type lockKey struct {
	Name display.Text `json:"name"`
	Key  display.Text `json:"key"`
}

func (k lockKey) describe() string {
	return fmt.Sprintf("key %s of locker %s", k.Key.Truncate(), k.Name)
}

func (a *app) newLocksCommand() *cobra.Command {
	parent := &cobra.Command{
		Use: "locks", Short: "List, show or force-release locks",
		Args: rejectUnknownCommand, RunE: handleMissingCommand, SuggestionsMinimumDistance: 2,
	}
	addSubcommand := func(use, short string, argCount int, runAction func(context.Context, *lock.Locker, []string) (report, error)) {
		parent.AddCommand(a.newCommand(use, short, argCount, argCount, func(ctx context.Context, args []string) (report, error) {
			l, err := lock.New(a.store, args[0], lock.Options{})
			if err != nil {
				return nil, err
			}
			return runAction(ctx, l, args)
		}))
	}
	addSubcommand("list NAME", "List a locker's held keys", 1, a.listLocks)
	addSubcommand("show NAME KEY", "Show a key's holders and waiters", 2, showLock)
	addSubcommand("release NAME KEY", "Delete every lease on a key (asks first)", 2, a.releaseLock)
	return parent
}

type lockRows []lockKey

func (a *app) listLocks(ctx context.Context, l *lock.Locker, args []string) (report, error) {
	keys, err := l.ListKeys(ctx)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		a.printNote("locker %s has no held key", display.Text(args[0]))
	}
	rows := lockRows{}
	for _, key := range keys {
		rows = append(rows, lockKey{display.Text(args[0]), display.Text(key)})
	}
	return rows, nil
}

func (rows lockRows) toTable() table {
	t := table{{"KEY"}}
	for _, r := range rows {
		t = append(t, []string{r.Key.String()})
	}
	return t
}

type lockReport struct {
	lockKey
	Holders []holderReport `json:"holders"`
	Waiters []waiterReport `json:"waiters"`
}

type waiterReport struct {
	Label  display.Text `json:"label"`
	Shared bool         `json:"shared"`
}

type holderReport struct {
	waiterReport
	Fence      int64   `json:"fence"`
	TTLSeconds float64 `json:"ttl_seconds"`
}

// loadLockReport returns ErrNotFound for a key with no holder or waiter, which may be a typo.
func loadLockReport(ctx context.Context, l *lock.Locker, name, key string) (lockReport, error) {
	r := lockReport{lockKey{display.Text(name), display.Text(key)}, []holderReport{}, []waiterReport{}}
	holders, err := l.ListHolders(ctx, key)
	if err != nil {
		return r, err
	}
	waiters, err := l.ListWaiters(ctx, key)
	if err == nil && len(holders)+len(waiters) == 0 {
		err = fmt.Errorf("%w: %s has no holder and no waiter; check the name and the URL's prefix", bollard.ErrNotFound, r.describe())
	}
	for _, h := range holders {
		r.Holders = append(r.Holders, holderReport{waiterReport{display.Text(h.Label), h.Shared}, h.Fence, h.TTL.Seconds()})
	}
	for _, w := range waiters {
		r.Waiters = append(r.Waiters, waiterReport{display.Text(w.Label), w.Shared})
	}
	return r, err
}

func showLock(ctx context.Context, l *lock.Locker, args []string) (report, error) {
	r, err := loadLockReport(ctx, l, args[0], args[1])
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r lockReport) toTable() table {
	t := table{{"STATE", "SHARED", "FENCE", "EXPIRES IN", "LABEL"}}
	for _, h := range r.Holders {
		t = append(t, []string{"holding", strconv.FormatBool(h.Shared), strconv.FormatInt(h.Fence, 10), fmt.Sprintf("%.1fs", h.TTLSeconds), h.Label.String()})
	}
	for _, w := range r.Waiters {
		t = append(t, []string{"waiting", strconv.FormatBool(w.Shared), "-", "-", w.Label.String()})
	}
	return t
}

type lockRelease struct {
	lockKey
	Released int `json:"released"`
}

func (r lockRelease) toTable() table {
	return table{{"released " + display.Pluralize(r.Released, "lease") + " on " + r.describe()}}
}

func (a *app) releaseLock(ctx context.Context, l *lock.Locker, args []string) (report, error) {
	r, err := loadLockReport(ctx, l, args[0], args[1])
	if err == nil {
		err = a.confirm("release %s, now with %s; a holder that is still running continues until its next renewal", r.describe(), display.Pluralize(len(r.Holders), "holder"))
	}
	if err != nil {
		return nil, err
	}
	releasedCount, err := l.ForceRelease(ctx, args[1])
	if err != nil {
		return nil, err
	}
	return lockRelease{r.lockKey, releasedCount}, nil
}
