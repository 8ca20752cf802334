package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/internal/doctor"
)

type findings []doctor.Finding

func (a *app) newDoctorCommand() *cobra.Command {
	var strict bool
	c := a.newCommand("doctor", "Check the server's configuration, and suggest fixes", 0, 0,
		func(ctx context.Context, _ []string) (report, error) {
			fs, err := doctor.RunChecks(doctor.WithStoreURL(ctx, a.url), a.store)
			if err != nil {
				return findings(fs), summaryError{"no server could be checked", err}
			}
			return findings(fs), findings(fs).toError(strict)
		})
	c.Flags().BoolVar(&strict, "strict", false, "exit with 1 for a warning too")
	return c
}

func (fs findings) toError(strict bool) error {
	counts := map[doctor.Status]int{}
	for _, f := range fs {
		counts[f.Status]++
	}
	if counts[doctor.StatusProblem] > 0 || strict && counts[doctor.StatusWarning] > 0 {
		return errors.New("found " + display.Pluralize(counts[doctor.StatusProblem], "problem") + " and " + display.Pluralize(counts[doctor.StatusWarning], "warning"))
	}
	return nil
}

func (fs findings) toTable() table {
	var t table
	node := display.Text("")
	for _, f := range fs {
		if f.Node != node {
			node, t = f.Node, append(t, []string{""}, []string{f.Node.String()})
		}
		t = append(t, []string{strings.ToUpper(string(f.Status)), f.Check, f.Detail.String()})
		if f.Fix != "" {
			t = append(t, []string{"", "", "fix: " + f.Fix.String()})
		}
	}
	return t
}
