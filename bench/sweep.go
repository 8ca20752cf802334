package main

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/testutil"
)

var operationPattern = flag.String("operations", "", "with -sweep, time only the operations whose names match this regular expression")

// runSweep prints the rate of every operation under each setting whose name matches pattern, and
// then the operations that are slowest relative to a bare SET.
func runSweep(pattern *regexp.Regexp) {
	var fixtures []*sweepFixture
	fmt.Print("| Calls or items a second |")
	for _, s := range listSettings() {
		if pattern.MatchString(s.name) {
			f := s.start()
			defer f.close()
			fixtures = append(fixtures, f)
			fmt.Printf(" %s |", s.name)
		}
	}
	fmt.Printf("\n|%s\n", strings.Repeat("---|", 1+len(fixtures)))

	bareRates := make([]float64, len(fixtures))
	for _, ops := range prepareOperations(fixtures, listBareOperations) {
		for i, rate := range measureInterleaved(fixtures, ops) {
			bareRates[i] = max(bareRates[i], rate)
		}
	}
	printRates("Bare SET, on the better go-redis client", bareRates)

	type cell struct {
		setting, operation string
		ratio              float64
	}
	var cells []cell
	operationFilter := testutil.Must(regexp.Compile(*operationPattern))
	for _, listOperations := range operationListers {
		for _, ops := range prepareOperations(fixtures, listOperations) {
			if !operationFilter.MatchString(ops[0].name) {
				continue
			}
			rates := measureInterleaved(fixtures, ops)
			printRates(ops[0].name, rates)
			for i, rate := range rates {
				if bareRates[i] > 0 && rate > 0 && ops[i].traits&administrative == 0 {
					cells = append(cells, cell{fixtures[i].name, ops[i].name, rate / bareRates[i]})
				}
			}
		}
	}
	slices.SortFunc(cells, func(a, b cell) int { return cmp.Compare(a.ratio, b.ratio) })
	fmt.Print("\n| Slowest beside a bare SET | Setting | Ratio |\n|---|---|---|\n")
	for _, c := range cells[:min(len(cells), 8)] {
		fmt.Printf("| %s | %s | %.3fx |\n", c.operation, c.setting, c.ratio)
	}
}

// prepareOperations calls listOperations on every fixture. The result is indexed by operation, and
// then by fixture.
func prepareOperations(fixtures []*sweepFixture, listOperations func(*sweepFixture) []operation) (lists [][]operation) {
	for _, f := range fixtures {
		for i, op := range listOperations(f) {
			if i == len(lists) {
				lists = append(lists, nil)
			}
			lists[i] = append(lists[i], op)
		}
	}
	return lists
}

// measureInterleaved returns each fixture's best rate, or zero where its operation does not apply.
// The fixtures' rounds are interleaved, because the speed of a shared machine drifts. A fixture
// whose round takes over three times *roundDuration gets no further round.
func measureInterleaved(fixtures []*sweepFixture, ops []operation) []float64 {
	const repeatCount = 3
	rates, overran := make([]float64, len(ops)), make([]bool, len(ops))
	for range repeatCount {
		for i, f := range fixtures {
			if start := time.Now(); !overran[i] {
				rates[i] = max(rates[i], f.measureRate(ops[i]))
				overran[i] = time.Since(start) > 3**roundDuration
			}
		}
	}
	return rates
}

func (s setting) measureRate(op operation) float64 {
	if op.run == nil || s.valueSize != baseValueSize && op.traits&carriesPayload == 0 {
		return 0
	}
	if op.traits&administrative != 0 {
		s.goroutineCount = 1
	}
	return newThroughputRound(s.goroutineCount, func(_, i int) { op.run(i % s.keyCount) })().value * float64(op.callCount)
}

func printRates(name string, rates []float64) {
	fmt.Printf("| %s |", name)
	for _, rate := range rates {
		fmt.Printf(" %s |", formatRate(rate))
	}
	fmt.Println()
}

func formatRate(rate float64) string {
	switch {
	case rate == 0:
		return "-"
	case rate >= 1e6:
		return fmt.Sprintf("%.1fM", rate/1e6)
	case rate >= 1e4:
		return fmt.Sprintf("%.0fk", rate/1e3)
	case rate >= 1e3:
		return fmt.Sprintf("%.1fk", rate/1e3)
	case rate >= 10:
		return fmt.Sprintf("%.0f", rate)
	default:
		return fmt.Sprintf("%.2g", rate)
	}
}
