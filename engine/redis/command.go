package redis

import (
	"context"
	"errors"

	goredis "github.com/redis/go-redis/v9"

	"github.com/bollard-go/bollard/engine/internal/remote/transport"
)

// noRetryCommand is a command that go-redis does not resend after a lost reply.
type noRetryCommand struct {
	*goredis.Cmd
	detector writeDetector // unused, with no text, for a plain read
}

func (*noRetryCommand) NoRetry() bool { return true }

// writeDetector is a command argument that records when it is serialized to a connection. That
// distinguishes a command that was never sent from one that may have run, for any error.
type writeDetector struct {
	text    string
	written bool
}

func (m *writeDetector) MarshalBinary() ([]byte, error) {
	m.written = true
	return []byte(m.text), nil
}

// String returns the argument for tracing hooks.
func (m *writeDetector) String() string { return m.text }

func sendCommands(ctx context.Context, client goredis.UniversalClient, commands []transport.Command) {
	clientCommands := make([]noRetryCommand, len(commands))
	for i := range commands {
		clientCommands[i].prepare(ctx, &commands[i])
	}
	var err error
	if len(clientCommands) == 1 {
		err = client.Process(ctx, &clientCommands[0])
	} else {
		pipe := client.Pipeline()
		for i := range clientCommands {
			_ = pipe.Process(ctx, &clientCommands[i]) // queuing cannot fail
		}
		_, err = pipe.Exec(ctx)
	}
	for i := range commands {
		clientCommands[i].copyResult(&commands[i], err)
	}
}

func (n *noRetryCommand) prepare(ctx context.Context, c *transport.Command) {
	args := append(make([]any, 0, 3+len(c.Keys)+len(c.Args)), c.Name)
	if c.Script != "" {
		n.detector.text = c.Script
		args = append(args, &n.detector, len(c.Keys))
	} else if !c.ReadOnly {
		n.detector.text, args[0] = c.Name, &n.detector
	}
	firstKey := len(args)
	for _, key := range c.Keys {
		args = append(args, key)
	}
	for _, arg := range c.Args {
		args = append(args, arg)
	}
	n.Cmd = goredis.NewCmd(ctx, args...)
	if len(c.Keys) > 0 {
		n.SetFirstKeyPos(int8(firstKey))
	}
}

// copyResult copies the reply or the error to c. pipelineErr is the error of the whole pipeline,
// which a hook may return without setting it on any command.
func (n *noRetryCommand) copyResult(c *transport.Command, pipelineErr error) {
	value, err := n.Result()
	if err == nil && value == nil {
		err = pipelineErr
	}
	// A wrapped Nil on an unsent command is a sentinel's reply to the address lookup, not this
	// command's null reply.
	if err == nil || errors.Is(err, goredis.Nil) && (n.detector.written || errors.Unwrap(err) == nil) {
		c.Reply = convertReply(value)
		return
	}
	c.Err = convertError(err)
	c.Unsent = n.detector.text != "" && !n.detector.written || transport.IsDialError(err)
}

func convertReply(value any) transport.Reply {
	switch v := value.(type) {
	case string:
		return transport.Reply{Text: v}
	case int64:
		return transport.Reply{Int: v}
	case []any:
		items := make([]transport.Reply, len(v))
		for i := range v {
			items[i] = convertReply(v[i])
		}
		return transport.Reply{Items: items}
	case map[any]any: // flatten a RESP3 map to its RESP2 form
		var items []transport.Reply
		for name, field := range v {
			items = append(items, convertReply(name), convertReply(field))
		}
		return transport.Reply{Items: items}
	default:
		return transport.Reply{Null: true}
	}
}

func convertError(err error) error {
	if errors.Is(err, goredis.Nil) { // a sentinel's null reply; use the message of its other commands
		return transport.ServerError("No such master with that name")
	}
	if reply, ok := errors.AsType[goredis.Error](err); ok {
		return transport.ServerError(reply.Error())
	}
	return err
}
