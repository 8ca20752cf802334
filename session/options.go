package session

import (
	"cmp"
	"time"

	"github.com/bollard-go/bollard"
	"github.com/bollard-go/bollard/internal/errs"
	"github.com/bollard-go/bollard/internal/validate"
)

const (
	defaultIdleTimeout = time.Hour
	defaultLifetime    = 24 * time.Hour
)

// Options configures a Manager. A zero field means its default.
type Options struct {
	// IdleTimeout is how long a session can be unused before it expires. The default is an hour.
	IdleTimeout time.Duration
	// Lifetime is the absolute timeout: a session expires this long after Create, even if it is in
	// use. An explicit Lifetime is never extended. The default is 24 hours, or the longest idle
	// timeout that the session has been given if that is longer.
	Lifetime time.Duration
	// NoExtend prevents Get, Set, Update and Rotate from restarting the idle timeout. Touch still
	// restarts it, as does a call that changes the user or passes [IdleTimeout].
	NoExtend bool
	// Codec encodes the data. By default a string or a []byte is stored unchanged, and any other type
	// as JSON.
	Codec bollard.Codec
}

// Option configures one call. Each option lists the methods that accept it; any other method fails
// with ErrInvalid.
type Option struct {
	kind optionKind
	text string
	idle time.Duration
}

type optionKind uint8

const (
	idleOption optionKind = 1 << iota
	userOption
	tokenOption
)

// IdleTimeout sets the idle timeout of one session, in Create, Set, Touch or Rotate. The session
// keeps it. If it exceeds the default [Options].Lifetime, it also becomes the session's lifetime.
func IdleTimeout(d time.Duration) Option { return Option{kind: idleOption, idle: d} }

// User makes Rotate bind the session to a user, as at login. An empty one makes
// the session anonymous.
func User(id string) Option { return Option{kind: userOption, text: id} }

// Token makes Create use a caller-supplied token, which must be as hard to guess as a
// cryptographic key: the store holds its unsalted SHA-256 hash. Each use of it costs one more
// round trip.
func Token(token string) Option { return Option{kind: tokenOption, text: token} }

// callOptions holds the parsed options of one call.
type callOptions struct {
	specified   optionKind
	idle        time.Duration
	user, token string
}

func parseOptions(opts []Option, accepted optionKind) (options callOptions, _ error) {
	for _, o := range opts {
		var name string
		var err error
		switch options.specified |= o.kind; o.kind {
		case idleOption:
			name = "IdleTimeout"
			options.idle, err = validate.Duration(name, o.idle)
		case userOption:
			name, options.user, err = "User", o.text, validateUser(o.text)
		case tokenOption:
			name, options.token, err = "Token", o.text, validateSuppliedToken(o.text)
		}
		if o.kind&^accepted != 0 {
			err = errs.Invalidf("this call does not accept the option %s", name)
		}
		if err != nil {
			return options, err
		}
	}
	return options, nil
}

// validateUser accepts the empty user of an anonymous session.
func validateUser(user string) error {
	return validate.Length("user", cmp.Or(user, "-"), validate.MaxKey)
}
