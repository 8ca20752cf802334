package main

import (
	"fmt"
	"slices"
	"strings"
)

// A result is a measured row.
type result struct {
	row
	bollard []*series
	peer    *series // the best one
}

// maxServiceCallerCount is the most concurrent callers that a typical service has per process.
const maxServiceCallerCount = 16

// hasFewCallers reports whether the row is a throughput under a typical service's concurrency.
func (r result) hasFewCallers() bool {
	count := r.bollard[0].samples[0].goroutineCount
	return count > 0 && count <= maxServiceCallerCount
}

// getRatioQuartiles returns the quartiles of the per-round ratios of s to the peer.
func (r result) getRatioQuartiles(s *series) (lower, median, upper float64) {
	ratios := make([]float64, len(s.samples))
	for i := range ratios {
		ratios[i] = s.samples[i].getScore() / r.peer.samples[i].getScore()
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/4], ratios[len(ratios)/2], ratios[len(ratios)*3/4]
}

// getMinRatio returns the median ratio of the slowest Bollard contender.
func (r result) getMinRatio() float64 {
	var medians []float64
	for _, s := range r.bollard {
		_, median, _ := r.getRatioQuartiles(s)
		medians = append(medians, median)
	}
	return slices.Min(medians)
}

// formatLine returns the row as a line of the Markdown table. A cell has one figure for each
// Bollard contender, and the contenders are named unless they are the two network engines.
func (r result) formatLine() string {
	var names, ratios, medians, cpuTimes []string
	for _, s := range r.bollard {
		lower, median, upper := r.getRatioQuartiles(s)
		ratios = append(ratios, fmt.Sprintf("**%s** (%s–%s)", formatRatio(median), formatRatio(lower), formatRatio(upper)))
		names, medians, cpuTimes = append(names, s.name), append(medians, s.getMedian().String()), append(cpuTimes, s.formatCPUPerCall())
	}
	name, target, cpu := r.name, fmt.Sprint(r.targetRatio), "-"
	if !slices.Equal(names, []string{"redis", "valkey"}) {
		name += " (" + strings.Join(names, " / ") + ")"
	}
	if r.getMinRatio() < r.targetRatio {
		target += ", **short**"
	}
	if r.peer.cpu > 0 || r.bollard[0].cpu > 0 {
		cpu = strings.Join(cpuTimes, " / ") + "; " + r.peer.formatCPUPerCall()
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %v, %s | %s |", name, strings.Join(ratios, " / "), target,
		strings.Join(medians, " / "), r.peer.getMedian(), r.peer.name, cpu)
}

func formatRatio(ratio float64) string {
	if ratio >= 10 {
		return fmt.Sprintf("%.0f", ratio)
	}
	return fmt.Sprintf("%.2f", ratio)
}

// printTable prints a heading and a Markdown table, unless results is empty.
func printTable(heading string, results []result) {
	if len(results) == 0 {
		return
	}
	fmt.Printf("### %s\n\n", heading)
	fmt.Println("| Work | Ratio (quartiles) | Target | Bollard | Best peer | Server µs a call: Bollard; peer |")
	fmt.Println("|---|---|---|---|---|---|")
	for _, r := range results {
		fmt.Println(r.formatLine())
	}
	fmt.Println()
}
