package dispatch

import (
	"context"
	"slices"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// sendWithPreCommands sends commands as one pipeline, each preceded by its PreCommands. Those
// write bulk data without passing it through Lua. Their errors are ignored and they are not
// resent after NOSCRIPT, so the script must verify their effect.
//
// If a slot migration rejects a command that has PreCommands, it gets a null reply. Its operation
// should then fall back to a form that uses fewer keys and is cheaper to retry.
func sendWithPreCommands(ctx context.Context, commands []transport.Command, send sendFunc) {
	if !slices.ContainsFunc(commands, func(c transport.Command) bool { return c.PreCommands != nil }) {
		send(ctx, commands)
		return
	}
	var all []transport.Command
	for _, c := range commands {
		for _, preCommand := range c.PreCommands {
			preCommand.ReadOnly = c.ReadOnly
			all = append(all, preCommand)
		}
		all = append(all, c)
	}
	send(ctx, all)
	for i := range commands {
		c := &commands[i]
		all = all[copy(c.PreCommands, all):]
		if *c, all = all[0], all[1:]; c.PreCommands != nil && IsSlotMigrating(c.Err) {
			c.Reply, c.Err = transport.Reply{Null: true}, nil
		}
	}
}
