package bollard_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const modulePath = "github.com/bollard-go/bollard"

func TestImports_RootUsesOnlyStandardLibrary(t *testing.T) {
	if actual := runGoList(t, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "."); actual != modulePath {
		t.Errorf("the root package links more than the standard library:\n%s", actual)
	}
}

func TestImports_PackagesLinkOnlyTheirOwnClient(t *testing.T) {
	for packages, forbidden := range map[string]string{
		"./engine/memory ./engine/internal/...": `go-redis|valkey-go`,
		"./engine/redis":                        `valkey-go`,
		"./engine/valkey":                       `go-redis`,
		"./limiter/... ./conformance":           `go-redis|valkey-go|bollard/engine`, // the suite imports every feature
	} {
		dependencies := runGoList(t, append([]string{"-deps"}, strings.Fields(packages)...)...)
		if found := regexp.MustCompile(forbidden).FindString(dependencies); found != "" {
			t.Errorf("%s links %s", packages, found)
		}
	}
}

func TestImports_NetworkEngineLayersPointDownward(t *testing.T) {
	const prefix = modulePath + "/engine/internal/remote/"
	// A package that is not listed is an operation family, which may not import another family.
	familyImports := []string{"dispatch", "script", "transport", "wire"}
	coreImports := map[string][]string{
		"dispatch":  {"script", "transport", "wire"},
		"script":    {"transport"},
		"transport": nil,
		"wire":      nil,
	}
	for line := range strings.Lines(runGoList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./engine/internal/remote/...")) {
		paths := strings.Fields(line)
		name, isSubpackage := strings.CutPrefix(paths[0], prefix)
		allowed, isCore := coreImports[name]
		if !isCore {
			allowed = familyImports
		}
		for _, path := range paths[1:] {
			if imported, ok := strings.CutPrefix(path, prefix); ok && isSubpackage && !slices.Contains(allowed, imported) {
				t.Errorf("%s imports %s; it may import only %v", name, imported, allowed)
			}
		}
	}
}

func runGoList(t *testing.T, args ...string) string {
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %s: %v", args, err)
	}
	return strings.TrimSpace(string(output))
}
