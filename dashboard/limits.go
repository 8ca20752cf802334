package dashboard

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/limiter"
)

type limitsPage struct {
	Names            []string
	Name, Scope, Key string
	// HasResult is true if a key was looked up.
	HasResult bool
	limiter.Usage
	// Corruption is the error of a key that can only be reset.
	Corruption string
	Controls   []control
	CanBlock   bool
}

func (r *request) openLimiter() (*limiter.Admin, error) {
	admin, err := limiter.NewAdmin(r.store, r.name)
	if scope := r.query.Get("scope"); err == nil && scope != "" {
		admin = admin.In(scope)
	}
	return admin, err
}

func (r *request) serveLimits() error {
	page := limitsPage{Names: r.filterAllowedNames(ViewLimit, r.options.Limiters), Name: r.name, Scope: r.query.Get("scope"), Key: r.query.Get("key")}
	if page.HasResult = page.Name != "" && page.Key != ""; page.HasResult {
		admin, err := r.openLimiter()
		if err == nil {
			page.Usage, err = admin.GetUsage(r.ctx, page.Key)
		}
		switch {
		case errors.Is(err, bollard.ErrCorrupt):
			page.Corruption, page.Controls = display.FormatError(err), r.listControls(Reset)
		case err != nil:
			return err
		case page.BlockedFor > 0:
			page.Controls = r.listControls(Unblock, Reset)
		case len(page.Rules) > 0:
			page.Controls = r.listControls(Reset)
		}
		page.CanBlock = err == nil && r.isAllowed(Block, r.name)
	}
	return r.renderPage("limits", layout{Title: "Limits", IsLive: page.HasResult}, page)
}

func (c change) changeLimit() error {
	admin, err := c.openLimiter()
	if err != nil {
		return err
	}
	key := c.query.Get("key")
	subject := fmt.Sprintf("key %s of limiter %s", truncateText(key), truncateText(c.name))
	attributes := []slog.Attr{slog.String("key_hash", bollard.HashKey(key))}
	if scope := c.query.Get("scope"); scope != "" {
		subject, attributes = subject+" in scope "+truncateText(scope), append(attributes, slog.String("scope_hash", bollard.HashKey(scope)))
	}
	switch {
	case c.action == Unblock:
		return c.finishChange(admin.Unblock(c.ctx, key), attributes...)
	case c.action == Reset && c.isConfirmed():
		return c.finishChange(admin.Reset(c.ctx, key), attributes...)
	case c.action == Reset:
		return c.renderConfirmation("Reset 1 key?", "This deletes the usage and any block of "+subject+".")
	}
	duration, err := display.ParseDuration("the duration", c.form.Get("duration"))
	if err != nil {
		return err
	}
	if !c.isConfirmed() {
		return c.renderConfirmation("Block 1 key?", fmt.Sprintf("This denies every call on %s for %s.", subject, formatDuration(duration)))
	}
	return c.finishChange(admin.Block(c.ctx, key, duration), append(attributes, slog.Duration("duration", duration))...)
}
