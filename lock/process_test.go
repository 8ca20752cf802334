//go:build unix

package lock_test

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

var faults = flag.Int("faults", 4, "how many holders to kill or pause")

// contender is another process; see runContender.
type contender struct {
	process *os.Process
	stdin   io.Writer
}

// report is one line from a contender.
type report struct {
	from  *contender
	event string
	fence int64
}

// resourceFixture is a fenced resource, and the processes that write to it.
type resourceFixture struct {
	*testing.T
	reports chan report

	maxFence int64 // the resource rejects a write with a fence below this
	accepted map[int64]bool
	granted  map[int64]bool
	outcomes map[int64]string
	waiting  []report // holders that have not been told to write
}

func (a *resourceFixture) startContender(url string) {
	cmd := exec.Command(os.Args[0], "500ms")
	cmd.Env, cmd.Stderr = append(os.Environ(), contenderVariable+"="+url), os.Stderr
	testserver.KillOnParentExit(cmd)
	c, lines := &contender{stdin: testutil.Must(cmd.StdinPipe())}, bufio.NewScanner(testutil.Must(cmd.StdoutPipe()))
	testutil.RequireNoError(a.T, cmd.Start())
	c.process = cmd.Process
	a.Cleanup(func() {
		_ = c.process.Kill()
		_ = cmd.Wait()
	})
	go func() {
		for lines.Scan() {
			r := report{from: c}
			testutil.Must(fmt.Sscan(lines.Text(), &r.event, &r.fence))
			select {
			case a.reports <- r:
			case <-a.Context().Done():
			}
		}
	}()
}

// waitUntil acts as the resource until done reports true.
func (a *resourceFixture) waitUntil(description string, done func() bool) {
	for timeout := time.After(time.Minute); !done(); {
		select {
		case <-timeout:
			a.Fatalf("timed out waiting until %s", description)
		case r := <-a.reports:
			switch r.event {
			case "holds":
				testutil.RequireEqual(a.T, a.granted[r.fence], false, "the fence was given before")
				a.granted[r.fence], a.waiting = true, append(a.waiting, r)
			case "writes":
				a.accepted[r.fence], a.maxFence = r.fence >= a.maxFence, max(a.maxFence, r.fence)
			default:
				a.outcomes[r.fence] = r.event
			}
		}
	}
}

func (a *resourceFixture) waitForHolder() (r report) {
	a.waitUntil("a process holds the lock", func() bool { return len(a.waiting) > 0 })
	r, a.waiting = a.waiting[0], a.waiting[1:]
	return r
}

// completeWrite lets a holder write, and reports whether it kept its lease throughout. If it
// did, the resource must have taken the write.
func (a *resourceFixture) completeWrite(r report) bool {
	testutil.Must(fmt.Fprintln(r.from.stdin))
	a.waitUntil("its Do returns", func() bool { return a.outcomes[r.fence] != "" })
	kept := a.outcomes[r.fence] == "kept"
	if kept && !a.accepted[r.fence] {
		a.Fatalf("fence %d kept its lease, but %d wrote before it", r.fence, a.maxFence)
	}
	return kept
}

// waitForSuccess lets holders write until one has kept its lease, and returns that one.
func (a *resourceFixture) waitForSuccess() report {
	for {
		if r := a.waitForHolder(); a.completeWrite(r) {
			return r
		}
	}
}

func TestFence_RejectsStaleWritesOfKilledAndPausedProcesses(t *testing.T) {
	t.Parallel()
	server := testserver.Start(t, testserver.Any)
	a := &resourceFixture{T: t, reports: make(chan report), accepted: map[int64]bool{}, granted: map[int64]bool{}, outcomes: map[int64]string{}}
	url := func(i int) string { return server.URL([]string{"redis", "valkey"}[i%2]) }
	for i := range 4 {
		a.startContender(url(i))
	}
	for fault := range *faults {
		for range 10 {
			a.waitForSuccess()
		}
		victim := a.waitForHolder()
		if fault%2 == 0 {
			testutil.RequireNoError(t, victim.from.process.Kill())
			a.startContender(url(fault / 2))
		} else {
			testutil.RequireNoError(t, victim.from.process.Signal(syscall.SIGSTOP))
		}
		testutil.RequireEqual(t, a.waitForSuccess().fence > victim.fence, true, "the successor's fence is greater")
		if fault%2 == 1 {
			testutil.RequireNoError(t, victim.from.process.Signal(syscall.SIGCONT))
			testutil.RequireEqual(t, a.completeWrite(victim), false, "the paused holder was told that it kept its lease")
			testutil.RequireEqual(t, a.accepted[victim.fence], false, "its stale write was accepted")
		}
	}
}
