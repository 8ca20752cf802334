package script

import (
	"slices"
	"strings"
)

// sourceLine is one line of Lua, without its comment, and where it came from.
type sourceLine struct {
	tokens []string
	location
	// startsVariants marks a "-- variants:" line, whose tokens are its condition.
	startsVariants, isExtended bool
}

// withText returns a generated line that has the location of l.
func (l sourceLine) withText(text ...string) []sourceLine {
	return []sourceLine{{tokens: text, location: l.location}}
}

// preprocess inlines a script's constants and removes its unused functions.
//
// A server runs a script from the top on every call, so it creates each closure again, at a
// cost that grows with the closure's upvalues. This pass keeps the files readable without that
// cost. It works on lines: a top-level function is one line or ends at an unindented "end",
// and there are no long strings or long comments.
func preprocess(lines []sourceLine) []sourceLine {
	lines = inlineConstants(lines)
	if i := slices.IndexFunc(lines, func(l sourceLine) bool { return l.startsVariants }); i >= 0 {
		return removeUnusedFunctions(slices.Concat(lines[:i], assembleVariants(lines[i], lines[i+1:])))
	}
	return wrapInClosure(removeUnusedFunctions(lines))
}

// assembleVariants returns the code that runs one of the two variants of lines. Each is inside a
// function, so a call creates the closures of only one.
func assembleVariants(condition sourceLine, lines []sourceLine) []sourceLine {
	basic, last := slices.DeleteFunc(slices.Clone(lines), func(l sourceLine) bool { return l.isExtended }), lines[len(lines)-1]
	return slices.Concat(
		condition.withText(slices.Concat([]string{"if "}, condition.tokens, []string{" then return (function()"})...),
		removeUnusedFunctions(lines),
		last.withText("end)() end"),
		condition.withText("return (function()"),
		// Removing lines leaves variables unused. The extended variant is linted for those.
		condition.withText("-- luacheck: ignore 21 23 31"),
		removeUnusedFunctions(basic),
		last.withText("end)()"),
	)
}

const (
	digits    = "0123456789"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	letters   = "abcdefghijklmnopqrstuvwxyz" + upperCase
)

// splitTokens splits a line, up to any comment, into strings, words and single characters. A
// field is one word together with its dot or colon.
func splitTokens(line string) (tokens []string) {
	for remaining := line; remaining != "" && !strings.HasPrefix(remaining, "--"); {
		length := 1
		switch first := remaining[0]; {
		case first == '\'' || first == '"':
			for ; remaining[length] != first; length++ {
				if remaining[length] == '\\' {
					length++
				}
			}
			length++
		case strings.HasPrefix(remaining, ".."):
			length = 2
		case strings.IndexByte(".:"+letters+digits, first) >= 0:
			length = len(remaining) - len(strings.TrimLeft(remaining[1:], letters+digits))
		}
		tokens, remaining = append(tokens, remaining[:length]), remaining[length:]
	}
	for len(tokens) > 0 && tokens[len(tokens)-1] == " " {
		tokens = tokens[:len(tokens)-1]
	}
	return tokens
}

// inlineConstants removes the declarations of constants, and replaces each use with its value.
func inlineConstants(lines []sourceLine) (result []sourceLine) {
	constants := map[string]string{}
	for _, line := range lines {
		for i, token := range line.tokens {
			if value, ok := constants[token]; ok {
				line.tokens[i] = value
			}
		}
		if !parseConstants(constants, line.tokens) {
			result = append(result, line)
		}
	}
	return result
}

// parseConstants reports whether tokens declare top-level locals with upper-case names and
// literal values. If so, it adds them to constants.
func parseConstants(constants map[string]string, tokens []string) bool {
	if tokens[0] != "local" {
		return false
	}
	var items []string // the names, followed by as many values
	nameCount, item := 0, ""
	for _, token := range append(tokens[1:], ",") {
		switch {
		case token == "=" || token == ",":
			if items, item = append(items, strings.TrimSpace(item)), ""; token == "=" {
				nameCount = len(items)
			}
		case nameCount == 0 && strings.Trim(token, upperCase+" ") == "",
			nameCount > 0 && strings.ContainsAny(token[:1], digits+`'"(-+*/^. `):
			item += token
		default:
			return false
		}
	}
	if len(items) != 2*nameCount {
		return false
	}
	for i, name := range items[:nameCount] {
		constants[name] = "(" + items[nameCount+i] + ")"
	}
	return true
}

// startsFunction reports whether the line starts a top-level local function.
func (l sourceLine) startsFunction() bool {
	return len(l.tokens) > 4 && l.tokens[0] == "local" && l.tokens[2] == "function"
}

// removeUnusedFunctions removes each top-level local function that no later line names.
func removeUnusedFunctions(lines []sourceLine) []sourceLine {
	for start := len(lines) - 1; start >= 0; start-- {
		if !lines[start].startsFunction() {
			continue
		}
		tokens, end := lines[start].tokens, start+1
		for isOneLine := tokens[len(tokens)-1] == "end"; !isOneLine && lines[end-1].tokens[0] != "end"; {
			end++
		}
		if !slices.ContainsFunc(lines[end:], func(l sourceLine) bool { return slices.Contains(l.tokens, tokens[4]) }) {
			lines = slices.Delete(lines, start, end)
		}
	}
	return lines
}

// wrapInClosure puts everything after the last top-level variable inside one function, if that
// part defines many functions. Lua finds each upvalue of a new closure by a linear search of the
// open upvalues; inside the wrapper, closures copy them from the wrapper instead.
func wrapInClosure(lines []sourceLine) []sourceLine {
	const minFunctionCount = 8
	start, functionCount := len(lines), 0
	for ; start > 0 && (lines[start-1].tokens[0] != "local" || lines[start-1].startsFunction()); start-- {
		if lines[start-1].startsFunction() {
			functionCount++
		}
	}
	if functionCount < minFunctionCount {
		return lines
	}
	// The variable's declaration may span several lines.
	start += slices.IndexFunc(lines[start:], sourceLine.startsFunction)
	return slices.Concat(lines[:start], lines[start].withText("return (function()"), lines[start:], lines[len(lines)-1].withText("end)()"))
}
