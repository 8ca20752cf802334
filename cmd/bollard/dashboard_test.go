package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/bollard-go/bollard/internal/testserver"
	"github.com/bollard-go/bollard/internal/testutil"
)

// startDashboard runs the subcommand until the test ends, and returns its URL.
func (s cliFixture) startDashboard(password string, flags ...string) string {
	reader, writer := io.Pipe()
	a := &app{stdout: io.Discard, stderr: writer, envURL: s.url, envPassword: password, open: s.open}
	ctx, cancel := context.WithCancel(context.Background())
	exitCode := make(chan int)
	go func() { exitCode <- a.run(ctx, append([]string{"dashboard", "--listen=127.0.0.1:0"}, flags...)) }()
	line := testutil.Must(bufio.NewReader(reader).ReadString('\n'))
	go func() { _, _ = io.Copy(io.Discard, reader) }()
	s.Cleanup(func() {
		cancel()
		testutil.AssertEqual(s, <-exitCode, exitOK)
		_ = writer.Close()
	})
	return regexp.MustCompile(`http://\S+`).FindString(line)
}

// sendRequest uses GET if form is empty. It sends the Host header host, if that is not empty.
func sendRequest(target, host, form string) (statusCode int, body string) {
	r := testutil.Must(http.NewRequest(http.MethodGet, target, strings.NewReader(form)))
	if r.Host, r.Close = host, true; form != "" {
		r.Method = http.MethodPost
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(testutil.Must(io.ReadAll(response.Body)))
}

func TestDashboard_IsReadOnlyWithoutFlag(t *testing.T) {
	t.Parallel()
	for flag, expected := range map[string]int{"--allow-writes=false": http.StatusForbidden, "--allow-writes": http.StatusOK} {
		s := newMemoryFixture(t)
		q := s.newQueue("mail")
		testutil.Must(q.Enqueue(t.Context(), "x"))
		statusCode, body := sendRequest(s.startDashboard("", flag)+"?view=queue&name=mail", "", "action=pause")
		testutil.AssertEqual(t, statusCode, expected, body)
		testutil.AssertEqual(t, testutil.Must(q.Stats(t.Context())).Paused, expected == http.StatusOK, flag)
	}
	defaults := new(app).newDashboardCommand().Flags()
	testutil.AssertEqual(t, defaults.Lookup("listen").DefValue+" "+defaults.Lookup("allow-writes").DefValue, "127.0.0.1:8080 false")
}

func TestDashboard_ChecksHostHeader(t *testing.T) {
	t.Parallel()
	target := newMemoryFixture(t).startDashboard("")
	for host, isAllowed := range map[string]bool{
		"": true, "LocalHost:9000": true, "[::1]:80": true, "127.0.0.1": true,
		"example.com": false, "localhost.example.com:8080": false, "127.0.0.1.example.com": false,
	} {
		statusCode, _ := sendRequest(target, host, "")
		testutil.AssertEqual(t, statusCode == http.StatusOK, isAllowed, host)
	}
}

func TestDashboard_RequiresPassword(t *testing.T) {
	t.Parallel()
	s := newMemoryFixture(t)
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} { // each is rejected before it is bound
		s.assertRun("dashboard --listen "+address, exitUsage, passwordVariable)
	}
	s.assertRun("dashboard --listen 8080", exitUsage, "HOST:PORT")
	target := testutil.Must(url.Parse(s.startDashboard("hunter2")))
	for user, expected := range map[*url.Userinfo]int{
		nil: http.StatusUnauthorized, url.UserPassword("hunter2", "hunter"): http.StatusUnauthorized, url.UserPassword("ann", "hunter2"): http.StatusOK,
	} {
		target.User = user
		statusCode, _ := sendRequest(target.String(), "", "")
		testutil.AssertEqual(t, statusCode, expected, user.String())
	}
}

func TestDashboard_ShowsTLSFinding(t *testing.T) {
	t.Parallel()
	server := testserver.StartTLS(t, testserver.Any)
	server.Do("CONFIG", "SET", "tls-auth-clients", "no")
	target := newServerFixture(t, "rediss://"+server.TLSAddr+"?timeout=20s&skip_verify=true").startDashboard("")
	_, body := sendRequest(target+"?view=server", "", "")
	testutil.AssertEqual(t, strings.Contains(body, "certificate is not verified"), true, body)
}
