package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bollard-go/bollard"
)

// usageError never includes an argument or a flag value, because a misplaced one may be a password.
type usageError string

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

func (e usageError) Error() string { return string(e) }
func (usageError) Unwrap() error   { return bollard.ErrInvalid }

var (
	storeURL  = regexp.MustCompile(`(?i)(rediss?|valkeys?|unix)://`)
	plainFlag = regexp.MustCompile(`^[a-z-]{1,20}$`)
)

// rejectMisplacedURL keeps a misplaced URL from being printed as the name of a queue.
func rejectMisplacedURL(args []string) error {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		if storeURL.MatchString(arg) && !strings.HasPrefix(arg, "--url=") && (i == 0 || args[i-1] != "--url") {
			return usagef("argument %d is a store's URL; put it in BOLLARD_URL, or after --url", i+1)
		}
	}
	return nil
}

func rejectUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := root.SuggestionsFor(args[0]); len(similar) > 0 {
		return usagef("unknown command; did you mean %s?", strings.Join(similar, " or "))
	}
	return usagef("unknown command; see bollard --help")
}

// handleMissingCommand prints help, or fails if flags were given. With `--url $UNSET doctor`, the
// subcommand becomes the value of the flag, and a script must not see exit code 0.
func handleMissingCommand(root *cobra.Command, _ []string) error {
	if root.Flags().NFlag() > 0 {
		return usagef("no command is named; see bollard --help")
	}
	return root.Help()
}

func mapFlagError(c *cobra.Command, err error) error {
	problem := "a flag is unknown or malformed"
	if e, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		problem = "--" + e.GetFlag().Name + " has a bad value"
	} else if e, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		problem = "--" + e.GetFlag().Name + " needs a value"
	} else if e, ok := errors.AsType[*pflag.NotExistError](err); ok && plainFlag.MatchString(e.GetSpecifiedName()) {
		problem = fmt.Sprintf("there is no flag %q", e.GetSpecifiedName())
	}
	return usagef("%s; see %s --help", problem, c.CommandPath())
}
