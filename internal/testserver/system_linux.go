package testserver

import (
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// KillOnParentExit makes the kernel kill the process if the test binary exits first.
func KillOnParentExit(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// newSleeper returns a sleep that is exact below a millisecond, which time.Sleep
// in an idle process is not.
func newSleeper() (sleep func(time.Duration), stop func()) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		panic(err)
	}
	timer, ticks := os.NewFile(uintptr(fd), "timer"), make([]byte, 8)
	sleep = func(d time.Duration) {
		if unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil) == nil {
			_, _ = timer.Read(ticks)
		}
	}
	return sleep, func() { _ = timer.Close() }
}
