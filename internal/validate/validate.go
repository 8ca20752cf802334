// Package validate holds the limits on input that every feature enforces. Each function
// returns an error that matches [bollard.ErrInvalid] and names the parameter.
package validate

import (
	"fmt"
	"reflect"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// The documented limits.
const (
	MaxName     = 256
	MaxKey      = 8192
	MaxItems    = 1_000_000
	MaxAmount   = 1_000_000_000_000_000
	MaxDuration = 36525 * 24 * time.Hour // 100 years
)

// Store rejects a nil store, and a nil pointer inside one, with [bollard.ErrNoStore].
func Store(s bollard.Store) error {
	if v := reflect.ValueOf(s); s == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return bollard.ErrNoStore
	}
	return nil
}

// StoreAndName validates the first two arguments of a feature's New.
func StoreAndName(s bollard.Store, name string) error {
	if err := Store(s); err != nil {
		return err
	}
	return Length("name", name, MaxName)
}

// Key validates a user's key.
func Key(key string) error { return Length("key", key, MaxKey) }

// Keys validates a list of keys or tags.
func Keys(parameter string, keys []string) error {
	if err := ItemCount(len(keys)); err != nil {
		return err
	}
	for i, key := range keys {
		if err := Length(parameter, key, MaxKey); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	return nil
}

// ItemCount validates the number of items in one call.
func ItemCount(count int) error {
	if count > MaxItems {
		return errs.Invalidf("%d items in one call; the maximum is %d", count, MaxItems)
	}
	return nil
}

// Length checks that value has 1 to maxLength bytes.
func Length(parameter, value string, maxLength int) error {
	if value == "" || len(value) > maxLength {
		return newLengthError(parameter, len(value), maxLength)
	}
	return nil
}

// newLengthError is separate so that the compiler can inline Length.
func newLengthError(parameter string, length, maxLength int) error {
	return errs.Invalidf("%s has %d bytes; it must have 1 to %d", parameter, length, maxLength)
}

// Range checks that value is from 1 to maxValue.
func Range(parameter string, value, maxValue int) error {
	if value < 1 || value > maxValue {
		return errs.Invalidf("%s is %d; it must be from 1 to %d", parameter, value, maxValue)
	}
	return nil
}

// RangeOrDefault is [Range] for an option whose zero value selects defaultValue.
func RangeOrDefault(parameter string, value, defaultValue, maxValue int) (int, error) {
	if value == 0 {
		return defaultValue, nil
	}
	return value, Range(parameter, value, maxValue)
}

// Amount validates a limit or a cost.
func Amount(parameter string, value int64) error {
	if value < 1 || value > MaxAmount {
		return errs.Invalidf("%s is %d; it must be from 1 to 10^15", parameter, value)
	}
	return nil
}

// Duration checks that value is positive, and rounds it up to whole milliseconds.
func Duration(parameter string, value time.Duration) (time.Duration, error) {
	if value <= 0 || value > MaxDuration {
		return 0, errs.Invalidf("%s is %v; it must be positive and at most 100 years", parameter, value)
	}
	return (value + time.Millisecond - 1).Truncate(time.Millisecond), nil
}

// DurationOrDefault is [Duration] for an option whose zero value selects defaultValue.
func DurationOrDefault(parameter string, value, defaultValue time.Duration) (time.Duration, error) {
	if value == 0 {
		return defaultValue, nil
	}
	return Duration(parameter, value)
}
