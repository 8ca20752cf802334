//go:build !unix

package testserver

// Pause skips the test.
func (s *Server) Pause() { s.t.Skipf("this system cannot pause a process") }

// Resume does nothing on this system.
func (s *Server) Resume() {}
