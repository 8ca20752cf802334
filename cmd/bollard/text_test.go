package main

import (
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

var unsafeStrings = []string{
	"\x1b[2Jgone", "a\r\nb\tc", "\x00", "\x7f", "\u009b31m", "\x9b31m", "\xff\xfe", "abc\u202egnp.exe", "\u2066x\u2069", "\u061c", "\u2028",
	"\U000e0041", "\ufffd", `"quoted"`, `back\slash`, " padded ", "<&>", "鍵🔑", "--yes", strings.Repeat("é\x1b", 40),
}

func isTerminalSafe(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return r != '\n' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	})
}

func TestOutput_EscapesTablesAndPreservesJSON(t *testing.T) {
	t.Parallel()
	for _, raw := range unsafeStrings {
		s, expected := newMemoryFixture(t), display.Text(raw)
		s.createDeadJob(s.newQueue(raw), raw, raw, errors.New(raw), queue.Metadata(map[string]string{raw: raw}))
		shown := expected.String()
		for _, args := range [][]string{
			{"queues"}, {"workers"}, {"jobs", "--", shown}, {"show", "--", shown, shown}, {"show", "--", shown, shown + " "},
			{"clear", "--", shown}, {"cancel", "-y", "--", shown, shown}, {"pause", "--", shown},
		} {
			for _, format := range []string{"--json=false", "--json"} {
				if o := s.run(append([]string{"--quoted", format}, args...)...); !isTerminalSafe(o.stdout + o.stderr) {
					t.Errorf("%q printed %q", args, o.stdout+o.stderr)
				}
			}
		}
		if o := s.run("jobs", "--", raw); strings.Count(o.stdout, "\n") != 2 {
			t.Errorf("one job took other than one line: %q", o.stdout)
		}
		job := decodeOutput[jobView](t, s.run("show", "--json", "--quoted", "--", shown, shown))
		if job.ID != expected || job.Payload != expected || job.Metadata[0] != (metadataEntry{expected, expected}) {
			t.Errorf("stored %q, and read %+v", raw, job)
		}
	}
}

func FuzzUntrustedText_RoundTrips(f *testing.F) {
	for _, s := range unsafeStrings {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		var back display.Text
		encoded := testutil.Must(json.Marshal(display.Text(s)))
		if err := json.Unmarshal(encoded, &back); err != nil || back != display.Text(s) || !isTerminalSafe(string(encoded)) {
			t.Errorf("%q became %s, then %q: %v", s, encoded, back, err)
		}
		shown := display.Text(s).String()
		if unquoted, _ := strconv.Unquote(shown); !isTerminalSafe(shown+display.Text(s).Truncate()) || shown != s && unquoted != s {
			t.Errorf("%q is shown as %s", s, shown)
		}
	})
}

func TestTable_AlignsWideCharacters(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	testutil.RequireNoError(t, table{{"鍵鍵", "1"}, {"e\u0301", "2"}}.write(&out))
	if expected := "鍵鍵  1\ne\u0301     2\n"; out.String() != expected {
		t.Errorf("actual %q, expected %q", out.String(), expected)
	}
}
