// Bench times Bollard and its peers on a server that it starts, and prints a Markdown table.
// scripts/bench finds the server binary and runs it.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

var (
	namePattern    = flag.String("run", "", "run only the rows whose names match this regular expression")
	listOnly       = flag.Bool("list", false, "print the names of the rows that -run matches, and exit")
	roundCount     = flag.Int("rounds", 11, "rounds for each contender")
	roundDuration  = flag.Duration("round", 200*time.Millisecond, "duration of a round")
	timeBudget     = flag.Duration("budget", 0, "divide this duration among the rows, and cut each row's rounds to fit its share; 0 means no limit")
	flavor         = flag.String("server", string(testserver.Any), "redis, valkey or redis7")
	cpuProfilePath = flag.String("cpuprofile", "", "write a CPU profile to this file, and skip the peers")
	isSweep        = flag.Bool("sweep", false, "instead of the rows, time every operation under each setting that -run matches")
	isOverload     = flag.Bool("overload", false, "instead of the rows, offer 0.5, 1, 2 and 5 times the capacity of a slow link")
	chartPath      = flag.String("chart", "", "draw the rows in this SVG file")
	verbose        = flag.Bool("v", false, "print every contender's median")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	logging.Disable()
	if *roundCount < 1 {
		log.Fatalf("-rounds is %d; the minimum is 1", *roundCount)
	}
	pattern, err := regexp.Compile(*namePattern)
	if err != nil {
		log.Fatalf("-run: %v", err)
	}
	rows := slices.DeleteFunc(listRows(), func(r row) bool { return !pattern.MatchString(r.name) })
	if len(rows) == 0 && !*isSweep {
		log.Fatalf("-run %q matches no row; -list prints their names", *namePattern)
	}
	if *cpuProfilePath != "" {
		panicOnError(pprof.StartCPUProfile(testutil.Must(os.Create(*cpuProfilePath))))
		defer pprof.StopCPUProfile()
	}
	switch {
	case *isSweep:
		runSweep(pattern)
	case *isOverload:
		runOverload()
	case *listOnly:
		for _, r := range rows {
			fmt.Println(r.name)
		}
	default:
		runRows(rows)
	}
}

func runRows(rows []row) {
	var fewCallers, others []result
	start := time.Now()
	for i, r := range rows {
		measured := r.measure(start.Add(*timeBudget * time.Duration(i+1) / time.Duration(len(rows))))
		log.Printf("%d of %d: %s: %.2f", i+1, len(rows), r.name, measured.getMinRatio())
		if measured.hasFewCallers() {
			fewCallers = append(fewCallers, measured)
		} else {
			others = append(others, measured)
		}
	}
	printTable("1 to 16 callers", fewCallers)
	printTable("More callers, workers, latency and memory", others)
	if *chartPath != "" {
		panicOnError(os.WriteFile(*chartPath, drawChart(slices.Concat(fewCallers, others)), 0o644))
	}
}

// panicOnError stops the benchmark if err is not nil, because the rate of failed calls is meaningless.
func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// requireTrue stops the benchmark unless a timed call succeeded and had the expected result.
func requireTrue(isExpected bool, err error) {
	if err != nil || !isExpected {
		log.Panicf("a timed call had an unexpected result; error: %v", err)
	}
}
