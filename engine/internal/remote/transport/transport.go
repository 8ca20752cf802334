// Package transport is the interface between the network engine and a Redis client.
package transport

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Transport sends commands through one client library. It never resends a command that may have
// run.
type Transport interface {
	TrackingDialer

	// Locate connects, and returns the address of the primary that serves each
	// key. It returns nil if the client is not a Cluster client.
	Locate(ctx context.Context, keys []string) ([]string, error)

	// Do sends commands as one pipeline to the primaries of their keys, follows
	// MOVED and ASK, and sets each command's Reply or Err. It returns by the
	// context's deadline; see [Detach] for a client that cannot promise that.
	Do(ctx context.Context, commands []Command)

	// DoOn is Do on one connection to the primary of key, with no redirects.
	DoOn(ctx context.Context, key string, commands []Command)

	// Listen subscribes to channels on a dedicated connection, and returns when the connection
	// fails or ctx is done. Each channel has its own SUBSCRIBE command, because the channels of
	// one command must share a slot where that command is sharded.
	Listen(ctx context.Context, channels []string, s Subscriber) error

	// Primary returns the primary's address as last reported by the sentinels, if the client does
	// not itself interrupt calls to a former primary. Otherwise it returns "".
	Primary() string

	// Rediscover tells the client that a primary failed or was demoted, so that it refreshes its
	// topology. It does not block.
	Rediscover(demoted bool)

	// Close closes the client, unless the user owns it.
	Close() error
}

// Subscriber receives the events of a subscription. None of its functions may block.
type Subscriber struct {
	Confirmed func(channel string)
	Received  func(channel, message string)
	// Alive is called at least once per PingInterval while the server replies.
	Alive func()
	// Additions delivers channels to add while the subscription lasts.
	Additions <-chan []string
}

// PingInterval is how long a subscription may be idle before it is pinged.
const PingInterval = time.Second

// Command is one command and, once sent, its result. On the wire it is Name,
// then for a script Script and the number of keys, then Keys, then Args.
type Command struct {
	Name   string
	Script string // the digest for EVALSHA, or the source for EVAL
	Keys   []string
	Args   []string
	// ReadOnly is set if the command changes nothing, so it is safe to resend.
	ReadOnly bool

	Reply Reply
	// Err is a [ServerError], or else a failure of the connection.
	Err error
	// Unsent is set with Err if the command is known not to have reached a server.
	Unsent bool

	// Origin is the script that the command runs, if any.
	Origin Script
	// PreCommands are pipelined before the command, to write bulk data without passing it through
	// Lua.
	PreCommands []Command
}

// Script is what the dispatcher needs to know about a command's script.
type Script interface {
	// Source returns the text to send after a NOSCRIPT reply.
	Source() string
	// ExplainError converts the server's message about a failure inside the script.
	ExplainError(message string, readOnly bool) error
}

// Reply is a server's reply, whichever client read it.
type Reply struct {
	Null  bool
	Int   int64
	Text  string
	Items []Reply
}

// ServerError is an error reply.
type ServerError string

// Error omits the arguments that a server echoes for an unknown command, since those of AUTH and
// HELLO include the password. It also omits the key that an ACL denial names.
func (e ServerError) Error() string {
	text, _, _ := strings.Cut(string(e), ", with args beginning with")
	return deniedKeyPattern.ReplaceAllString(text, "access a key")
}

var deniedKeyPattern = regexp.MustCompile(`access the '.*' key`)

// Fail sets the error of commands that were not sent.
func Fail(commands []Command, err error) {
	for i := range commands {
		commands[i].Err, commands[i].Unsent = err, true
	}
}

// Detach returns a transport whose calls return within 2 ms of the end of their context, even if those of
// t do not. Each call runs in an additional goroutine.
func Detach(t Transport) Transport { return detached{t} }

type detached struct{ Transport }

func (d detached) Do(ctx context.Context, commands []Command) {
	sendDetached(ctx, commands, func(copies []Command) { d.Transport.Do(ctx, copies) })
}

func (d detached) DoOn(ctx context.Context, key string, commands []Command) {
	sendDetached(ctx, commands, func(copies []Command) { d.Transport.DoOn(ctx, key, copies) })
}

func sendDetached(ctx context.Context, commands []Command, send func([]Command)) {
	copies, done := slices.Clone(commands), make(chan struct{})
	go func() {
		defer close(done)
		send(copies)
	}()
	select {
	case <-done:
		copy(commands, copies)
		return
	case <-ctx.Done():
	}
	// A client that honors ctx returns at almost the same time, and only it knows whether the
	// commands were sent.
	const resultGracePeriod = 2 * time.Millisecond
	select {
	case <-done:
		copy(commands, copies)
	case <-time.After(resultGracePeriod):
		for i := range commands {
			commands[i].Err = ctx.Err()
		}
	}
}
