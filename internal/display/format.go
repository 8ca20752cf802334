package display

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
)

// FormatError returns err as one printable line, without the operation and key of a
// [bollard.Error].
func FormatError(err error) string {
	if e, ok := errors.AsType[*bollard.Error](err); ok {
		err = e.Err
	}
	return escape(err.Error(), goEscape)
}

// Pluralize returns count followed by noun, which gains an "s" unless count is 1.
func Pluralize[N int | int64](count N, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// ParseDuration parses a positive duration as a person types it, in any case and with any spaces.
// The error omits text, which may be a misplaced password.
func ParseDuration(parameter, text string) (time.Duration, error) {
	duration, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || duration <= 0 {
		return 0, errs.Invalidf("%s must be positive and have a unit of s, m or h, such as 90m or 24h", parameter)
	}
	return duration, nil
}
