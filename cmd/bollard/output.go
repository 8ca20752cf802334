package main

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/rivo/uniseg"
)

// A report is a subcommand's result. --json marshals it, so every string from the store must have
// type display.Text.
type report interface{ toTable() table }

// table is rows of cells that are safe to print.
type table [][]string

func (a *app) printReport(r report) error {
	if a.json {
		encoder := json.NewEncoder(a.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	}
	return r.toTable().write(a.stdout)
}

// write aligns columns by display width. text/tabwriter counts runes, which misaligns wide
// characters.
func (t table) write(w io.Writer) error {
	widths := map[int]int{}
	for _, row := range t {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], uniseg.StringWidth(cell))
		}
	}
	out := bufio.NewWriter(w) // it keeps its first error for Flush
	for _, row := range t {
		for i, cell := range row[:len(row)-1] {
			_, _ = out.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
		_, _ = out.WriteString(row[len(row)-1] + "\n")
	}
	return out.Flush()
}

// formatTime returns t in UTC, or "-" if t is zero.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}
