//go:build !linux

package testserver

import (
	"os/exec"
	"time"
)

// KillOnParentExit does nothing on this system.
func KillOnParentExit(*exec.Cmd) {}

func newSleeper() (sleep func(time.Duration), stop func()) { return time.Sleep, func() {} }
