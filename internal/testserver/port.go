package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"

	"github.com/bollard-go/bollard/internal/testutil"
)

// ReservePort returns a loopback port that is reserved for the test, even while nothing listens on
// it. It is below the ephemeral range, and binding the UDP port of the same number excludes other
// tests in any process.
func ReservePort(t TB) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(10000 + rand.IntN(22000))
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			closeListener(t, l)
			return port
		}
	}
	t.Fatalf("no free port")
	return ""
}

// closeListener returns once the port is free. A process that another test is
// starting keeps the listener open until its exec.
func closeListener(t TB, l net.Listener) {
	_ = l.Close()
	testutil.WaitUntil(t, "the port is free", func() bool {
		conn, err := net.Dial("tcp", l.Addr().String())
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}
