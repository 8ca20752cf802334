package remote

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/engine/internal/remote/script"
	"github.com/bollard-go/bollard/internal/testutil"
)

// The files are not valid by themselves, so luacheck reads each script as a server receives it.
func TestScripts_PassLuacheck(t *testing.T) {
	if _, err := exec.LookPath("luacheck"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("luacheck is not installed")
	}
	directory := t.TempDir()
	for i, s := range script.All {
		name := fmt.Sprintf("%s.%d.lua", strings.ReplaceAll(s.Name, "/", "."), i)
		testutil.RequireNoError(t, os.WriteFile(filepath.Join(directory, name), []byte(s.Source()), 0o600))
	}
	arguments := []string{
		directory, "--quiet", "--no-color", "--no-config", "--codes", "--std", "lua51", "--no-max-line-length",
		"--read-globals", "redis", "KEYS", "ARGV", "struct", "bit", "cmsgpack",
		"--ignore", "211/now_ms", // unused once the functions that write are removed from a read-only script
	}
	if output, err := exec.Command("luacheck", arguments...).CombinedOutput(); err != nil {
		t.Fatalf("luacheck: %v\n%s", err, strings.ReplaceAll(string(output), directory+"/", ""))
	}
}
