package bollard_test

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
)

// snippetImports has the packages that a snippet may use without importing them.
const snippetImports = `import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alexedwards/scs/v2"
	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/conformance"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/engine"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/engine/redis"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/limiter/httplimit"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/policy"
	"github.com/bollard-go/bollard/policy/otel"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)
`

var (
	snippetPattern      = regexp.MustCompile("(?s)```go\r?\n(.*?)```")
	importBlockPattern  = regexp.MustCompile(`(?s)^import \(.*?\)`)
	functionNamePattern = regexp.MustCompile(`(?m)^func (\w+)`)
)

// newSnippetImporter returns an importer for the compiled packages of snippetImports.
func newSnippetImporter(t *testing.T, files *token.FileSet) types.Importer {
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}"}
	for _, match := range regexp.MustCompile(`"(.*)"`).FindAllStringSubmatch(snippetImports, -1) {
		args = append(args, match[1])
	}
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Stderr = os.Stderr
	exportFiles := map[string]string{}
	for line := range strings.Lines(string(testutil.Must(command.Output()))) {
		importPath, file, _ := strings.Cut(strings.TrimSpace(line), "\t")
		exportFiles[importPath] = file
	}
	return importer.ForCompiler(files, "gc", func(importPath string) (io.ReadCloser, error) { return os.Open(exportFiles[importPath]) })
}

// readSnippetDeclarations returns a section of testdata/snippet_declarations.txt, or "" if it has none.
func readSnippetDeclarations(section string) string {
	_, rest, _ := strings.Cut(string(testutil.Must(os.ReadFile("testdata/snippet_declarations.txt"))), "\n-- "+section+" --")
	declarations, _, _ := strings.Cut(rest, "\n-- ")
	return declarations
}

// assembleSnippets returns a source file with the snippets of a page. Each snippet is a block
// inside the previous one, so that it sees the earlier variables and may declare them again.
func assembleSnippets(file string) string {
	page := string(testutil.Must(os.ReadFile(file)))
	var source strings.Builder
	fmt.Fprintf(&source, "package snippets\n%sfunc _() (_ error) {%s{%s\n", snippetImports,
		readSnippetDeclarations("common"), readSnippetDeclarations(filepath.Base(file)))
	matches := snippetPattern.FindAllStringSubmatchIndex(page, -1)
	for _, match := range matches {
		snippet := importBlockPattern.ReplaceAllStringFunc(page[match[2]:match[3]], func(block string) string {
			return strings.Repeat("\n", strings.Count(block, "\n"))
		})
		snippet = functionNamePattern.ReplaceAllString(snippet, "$1 := func")
		if expression, err := parser.ParseExpr(snippet); err == nil {
			if _, isLiteral := expression.(*ast.CompositeLit); isLiteral {
				snippet = "_ = " + snippet
			}
		}
		fmt.Fprintf(&source, "{\n//line %s:%d\n%s", file, 1+strings.Count(page[:match[2]], "\n"), snippet)
	}
	return source.String() + strings.Repeat("}", len(matches)+1) + "\nreturn\n}"
}

func TestDocs_SnippetsCompile(t *testing.T) {
	t.Parallel()
	files := token.NewFileSet()
	config := types.Config{Importer: newSnippetImporter(t, files), Error: func(err error) {
		// A soft error, such as an unused variable or import, is normal in a fragment.
		if typeErr, ok := errors.AsType[types.Error](err); !ok || !typeErr.Soft {
			t.Error(err)
		}
	}}
	for _, file := range listMarkdownFiles() {
		if file == "README.md" { // its snippets are run by the tests in readme_test.go
			continue
		}
		parsed, err := parser.ParseFile(files, "snippets.go", assembleSnippets(file), 0)
		if err != nil {
			t.Error(err)
			continue
		}
		_, _ = config.Check("snippets", files, []*ast.File{parsed}, nil) // config.Error reports every error
	}
}
