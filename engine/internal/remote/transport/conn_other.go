//go:build !unix

package transport

import "syscall"

// isClosedByPeer cannot detect a closed connection on this system, so a write on one is
// ErrOutcomeUnknown.
func isClosedByPeer(syscall.Conn) bool { return false }
