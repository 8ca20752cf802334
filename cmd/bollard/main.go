// Bollard checks a server, and inspects and controls the queues on it.
//
//	export BOLLARD_URL=redis://localhost:6379
//	bollard doctor
//	bollard dashboard
//	bollard queues
//	bollard jobs mail --state dead
//
// "bollard help" lists the commands, the flags and the exit codes.
package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/redis/go-redis/v9/logging"
	"golang.org/x/term"

	"github.com/bollard-go/bollard/engine"
)

func main() {
	// The command reports each failure itself, once.
	logging.Disable()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	a := &app{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, interactive: term.IsTerminal(int(os.Stdin.Fd())),
		envURL: os.Getenv("BOLLARD_URL"), envPassword: os.Getenv(passwordVariable), open: engine.Open,
	}
	os.Exit(a.run(context.Background(), os.Args[1:]))
}
