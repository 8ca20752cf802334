package glob

import (
	"errors"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bollard-go/bollard"
)

func TestPattern_Match(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		glob, prefix        string
		matches, mismatches []string
	}{
		{"user:*", "user:", []string{"user:", "user:a/b\n"}, []string{"user", "xuser:1", "User:1"}},
		{"?", "", []string{"é", "\xff", "鍵"}, []string{"ab", "\xff\xfe"}},
		{"\xff?", "\xff", []string{"\xffa"}, []string{"\xfea", "\ufffda"}},
		{`\*\\*`, `*\`, []string{`*\`, `*\x`}, []string{`a\`}},
		{"a[!b-d]", "a", []string{"aa", "a-"}, []string{"ac", "a"}},
		{`[\]a-]`, "", []string{"]", "a", "-"}, []string{"b"}},
		// Unbounded backtracking would take exponential time.
		{strings.Repeat("*a", 200) + "b", "", []string{strings.Repeat("a", 200) + "b"}, []string{strings.Repeat("a", 2000)}},
	} {
		p, err := Compile(test.glob)
		if err != nil || p.Prefix != test.prefix {
			t.Fatalf("%q: actual %+v, %v; expected the prefix %q", test.glob, p, err, test.prefix)
		}
		for expected, keys := range map[bool][]string{true: test.matches, false: test.mismatches} {
			for _, key := range keys {
				if p.Match(key) != expected {
					t.Errorf("%q on %q: expected %v", test.glob, key, expected)
				}
			}
		}
	}
}

func TestCompile_RejectsMalformedGlobs(t *testing.T) {
	t.Parallel()
	for _, glob := range []string{"", `a\`, "[", "[a", "[]", "[^]", "[z-a]", `[a-\`, `[\`, strings.Repeat("*", 8193)} {
		if _, err := Compile(glob); !errors.Is(err, bollard.ErrInvalid) {
			t.Errorf("%.20q: actual %v", glob, err)
		}
	}
}

func TestPattern_AgreesWithPathMatch(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom([]string{"a", "b", "*", "*", "?", "[ab]", "[^a]", `\*`})
		glob := strings.Join(rapid.SliceOfN(parts, 1, 6).Draw(t, "glob"), "")
		p, err := Compile(glob)
		if err != nil {
			t.Fatal(err)
		}
		for _, key := range rapid.SliceOfN(rapid.StringMatching(`[ab*]{1,6}`), 20, 20).Draw(t, "keys") {
			if expected, _ := path.Match(glob, key); p.Match(key) != expected || expected && !strings.HasPrefix(key, p.Prefix) {
				t.Fatalf("%q on %q: expected %v", glob, key, expected)
			}
		}
	})
}
