package bollard_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// readCodeBlocks returns the README's code blocks in a language.
func readCodeBlocks(t *testing.T, language string) (blocks []string) {
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\r?\n(.*?)```").FindAllSubmatch(readme, -1) {
		blocks = append(blocks, strings.ReplaceAll(string(match[1]), "\r", ""))
	}
	if len(blocks) == 0 {
		t.Fatalf("the README has no %s block", language)
	}
	return blocks
}

// runProgram runs a program against this module, and returns what it prints.
func runProgram(t *testing.T, source string) string {
	file := filepath.Join(t.TempDir(), "main.go")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.Command("go", "run", file)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s\n%s", err, &stderr, source)
	}
	return string(out)
}

func TestReadme_ProgramPrintsDocumentedOutput(t *testing.T) {
	t.Parallel()
	if actual, expected := runProgram(t, readCodeBlocks(t, "go")[0]), readCodeBlocks(t, "text")[0]; actual != expected {
		t.Errorf("actual\n%sexpected\n%s", actual, expected)
	}
}

// fragmentTemplate supplies what the README's fragments take for granted.
const fragmentTemplate = `package main

import (
	"context"
	"fmt"
	"time"

	"github.com/bollard-go/bollard/cache"
	"github.com/bollard-go/bollard/counter"
	"github.com/bollard-go/bollard/engine/memory"
	"github.com/bollard-go/bollard/lock"
	"github.com/bollard-go/bollard/queue"
	"github.com/bollard-go/bollard/session"
)

type User struct{ Name string }

var ctx, stop = context.WithTimeout(context.Background(), time.Minute)

func loadUser(context.Context) (User, error)      { return User{"Ann"}, nil }
func settle(context.Context, int64) error         { fmt.Println("settled"); return nil }
func sendWelcome(_ context.Context, u User) error { fmt.Println("welcome", u.Name); stop(); return nil }

func main() {
	store := memory.New(memory.Options{})
	%s
	fmt.Println(current.Data.Name, taken, id != "", err)
}`

func TestReadme_FragmentsRun(t *testing.T) {
	t.Parallel()
	actual := runProgram(t, fmt.Sprintf(fragmentTemplate, strings.Join(readCodeBlocks(t, "go")[1:], "\n")))
	if expected := "settled\nwelcome Ann\nAnn 1 true <nil>\n"; actual != expected {
		t.Errorf("actual\n%sexpected\n%s", actual, expected)
	}
}
