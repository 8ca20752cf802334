package main

import (
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bollard-go/bollard/dashboard"
	"github.com/bollard-go/bollard/internal/testutil"
	"github.com/bollard-go/bollard/limiter"
	"github.com/bollard-go/bollard/queue"
)

// listDashboardOperations requests pages about the queue "backlog", which has a job for each of the
// fixture's keys.
func listDashboardOperations(f *sweepFixture) []operation {
	handler := testutil.Must(dashboard.New(f.store, dashboard.Options{Authorize: func(*http.Request, dashboard.Action, string) bool { return true }}))
	backlog := testutil.Must(queue.New[[]byte](f.store, "backlog", queue.Options{}))
	jobID := testutil.Must(backlog.Enqueue(f.ctx, f.value))
	newPageOperation := func(name, query string, extraTraits traits) operation {
		return operation{"Dashboard, " + name, 1, administrative | extraTraits, func(int) {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequestWithContext(f.ctx, http.MethodGet, "/?"+query, nil))
			requireTrue(response.Code == http.StatusOK && strings.Contains(response.Body.String(), "backlog"), nil)
		}}
	}
	return []operation{
		newPageOperation("overview", "", noTraits),
		newPageOperation("a queue", "view=queue&name=backlog", carriesPayload),
		newPageOperation("a job", "view=job&name=backlog&id="+jobID, carriesPayload),
	}
}

// commandPath is where scripts/bench builds the command: beside this program.
var commandPath = filepath.Join(filepath.Dir(testutil.Must(os.Executable())), "bollard")

// listCommandOperations starts the command once per call, so a call includes its connection.
func listCommandOperations(f *sweepFixture) []operation {
	requireAllowed(testutil.Must(limiter.New(f.store, "tenants", fixedWindow)).Allow(f.ctx, "ann"))
	newCommandOperation := func(extraTraits traits, args ...string) operation {
		op := operation{name: "The command, " + strings.Join(args, " "), callCount: 1, traits: administrative | extraTraits}
		if f.deployment != nil { // another process cannot reach the memory engine
			op.run = func(int) {
				output, err := exec.CommandContext(f.ctx, commandPath, slices.Concat(args, []string{"--url", f.deployment.formatURL(f.scheme)})...).CombinedOutput()
				if err != nil {
					log.Panicf("%s: %v: %s", op.name, err, output)
				}
			}
		}
		return op
	}
	return []operation{
		newCommandOperation(noTraits, "queues"), newCommandOperation(carriesPayload, "jobs", "backlog"),
		newCommandOperation(noTraits, "limits", "show", "tenants", "ann"), newCommandOperation(noTraits, "doctor"),
	}
}
