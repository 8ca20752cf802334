// Package script assembles the Lua scripts from the files under lua/, and maps their errors
// back to those files.
//
// A script has one entry file. A line of the form "-- include: queue/index" inserts
// lua/queue/index.lua at that position, unless the script already contains it.
//
// A line of the form "-- variants: CONDITION" assembles the rest of the script twice. The extended
// variant has every line, and runs if the Lua expression CONDITION is true. The basic variant lacks
// the lines that end in "-- extended", and the functions that only they use.
package script

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

//go:embed lua
var luaFiles embed.FS

// Mode is a script's first line, which tells the server when to reject it. It covers every item
// of a batch, so calls that allocate memory and calls that free it are separate operations.
type Mode string

// The modes.
const (
	DenyOOM  Mode = "#!lua\n"                 // rejected when the server is out of memory
	AllowOOM Mode = "#!lua flags=allow-oom\n" // runs when the server is out of memory
	// NoWrites also runs on a replica, so a demoted primary would serve it stale data.
	NoWrites Mode = "#!lua flags=no-writes\n" // cannot write, and runs when the server rejects writes
)

// Script is assembled at its first use, so that a program pays only for those that it runs.
type Script struct {
	// Name is the path of the entry file under lua/, without the extension.
	Name        string
	getAssembly func() *assembly
}

// assembly is a script as the server receives it.
type assembly struct {
	source, digest string
	locations      []location // of each line of source
}

// All lists the scripts that [New] has returned, for the test that lints them.
var All []*Script

// New declares the script whose entry file is lua/name.lua. Call it only while initializing a
// package.
func New(name string, mode Mode) *Script {
	s := newFromFS(luaFiles, name, mode)
	All = append(All, s)
	return s
}

func newFromFS(files fs.FS, name string, mode Mode) *Script {
	return &Script{name, sync.OnceValue(func() *assembly {
		var source strings.Builder
		source.WriteString(string(mode))
		a := &assembly{locations: []location{{}}}
		for _, line := range preprocess(expandIncludes(files, name, map[string]bool{})) {
			source.WriteString(strings.Join(line.tokens, "") + "\n")
			a.locations = append(a.locations, line.location)
		}
		sum := sha1.Sum([]byte(source.String()))
		a.source, a.digest = source.String(), hex.EncodeToString(sum[:])
		return a
	})}
}

// expandIncludes returns the lines of the named file and of the files that it includes, skipping
// those in included. It panics if a file is missing, which is a programming error.
func expandIncludes(files fs.FS, name string, included map[string]bool) (lines []sourceLine) {
	if included[name] {
		return nil
	}
	included[name] = true
	text, err := fs.ReadFile(files, "lua/"+name+".lua")
	if err != nil {
		panic(err)
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSuffix(line, "\r")
		code, startsVariants := strings.CutPrefix(line, "-- variants: ")
		if other, isInclude := strings.CutPrefix(line, "-- include: "); isInclude {
			lines = append(lines, expandIncludes(files, other, included)...)
		} else if tokens := splitTokens(code); len(tokens) > 0 {
			lines = append(lines, sourceLine{
				tokens: tokens, location: location{name + ".lua", i + 1},
				startsVariants: startsVariants, isExtended: strings.HasSuffix(line, " -- extended"),
			})
		}
	}
	return lines
}

// Source returns the assembled text.
func (s *Script) Source() string { return s.getAssembly().source }

// NewCommand returns the command that runs the script by its digest.
func (s *Script) NewCommand(keys []string, args ...string) transport.Command {
	return transport.Command{Name: "EVALSHA", Script: s.getAssembly().digest, Keys: keys, Args: args, Origin: s}
}

// ListCommands returns the sorted names of the server commands that the Lua files run. A file
// must run each through call, pcall or try, with its name in single quotes.
func ListCommands() []string {
	pattern := regexp.MustCompile(`\b(?:p?call|try)(?:\(|, )'([A-Z]+)'`)
	var commands []string
	paths, _ := fs.Glob(luaFiles, "lua/*/*.lua") // the pattern is valid
	for _, path := range paths {
		source, _ := luaFiles.ReadFile(path) // the file is embedded
		for _, match := range pattern.FindAllSubmatch(source, -1) {
			commands = append(commands, string(match[1]))
		}
	}
	slices.Sort(commands)
	return slices.Compact(commands)
}
