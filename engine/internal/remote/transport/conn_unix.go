//go:build unix

package transport

import (
	"errors"
	"syscall"
)

// isClosedByPeer reports whether an idle connection is readable, which means EOF or a TLS
// close_notify alert.
func isClosedByPeer(conn syscall.Conn) (closed bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return true
	}
	err = raw.Control(func(fd uintptr) {
		_, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
		closed = !errors.Is(err, syscall.EAGAIN)
	})
	return closed || err != nil
}
