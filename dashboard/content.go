package dashboard

import (
	"bytes"
	"encoding/hex"
	"encoding/json/jsontext"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/bollard-go/bollard/internal/display"
)

// The maximum sizes of what a page shows of a payload or result.
const (
	maxTextBytes    = 64 << 10
	maxBinaryBytes  = 4 << 10
	maxPreviewBytes = 120
)

// content is a payload or a result, formatted for a page.
type content struct {
	Label, Format string
	DownloadURL   string
	Size          int
	IsTruncated   bool
	Spans         []span
}

// span is a run of text with one CSS class, which may be empty.
type span struct{ Class, Text string }

// redact is the only path from a stored payload or result to a response.
func (r *request) redact(stored string) string {
	if r.options.Redact == nil {
		return stored
	}
	return string(r.options.Redact(r.name, []byte(stored)))
}

func newContent(data string) content {
	c := content{Size: len(data)}
	var text string
	if indented, ok := indentJSON(data); ok {
		text, c.IsTruncated = truncateBytes(indented, maxTextBytes)
		c.Format, c.Spans = "JSON", highlightJSON(display.EscapeJSON(text))
	} else if isBinary(data) {
		c.Format, c.IsTruncated = "binary", len(data) > maxBinaryBytes
		c.Spans = []span{{Text: hex.Dump([]byte(data[:min(len(data), maxBinaryBytes)]))}}
	} else {
		text, c.IsTruncated = truncateBytes(data, maxTextBytes)
		c.Format, c.Spans = "text", []span{{Text: display.EscapeLines(text)}}
	}
	return c
}

func isBinary(data string) bool { return !utf8.ValidString(data) || strings.Contains(data, "\x00") }

// indentJSON copies tokens, so numbers and key order stay exact. It stops soon after maxTextBytes,
// because the indentation of deeply nested input is quadratic in its size.
func indentJSON(data string) (string, bool) {
	allowDuplicates := jsontext.AllowDuplicateNames(true)
	if !jsontext.Value(data).IsValid(allowDuplicates) {
		return "", false
	}
	var output bytes.Buffer
	decoder := jsontext.NewDecoder(strings.NewReader(data), allowDuplicates)
	encoder := jsontext.NewEncoder(&output, allowDuplicates, jsontext.WithIndent("  "))
	for output.Len() <= maxTextBytes+1 { // the encoder ends a value with a newline
		token, err := decoder.ReadToken()
		if err != nil || encoder.WriteToken(token) != nil {
			break // the input is valid, so this is its end
		}
	}
	return strings.TrimSuffix(output.String(), "\n"), true
}

// jsonToken matches a key with its colon, a string, or any other scalar.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*(?:":?|\\?$)|[-\w][-+.\w]*`)

func highlightJSON(text string) (spans []span) {
	end := 0
	for _, match := range jsonToken.FindAllStringIndex(text, -1) {
		token := span{"json-literal", text[match[0]:match[1]]}
		if strings.HasSuffix(token.Text, `":`) {
			token.Class = "json-key"
		} else if token.Text[0] == '"' {
			token.Class = "json-string"
		}
		spans, end = append(spans, span{Text: text[end:match[0]]}, token), match[1]
	}
	return append(spans, span{Text: text[end:]})
}

// truncateBytes returns at most maxBytes of s. It does not split a character.
func truncateBytes(s string, maxBytes int) (_ string, isTruncated bool) {
	if len(s) <= maxBytes {
		return s, false
	}
	end := maxBytes
	for end > maxBytes-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end], true
}

// formatPreview returns the start of a payload for a table cell.
func formatPreview(data string) string {
	prefix, isTruncated := truncateBytes(data, maxPreviewBytes)
	if isBinary(prefix) {
		return "binary, " + formatBytes(len(data))
	}
	if isTruncated {
		prefix += "…"
	}
	return display.EscapeLines(prefix)
}
