package main

import (
	"maps"
	"slices"
)

// A row is one workload, run by Bollard and by its peers.
type row struct {
	name        string
	targetRatio float64 // the minimum acceptable ratio to the best peer
	setup       func(*fixture) (bollardContenders, peers []contender)
}

// A section orders the rows of the table. Within a section, files are in alphabetical order.
type section int

const (
	limiterSection section = iota
	policySection
	lockSection
	counterSection
	cacheSection
	sessionSection
	queueSection
	mixedSection
)

var rowsBySection = map[section][]func() []row{}

// registerRows adds the rows that list returns to a section. A file calls it from init, so a
// new feature adds rows without editing another file; counter.go is the shortest example.
func registerRows(s section, list func() []row) {
	rowsBySection[s] = append(rowsBySection[s], list)
}

// listRows returns every registered row, in table order.
func listRows() (rows []row) {
	for _, s := range slices.Sorted(maps.Keys(rowsBySection)) {
		for _, list := range rowsBySection[s] {
			rows = append(rows, list()...)
		}
	}
	return rows
}
