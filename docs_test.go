package bollard_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
)

func listMarkdownFiles() []string {
	return slices.Concat(testutil.Must(filepath.Glob("*.md")), testutil.Must(filepath.Glob("docs/*.md")),
		testutil.Must(filepath.Glob("docs/internals/*.md")))
}

// listAnchors returns the anchors that GitHub generates for the headings of a page.
func listAnchors(page string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\p{L}\p{N} _-]`)
	for _, match := range regexp.MustCompile(`(?m)^#+ (.*?)\r?$`).FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestDocs_LinksResolve(t *testing.T) {
	code, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, file := range listMarkdownFiles() {
		prose := code.ReplaceAllString(string(testutil.Must(os.ReadFile(file))), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target, anchor := file, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(file), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", file, err)
			} else if anchor != "" && !slices.Contains(listAnchors(string(testutil.Must(os.ReadFile(target)))), anchor) {
				t.Errorf("%s: %s has no heading #%s", file, target, anchor)
			}
		}
	}
}
