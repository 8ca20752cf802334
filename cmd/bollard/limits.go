package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/limiter"
)

// limitKey is the key that a limits subcommand applies to.
type limitKey struct {
	Name  display.Text `json:"name"`
	Scope display.Text `json:"scope,omitzero"`
	Key   display.Text `json:"key"`
}

func (k limitKey) describe() string {
	text := fmt.Sprintf("key %s of limiter %s", k.Key.Truncate(), k.Name)
	if k.Scope != "" {
		text += " in scope " + k.Scope.Truncate()
	}
	return text
}

// A limitAction implements a limits subcommand. args follow the name and the key.
type limitAction func(ctx context.Context, admin *limiter.Admin, key limitKey, args []string) (report, error)

func (a *app) newLimitsCommand() *cobra.Command {
	parent := &cobra.Command{
		Use: "limits", Short: "Show, block, unblock or reset a rate limit's key",
		Args: rejectUnknownCommand, RunE: handleMissingCommand, SuggestionsMinimumDistance: 2,
	}
	scope := parent.PersistentFlags().String("scope", "", "the `SCOPE` given to Limiter.In")
	addSubcommand := func(use, short string, argCount int, runAction limitAction) {
		parent.AddCommand(a.newCommand(use, short, argCount, argCount, func(ctx context.Context, args []string) (report, error) {
			admin, err := limiter.NewAdmin(a.store, args[0])
			if err != nil {
				return nil, err
			}
			scopes := []string{*scope}
			if err := a.unquoteArgs(scopes); err != nil {
				return nil, err
			}
			if parent.PersistentFlags().Changed("scope") { // an empty one usually comes from an unset shell variable
				admin = admin.In(scopes[0])
			}
			return runAction(ctx, admin, limitKey{display.Text(args[0]), display.Text(scopes[0]), display.Text(args[1])}, args[2:])
		}))
	}
	addSubcommand("show NAME KEY", "Show a key's usage, when it resets, and any block", 2, showLimit)
	addSubcommand("block NAME KEY DURATION", "Deny every call on a key for a time (asks first)", 3, a.blockLimit)
	addSubcommand("unblock NAME KEY", "Remove a key's block, and keep its usage", 2, unblockLimit)
	addSubcommand("reset NAME KEY", "Delete a key's usage and block (asks first)", 2, a.resetLimit)
	return parent
}

// getExistingUsage returns ErrNotFound for a key with no state, which is usually a typo.
func getExistingUsage(ctx context.Context, admin *limiter.Admin, key limitKey) (limiter.Usage, error) {
	usage, err := admin.GetUsage(ctx, string(key.Key))
	if err == nil && len(usage.Rules) == 0 && usage.BlockedFor == 0 {
		err = fmt.Errorf("%w: %s has no usage and no block; check the name, --scope and the URL's prefix", bollard.ErrNotFound, key.describe())
	}
	return usage, err
}

type limitReport struct {
	limitKey
	BlockedForSeconds float64      `json:"blocked_for_seconds"`
	Rules             []ruleReport `json:"rules"`
}

type ruleReport struct {
	Type              string  `json:"type"`
	Period            string  `json:"period"`
	Used              int64   `json:"used"`
	ResetAfterSeconds float64 `json:"reset_after_seconds"`
}

func showLimit(ctx context.Context, admin *limiter.Admin, key limitKey, _ []string) (report, error) {
	usage, err := getExistingUsage(ctx, admin, key)
	if err != nil {
		return nil, err
	}
	r := limitReport{limitKey: key, BlockedForSeconds: usage.BlockedFor.Seconds(), Rules: []ruleReport{}}
	for _, rule := range usage.Rules {
		period := rule.Period.String()
		if rule.Unit != 0 {
			period = rule.Unit.String()
		}
		r.Rules = append(r.Rules, ruleReport{rule.Type, period, rule.Used, rule.ResetAfter.Seconds()})
	}
	return r, nil
}

func (r limitReport) toTable() table {
	formatSeconds := func(seconds float64) string {
		return (time.Duration(seconds*float64(time.Second)) + time.Second - 1).Truncate(time.Second).String()
	}
	t := table{{"RULE", "PERIOD", "USED", "RESETS IN"}}
	for _, rule := range r.Rules {
		t = append(t, []string{rule.Type, rule.Period, strconv.FormatInt(rule.Used, 10), formatSeconds(rule.ResetAfterSeconds)})
	}
	if r.BlockedForSeconds > 0 {
		t = append(t, []string{"blocked", "-", "-", formatSeconds(r.BlockedForSeconds)})
	}
	return t
}

// limitChange is the report of a subcommand that modifies a key.
type limitChange struct {
	limitKey
	Result string `json:"result"`
}

func (c limitChange) toTable() table { return table{{c.Result + ": " + c.describe()}} }

func newLimitChange(key limitKey, result string, err error) (report, error) {
	if err != nil {
		return nil, err
	}
	return limitChange{key, result}, nil
}

func (a *app) blockLimit(ctx context.Context, admin *limiter.Admin, key limitKey, args []string) (report, error) {
	duration, err := display.ParseDuration("DURATION", args[0])
	if err != nil {
		return nil, err
	}
	if err = a.confirm("deny every call on %s for %v", key.describe(), duration); err == nil {
		err = admin.Block(ctx, string(key.Key), duration)
	}
	return newLimitChange(key, "blocked", err)
}

func unblockLimit(ctx context.Context, admin *limiter.Admin, key limitKey, _ []string) (report, error) {
	usage, err := getExistingUsage(ctx, admin, key)
	if usage.BlockedFor == 0 {
		return newLimitChange(key, "not blocked", err)
	}
	return newLimitChange(key, "unblocked", admin.Unblock(ctx, string(key.Key)))
}

func (a *app) resetLimit(ctx context.Context, admin *limiter.Admin, key limitKey, _ []string) (report, error) {
	_, err := getExistingUsage(ctx, admin, key)
	if err == nil || errors.Is(err, bollard.ErrCorrupt) { // Reset also works on a corrupt key
		if err = a.confirm("delete the usage and the block of %s", key.describe()); err == nil {
			err = admin.Reset(ctx, string(key.Key))
		}
	}
	return newLimitChange(key, "reset", err)
}
