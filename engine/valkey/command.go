package valkey

import (
	"context"
	"errors"
	"strconv"

	valkeygo "github.com/valkey-io/valkey-go"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// sendCommands runs commands, routed to the slot of routingKey if that is not empty. They are
// built as arbitrary commands, which valkey-go treats as writes and never retries.
func sendCommands(ctx context.Context, client valkeygo.CommandClient, routingKey string, commands []transport.Command) {
	tracker := &dialTracker{Context: ctx}
	if len(commands) == 1 {
		c := &commands[0]
		copyResult(c, client.Do(tracker, buildCommand(client, routingKey, c, true)), tracker.connecting.Load())
		return
	}
	// valkey-go panics if it follows ASK for a blocking pipeline, so Cluster pipelines are never
	// isolated.
	fullClient, ok := client.(valkeygo.Client)
	canIsolate := !ok || fullClient.Mode() != valkeygo.ClientModeCluster
	built := make([]valkeygo.Completed, len(commands))
	for i := range commands {
		built[i] = buildCommand(client, routingKey, &commands[i], canIsolate)
	}
	for i, result := range client.DoMulti(tracker, built...) {
		// A Cluster client may split the pipeline, so an incomplete dial does not apply to every command.
		copyResult(&commands[i], result, canIsolate && tracker.connecting.Load())
	}
}

// bulkThreshold is the argument size from which a command is marked as blocking. That isolates it
// on a separate connection, so that small commands on the user's client do not queue behind it.
const bulkThreshold = 32 << 10

func buildCommand(client valkeygo.CommandClient, routingKey string, c *transport.Command, canIsolate bool) valkeygo.Completed {
	b := client.B().Arbitrary(c.Name)
	if c.Script != "" {
		b = b.Args(c.Script, strconv.Itoa(len(c.Keys)))
	}
	if len(c.Keys) > 0 {
		// The first key routes; the rest are in its slot.
		b = b.Keys(c.Keys[0]).Args(c.Keys[1:]...)
	}
	size := 0
	for _, arg := range c.Args {
		size += len(arg)
	}
	var built valkeygo.Completed
	if b = b.Args(c.Args...); canIsolate && size >= bulkThreshold || c.Name == "WAIT" {
		built = b.Blocking()
	} else {
		built = b.Build()
	}
	if routingKey != "" {
		return built.SetSlot(routingKey)
	}
	return built
}

// copyResult copies result to c. connecting means that the connection for c was never established.
func copyResult(c *transport.Command, result valkeygo.ValkeyResult, connecting bool) {
	message, err := result.ToMessage()
	if err == nil || valkeygo.IsValkeyNil(err) {
		c.Reply, c.Err, c.Unsent = convertReply(&message), nil, false
		return
	}
	c.Err = convertError(err)
	// An error reply that is reported as a connection error comes from the handshake.
	_, handshakeFailed := valkeygo.IsValkeyErr(result.NonValkeyError())
	c.Unsent = connecting || handshakeFailed || transport.IsDialError(err) || errors.Is(err, valkeygo.ErrNoSlot)
}

func convertReply(m *valkeygo.ValkeyMessage) transport.Reply {
	switch {
	case m.IsNil():
		return transport.Reply{Null: true}
	case m.IsInt64():
		n, _ := m.ToInt64()
		return transport.Reply{Int: n}
	case m.IsArray():
		values, _ := m.ToArray()
		items := make([]transport.Reply, len(values))
		for i := range values {
			items[i] = convertReply(&values[i])
		}
		return transport.Reply{Items: items}
	case m.IsMap(): // flatten a RESP3 map to its RESP2 form
		fields, _ := m.ToMap()
		var items []transport.Reply
		for name, field := range fields {
			items = append(items, transport.Reply{Text: name}, convertReply(&field))
		}
		return transport.Reply{Items: items}
	default:
		text, _ := m.ToString()
		return transport.Reply{Text: text}
	}
}

func convertError(err error) error {
	if reply, ok := errors.AsType[*valkeygo.ValkeyError](err); ok {
		return transport.ServerError(reply.Error())
	}
	return err
}
