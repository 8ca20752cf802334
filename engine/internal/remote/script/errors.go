package script

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/bollard-go/bollard"
)

// location is a line of a Lua file.
type location struct {
	file string
	line int
}

// corruptCode is CORRUPT of lua/common/errors.lua.
const corruptCode = "WRONGTYPE"

var (
	// The first match is where the error was raised.
	linePattern = regexp.MustCompile(`user_script:(\d+)`)
	// What a server adds around the Lua message.
	decorationPattern = regexp.MustCompile(`^(ERR )?(user_script:\d+: )?| script: .*$`)
)

// ExplainError implements [transport.Script]. Scripts have no rollback, so the outcome of one
// that failed is unknown, unless it only reads and found corrupt data.
func (s *Script) ExplainError(message string, readOnly bool) error {
	detail := decorationPattern.ReplaceAllString(message, "")
	if strings.Contains(detail, corruptCode) {
		if readOnly {
			return NewCorruptError(detail)
		}
		return fmt.Errorf("%w: %w", bollard.ErrOutcomeUnknown, NewCorruptError(detail))
	}
	at, locations := location{file: s.Name + ".lua"}, s.getAssembly().locations
	if match := linePattern.FindStringSubmatch(message); match != nil {
		if line, _ := strconv.Atoi(match[1]); line > 1 && line <= len(locations) {
			at = locations[line-1]
		}
	}
	return fmt.Errorf("%w: script %s failed at %s:%d: %s", bollard.ErrOutcomeUnknown, s.Name, at.file, at.line, detail)
}

// NewCorruptError converts the message that require_corrupt returned in a script.
func NewCorruptError(message string) error {
	_, detail, _ := strings.Cut(message, corruptCode)
	if detail = strings.TrimSpace(detail); detail == "" {
		return bollard.ErrCorrupt
	}
	return fmt.Errorf("%w: %s", bollard.ErrCorrupt, detail)
}
