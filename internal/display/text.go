// Package display formats stored text, errors and counts, and parses durations, for the
// command and the dashboard.
package display

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text is a string from the store, which may contain any bytes.
type Text string

// String returns t unchanged if it is safe and unambiguous on a terminal or page, and otherwise as a quoted
// Go string. strconv.IsPrint excludes control and bidirectional formatting characters.
func (t Text) String() string {
	s := string(t)
	if s == "" || s[0] == '"' || s != strings.TrimSpace(s) || s != escape(s, goEscape) {
		return strconv.Quote(s)
	}
	return s
}

// Truncate is String for a prefix of t.
func (t Text) Truncate() string {
	const maxRunes = 48
	runeCount := 0
	for i := range string(t) {
		if runeCount++; runeCount > maxRunes {
			return t[:i].String() + "..."
		}
	}
	return t.String()
}

// MarshalJSON gives a string if t is UTF-8. A JSON string can hold nothing else,
// so other bytes are {"base64": "..."}.
func (t Text) MarshalJSON() ([]byte, error) {
	if !utf8.ValidString(string(t)) {
		return json.Marshal(map[string][]byte{"base64": []byte(t)})
	}
	return []byte(`"` + escape(jsonQuoter.Replace(string(t)), jsonEscape) + `"`), nil
}

// UnmarshalJSON accepts both forms that MarshalJSON returns.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded struct{ Base64 []byte }
	err := json.Unmarshal(data, &encoded)
	*t = Text(encoded.Base64)
	return err
}

// EscapeLines escapes the non-printable characters of s as Go does, except newlines and tabs.
func EscapeLines(s string) string { return escapeLines(s, goEscape) }

// EscapeJSON escapes the non-printable characters in the strings of indented JSON.
func EscapeJSON(s string) string { return escapeLines(s, jsonEscape) }

func escapeLines(s string, escapeCharacter func(character string) string) string {
	return escape(s, func(character string) string {
		if character == "\n" || character == "\t" {
			return character
		}
		return escapeCharacter(character)
	})
}

var jsonQuoter = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", `\n`, "\t", `\t`)

// escape applies escapeCharacter to each non-printable character and each invalid UTF-8 byte of s.
func escape(s string, escapeCharacter func(character string) string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(s[:size])
		} else {
			out.WriteString(escapeCharacter(s[:size]))
		}
		s = s[size:]
	}
	return out.String()
}

func goEscape(character string) string { return strings.Trim(strconv.Quote(character), `"`) }

func jsonEscape(character string) (escaped string) {
	for _, unit := range utf16.Encode([]rune(character)) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}
