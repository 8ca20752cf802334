package main

import (
	"testing"

	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/queue"
)

func TestWorkflow_ShowsEachStep(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	extract, w := s.newQueue("extract"), queue.NewWorkflow()
	first, second := w.Add(extract, "x"), w.Add(extract, "x")
	last := w.Add(s.newQueue("load"), "x", queue.DependsOn(first))
	id := testutil.Must(w.Start(t.Context()))
	testutil.RequireNoError(t, extract.Cancel(t.Context(), second.ID()))

	s.assertRun("show load "+last.ID(), exitOK, "state blocked", "workflow "+id)
	s.assertRun("workflow "+id, exitOK, "0 extract "+first.ID()+" ready -", second.ID()+" cancelled", "2 load "+last.ID()+" blocked 0")
	s.assertRun("workflow --json "+id, exitOK, `"depends_on": []`, `"depends_on": [ 0 ]`)
	s.assertRun("workflow unknown", exitNotFound, "no workflow unknown")
}
