//go:build unix

package testserver

import "syscall"

// Pause freezes the server. Its connections stay open, and new ones are accepted.
func (s *Server) Pause() { s.Signal(syscall.SIGSTOP) }

// Resume ends Pause.
func (s *Server) Resume() { s.Signal(syscall.SIGCONT) }
