package robustness

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// format1Commit is the last commit that knew only format 1.
const format1Commit = "d322a2e38631c69aa203afa3cfade7c5f108909d"

// format1Build is the build of testdata/format1client, which all tests share. TestMain deletes
// its directory.
var format1Build struct {
	once       sync.Once
	directory  string
	skipReason string
	err        error
}

// buildFormat1Client returns the path of the old binary. It skips the test if the git history or
// the old commit's dependencies are unavailable; any other build failure fails the test.
func buildFormat1Client(t *testing.T) string {
	t.Helper()
	build := &format1Build
	build.once.Do(func() {
		build.directory = testutil.Must(os.MkdirTemp("", "bollard-format1"))
		runCommand := func(directory string, args ...string) error {
			command := exec.Command(args[0], args[1:]...)
			command.Dir, command.Env = directory, append(os.Environ(), "GOWORK=off")
			if output, err := command.CombinedOutput(); err != nil {
				return fmt.Errorf("%q: %w: %s", args, err, bytes.TrimSpace(output))
			}
			return nil
		}
		if err := runCommand("../..", "git", "archive", "-o", filepath.Join(build.directory, "source.tar"), format1Commit); err != nil {
			build.skipReason = fmt.Sprint("the git history is unavailable: ", err)
			return
		}
		if build.err = runCommand(build.directory, "tar", "-xf", "source.tar"); build.err != nil {
			return
		}
		if build.err = os.CopyFS(filepath.Join(build.directory, "format1client"), os.DirFS("testdata/format1client")); build.err != nil {
			return
		}
		if err := runCommand(build.directory, "go", "list", "-deps", "./engine"); err != nil {
			build.skipReason = fmt.Sprint("the old commit's dependencies are unavailable: ", err)
			return
		}
		build.err = runCommand(build.directory, "go", "build", "-buildvcs=false", "-o", "client.exe", "./format1client")
	})
	if build.skipReason != "" {
		t.Skip(build.skipReason)
	}
	testutil.RequireNoError(t, build.err)
	return filepath.Join(build.directory, "client.exe")
}

// A deployFixture is one server with an old replica, which is a process, and a current replica,
// which is the embedded features. Both use deployName for every feature.
type deployFixture struct {
	features
	t       *testing.T
	server  *testserver.Server
	store   client
	input   io.Writer
	replies chan string
}

const deployName = "deploy"

func newDeployFixture(t *testing.T, scheme string) *deployFixture {
	t.Helper()
	binary, server := buildFormat1Client(t), testserver.Start(t, testserver.Any)
	command := exec.CommandContext(t.Context(), binary, server.URL(scheme)+"?"+longTimeoutOption)
	command.Stderr = os.Stderr
	input, output := testutil.Must(command.StdinPipe()), testutil.Must(command.StdoutPipe())
	testutil.RequireNoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the canceled context kills it
	replies := make(chan string, 1)
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			replies <- lines.Text()
		}
	}()
	store := openClient(t, server.URL(scheme), longTimeoutOption)
	return &deployFixture{newFeatures(store.Store, deployName), t, server, store, input, replies}
}

// sendToOld starts an operation of testdata/format1client. key and value must contain no space.
func (d *deployFixture) sendToOld(operation, key, value string) {
	d.t.Helper()
	testutil.RequireNoError(d.t, testutil.ErrorOf(fmt.Fprintln(d.input, operation, deployName, key, value)))
}

func (d *deployFixture) receiveFromOld() string {
	d.t.Helper()
	reply, err := receiveWithTimeout(d.replies)
	testutil.RequireNoError(d.t, err)
	return reply
}

func (d *deployFixture) callOld(operation, key, value string) string {
	d.t.Helper()
	d.sendToOld(operation, key, value)
	return d.receiveFromOld()
}

func (d *deployFixture) requireOldReply(operation, key, value, expected string) {
	d.t.Helper()
	testutil.RequireEqual(d.t, d.callOld(operation, key, value), expected, "old "+operation)
}

// requireOldRejects requires that the operation returns ErrCorrupt in the old replica, and changes
// no stored key. Call it after writing state that needs a newer format.
func (d *deployFixture) requireOldRejects(operation, key, value string) {
	d.t.Helper()
	before := dumpKeys(d.t, d.server)
	d.requireOldReply(operation, key, value, "error: ErrCorrupt")
	before.assertEqual(d.t, dumpKeys(d.t, d.server))
}
