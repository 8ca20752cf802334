// Package glob matches keys against patterns, by the same rules on every engine.
//
// A star matches any sequence of characters, and a question mark any one character. [abc] and
// [a-c] match a character in the set, and [^a] or [!a] a character outside it. A backslash escapes
// the next character. A character is a UTF-8 sequence, or else a byte.
package glob

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

// Pattern is a compiled glob.
type Pattern struct {
	// Prefix is what every match starts with.
	Prefix   string
	elements []element
}

// element is a star, or matches one character.
type element struct {
	isStar, isNegated bool
	ranges            []charRange
}

type charRange struct{ low, high rune }

// decodeChar returns the first character of s. A byte that starts no valid UTF-8 sequence maps to
// a distinct value above the Unicode range.
func decodeChar(s string) (c rune, remaining string) {
	c, size := utf8.DecodeRuneInString(s)
	if c == utf8.RuneError && size == 1 {
		c = utf8.MaxRune + rune(s[0])
	}
	return c, s[size:]
}

// Compile fails with ErrInvalid if the glob is malformed.
func Compile(glob string) (*Pattern, error) {
	if err := validate.Length("glob", glob, validate.MaxKey); err != nil {
		return nil, err
	}
	p := new(Pattern)
	var prefix strings.Builder
	for remaining, isLiteralPrefix := glob, true; remaining != ""; {
		var s element
		var err error
		switch before := remaining; remaining[0] {
		case '*':
			s.isStar, remaining, isLiteralPrefix = true, strings.TrimLeft(remaining, "*"), false
		case '?':
			s.isNegated, remaining, isLiteralPrefix = true, remaining[1:], false
		case '[':
			s, remaining, err = compileSet(remaining[1:])
			isLiteralPrefix = false
		default:
			var c rune
			c, remaining, err = decodeLiteral(remaining)
			if s.ranges = []charRange{{c, c}}; isLiteralPrefix {
				prefix.WriteString(strings.TrimPrefix(before[:len(before)-len(remaining)], `\`))
			}
		}
		if err != nil {
			return nil, err
		}
		p.elements = append(p.elements, s)
	}
	p.Prefix = prefix.String()
	return p, nil
}

func decodeLiteral(s string) (c rune, remaining string, _ error) {
	if s = strings.TrimPrefix(s, `\`); s == "" {
		return 0, "", errs.Invalidf(`the glob ends in a backslash; write \\ for a literal one`)
	}
	c, remaining = decodeChar(s)
	return c, remaining, nil
}

// compileSet compiles the character set that follows a [.
func compileSet(remaining string) (s element, _ string, err error) {
	if s.isNegated = strings.HasPrefix(remaining, "^") || strings.HasPrefix(remaining, "!"); s.isNegated {
		remaining = remaining[1:]
	}
	for remaining != "" && remaining[0] != ']' {
		var r charRange
		r.low, remaining, err = decodeLiteral(remaining)
		if r.high = r.low; len(remaining) > 1 && remaining[0] == '-' && remaining[1] != ']' {
			r.high, remaining, err = decodeLiteral(remaining[1:])
		}
		if err != nil {
			return s, "", err
		}
		if r.high < r.low {
			return s, "", errs.Invalidf("the glob has a descending range")
		}
		s.ranges = append(s.ranges, r)
	}
	if remaining == "" || s.ranges == nil {
		return s, "", errs.Invalidf(`the glob has a set that is empty or not closed; write \[ for a literal bracket`)
	}
	return s, remaining[1:], nil
}

// Match reports whether the whole of key matches. It backtracks only to the latest star, so its
// cost is at most the product of the two lengths.
func (p *Pattern) Match(key string) bool {
	afterStar, backtrackKey := -1, ""
	for i := 0; ; {
		switch {
		case i < len(p.elements) && p.elements[i].isStar:
			if i++; i == len(p.elements) {
				return true
			}
			afterStar, backtrackKey = i, key
			continue
		case key == "":
			return i == len(p.elements)
		case i < len(p.elements):
			c, remaining := decodeChar(key)
			if s := &p.elements[i]; slices.ContainsFunc(s.ranges, func(r charRange) bool { return r.low <= c && c <= r.high }) != s.isNegated {
				i, key = i+1, remaining
				continue
			}
		}
		if afterStar < 0 {
			return false
		}
		_, backtrackKey = decodeChar(backtrackKey)
		i, key = afterStar, backtrackKey
	}
}
