package dashboard

import (
	"errors"
	"fmt"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/display"
	"github.com/bollard-go/bollard/queue"
)

// maxGraphSteps is the size of the largest workflow that is drawn as a graph.
const maxGraphSteps = 100

type workflowView struct {
	ID string
	// Problem says why there are no steps.
	Problem                   string
	StepCount, CompletedCount int64
	Steps                     []stepView
	// Graph is nil if Steps is one page of a table.
	Graph *graph
	Pager pager
}

// stepView is a step. If the request may not view its queue, it has no Queue or ID, and its State is "hidden".
type stepView struct {
	Index            int
	Queue, ID, State string
	IsCurrent        bool
	// HasJob is false if there is no job page to link.
	HasJob       bool
	Dependencies string
	point
}

// loadWorkflow fails only for a bad parameter, so that the rest of the job's page is still shown.
func (r *request) loadWorkflow(job *queue.Job[string]) (*workflowView, error) {
	view := &workflowView{ID: job.WorkflowID}
	status, err := queue.GetWorkflow(r.ctx, r.store, job.WorkflowID)
	if errors.Is(err, bollard.ErrNotFound) {
		view.Problem = "The workflow's record does not exist. It is removed a day after the workflow finishes."
	} else if err != nil {
		view.Problem = "The workflow cannot be read: " + display.FormatError(err)
	}
	for i, step := range status.Steps {
		s := stepView{Index: i, State: "hidden", Dependencies: display.FormatDependencies(step.DependsOn)}
		if r.isAllowed(View, step.Queue) {
			s.Queue, s.ID, s.State, s.HasJob = step.Queue, step.ID, display.FormatStepState(step), !step.Canceled
			s.IsCurrent = step.Queue == r.name && step.ID == job.ID
		}
		if s.State == queue.Completed.String() {
			view.CompletedCount++
		}
		view.Steps = append(view.Steps, s)
	}
	if view.StepCount = int64(len(view.Steps)); view.StepCount <= maxGraphSteps {
		view.Graph = layOutGraph(status.Steps, view.Steps)
		return view, nil
	}
	view.Steps, view.Pager, err = r.selectPage(view.Steps)
	return view, err
}

// The geometry of a graph, in pixels. The template has the same node size.
const (
	nodeWidth, nodeHeight = 168, 48
	columnGap, rowGap     = 56, 16
)

type point struct{ X, Y int }

type graph struct {
	Width, Height int
	// Edges has SVG path data.
	Edges []string
}

// layOutGraph puts each step in the column after its last dependency, and sets the positions of views.
func layOutGraph(steps []queue.StepStatus, views []stepView) *graph {
	g, columns, rowCounts := new(graph), make([]int, len(steps)), make([]int, len(steps))
	for i, step := range steps {
		for _, dependency := range step.DependsOn {
			columns[i] = max(columns[i], columns[dependency]+1)
		}
		position := point{rowGap + columns[i]*(nodeWidth+columnGap), rowGap + rowCounts[columns[i]]*(nodeHeight+rowGap)}
		rowCounts[columns[i]]++
		views[i].point = position
		g.Width, g.Height = max(g.Width, position.X+nodeWidth+rowGap), max(g.Height, position.Y+nodeHeight+rowGap)
		for _, dependency := range step.DependsOn {
			g.Edges = append(g.Edges, formatEdge(views[dependency].point, position))
		}
	}
	return g
}

// formatEdge connects two nodes. An edge that skips columns runs in the gap below its source's row,
// so that it does not appear to connect the nodes in between.
func formatEdge(source, target point) string {
	start, end := point{source.X + nodeWidth, source.Y + nodeHeight/2}, point{target.X, target.Y + nodeHeight/2}
	formatCurve := func(from, to point) string {
		return fmt.Sprintf("C%[1]d %[2]d %[1]d %[4]d %[3]d %[4]d", (from.X+to.X)/2, from.Y, to.X, to.Y)
	}
	path := fmt.Sprintf("M%d %d", start.X, start.Y)
	if end.X-start.X > columnGap {
		gapY := source.Y + nodeHeight + rowGap/2
		path += formatCurve(start, point{start.X + columnGap, gapY}) + fmt.Sprintf("H%d", end.X-columnGap)
		start = point{end.X - columnGap, gapY}
	}
	return path + formatCurve(start, end)
}
