package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bollard-go/bollard"
)

// app holds the streams, flags and store of one invocation.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	interactive    bool
	envURL         string
	envPassword    string // of the dashboard
	open           func(url string) (bollard.Store, error)

	url               string
	json, yes, quoted bool

	store bollard.Store // open while an action runs
}

// An action implements one subcommand. It may return both a report and an error.
type action func(ctx context.Context, args []string) (report, error)

// run returns the exit code.
func (a *app) run(ctx context.Context, args []string) int {
	err := rejectMisplacedURL(args)
	if err == nil {
		root := a.newRootCommand()
		root.SetArgs(append([]string{}, args...)) // cobra takes nil for os.Args
		err = root.ExecuteContext(ctx)
	}
	if err != nil {
		fmt.Fprintln(a.stderr, "bollard:", formatError(err))
	}
	return getExitCode(err)
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "bollard",
		Short: "Check a server, and inspect and control its queues, limits and locks",
		Long: "Bollard checks a server, and inspects and controls its queues, limits and locks.\n\n" +
			"Set BOLLARD_URL to the URL that your service uses, with the same prefix.\n\n" + exitCodesHelp,
		Args:          rejectUnknownCommand,
		RunE:          handleMissingCommand,
		SilenceErrors: true, SilenceUsage: true, SuggestionsMinimumDistance: 2,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(mapFlagError)
	flags := root.PersistentFlags()
	// BOLLARD_URL is not this flag's default, because help prints defaults and the URL may contain
	// a password.
	flags.StringVar(&a.url, "url", "", "the store's `URL`, in place of BOLLARD_URL (other users can see a flag)")
	flags.BoolVar(&a.json, "json", false, "print JSON in place of a table")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before a destructive command")
	flags.BoolVar(&a.quoted, "quoted", false, `read an argument in double quotes as tables print it, such as '"a\x00b"'`)
	root.AddCommand(a.newDoctorCommand())
	root.AddCommand(a.newDashboardCommand())
	root.AddCommand(a.newLimitsCommand())
	root.AddCommand(a.newLocksCommand())
	root.AddCommand(a.newQueueCommands()...)
	root.AddCommand(a.newJobCommands()...)
	root.AddCommand(a.newGroupCommands()...)
	root.AddCommand(a.newSchedulesCommand(), a.newWorkflowCommand())
	root.AddCommand(a.newJobControlCommands()...)
	root.AddCommand(a.newControlCommands()...)
	return root
}

// unlimitedArgs is the maxArgs of a subcommand that accepts any number of arguments.
const unlimitedArgs = 1 << 30

// newCommand returns a subcommand that validates its argument count, opens the store, runs
// runAction and prints its report.
func (a *app) newCommand(use, short string, minArgs, maxArgs int, runAction action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		RunE: func(c *cobra.Command, args []string) error {
			if len(args) < minArgs || len(args) > maxArgs {
				return usagef("usage: %s", c.UseLine())
			}
			if err := a.unquoteArgs(args); err != nil {
				return err
			}
			if err := a.connect(c.Flags().Changed("url")); err != nil {
				return err
			}
			defer a.store.Close()
			r, err := runAction(c.Context(), args)
			if r != nil {
				if err := a.printReport(r); err != nil {
					return err
				}
			}
			return err
		},
	}
}

func (a *app) unquoteArgs(args []string) (err error) {
	for i, arg := range args {
		if a.quoted && strings.HasPrefix(arg, `"`) {
			if args[i], err = strconv.Unquote(arg); err != nil {
				return usagef("argument %d is not quoted as a table prints it", i+1)
			}
		}
	}
	return nil
}

var memoryURL = regexp.MustCompile(`(?i)^[\s"']*memory:`)

// connect opens the store. There is no default URL. An empty --url usually comes from an unset
// shell variable, so it does not fall back to BOLLARD_URL.
func (a *app) connect(hasURLFlag bool) (err error) {
	if !hasURLFlag {
		a.url = a.envURL
	}
	if strings.TrimSpace(a.url) == "" {
		return usagef("no server is named: set BOLLARD_URL or give --url, as in redis://localhost:6379")
	}
	if memoryURL.MatchString(a.url) {
		a.printNote("memory:// is a new, empty store; it cannot show the state of another process")
	}
	a.store, err = a.open(a.url)
	return err
}

// printNote writes a message that is not part of the report to standard error.
func (a *app) printNote(format string, args ...any) { fmt.Fprintf(a.stderr, format+"\n", args...) }

// confirm returns nil if --yes is set or the user confirms the described change.
func (a *app) confirm(format string, args ...any) error {
	if a.yes {
		return nil
	}
	description := fmt.Sprintf(format, args...)
	if !a.interactive {
		return fmt.Errorf("%w: this would %s; give --yes, since the input is not a terminal", errNotConfirmed, description)
	}
	fmt.Fprintf(a.stderr, "This will %s. Continue? [y/N] ", description)
	line, err := bufio.NewReader(a.stdin).ReadString('\n')
	if answer := strings.ToLower(strings.TrimSpace(line)); err != nil || answer != "y" && answer != "yes" {
		return fmt.Errorf("%w: nothing changed", errNotConfirmed)
	}
	return nil
}
