package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/internal/testutil"
)

// Server is one server process. It is killed when the test ends.
type Server struct {
	Addr, Port string
	Dir        string
	// Client talks to the server as its default user.
	Client *goredis.Client

	t       TB
	tlsPort string // set for a node of a TLSCluster
	command []string
	process *os.Process
	exited  chan struct{}
}

// Start runs a server that saves nothing, unless args say otherwise.
func Start(t TB, f Flavor, args ...string) *Server {
	t.Helper()
	return start(t, f, "", args)
}

// start runs a server with a configuration file that holds config.
func start(t TB, f Flavor, config string, args []string) *Server {
	t.Helper()
	s := &Server{t: t, Port: ReservePort(t)}
	binary := f.findBinary(t)
	s.Addr, s.Dir = net.JoinHostPort("127.0.0.1", s.Port), t.TempDir()
	file := filepath.Join(s.Dir, "server.conf")
	config = fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nlogfile server.log\nsave \"\"\n%s", s.Port, s.Dir, config)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		t.Fatalf("%v", err)
	}
	s.command = append([]string{binary, file}, args...)
	s.Client = goredis.NewClient(&goredis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: 30 * time.Second})
	t.Cleanup(func() {
		_ = s.Client.Close()
		s.Kill()
	})
	s.Restart()
	return s
}

// Restart kills the server if it runs, and starts it on the same port and files.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	cmd := exec.Command(s.command[0], s.command[1:]...)
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	KillOnParentExit(cmd)
	if err := cmd.Start(); err != nil {
		s.t.Fatalf("starting %s: %v", s.command[0], err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	testutil.WaitUntil(s.t, "the server answers", func() bool {
		select {
		case <-exited:
			log, _ := os.ReadFile(filepath.Join(s.Dir, "server.log"))
			s.t.Fatalf("the server exited: %s%s", &output, log)
		default:
		}
		return isReady(s.Addr)
	})
}

// isReady reports whether a server is ready, even if it requires a password.
func isReady(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n"))
	reply := make([]byte, 5)
	n, _ := conn.Read(reply)
	return n > 0 && string(reply) != "-LOAD"
}

// Kill ends the server as kill -9 does, and waits until it is gone.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Kill()
		<-s.exited
	}
}

// Signal sends the server a signal, such as SIGSTOP.
func (s *Server) Signal(signal os.Signal) {
	s.t.Helper()
	if err := s.process.Signal(signal); err != nil {
		s.t.Fatalf("%v", err)
	}
}

// URL is the server's URL for the engine with the given scheme.
func (s *Server) URL(scheme string) string { return scheme + "://" + s.Addr }

// Do runs a command, which must succeed, and returns its reply as text.
func (s *Server) Do(args ...string) string {
	s.t.Helper()
	values := make([]any, len(args))
	for i := range args {
		values[i] = args[i]
	}
	reply, err := s.Client.Do(context.Background(), values...).Result()
	if err != nil {
		s.t.Fatalf("%s: %v", args[0], err)
	}
	return fmt.Sprint(reply)
}

// GetInfoField returns one field of INFO, or "" if there is none.
func (s *Server) GetInfoField(name string) string {
	s.t.Helper()
	return parseInfoField(s.Do("INFO", "everything"), name)
}

func parseInfoField(info, name string) string {
	_, remaining, _ := strings.Cut(info, "\n"+name+":")
	value, _, _ := strings.Cut(remaining, "\r")
	return value
}

// ListKeys lists every key.
func (s *Server) ListKeys() []string {
	s.t.Helper()
	keys, err := s.Client.Keys(context.Background(), "*").Result()
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return keys
}
