package main

import (
	"context"
	"os/signal"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func (c *cli) addTraceFlags(flags *pflag.FlagSet) {
	r := &c.runtime
	flags.BoolVar(&r.Strace, "strace", false, "log every syscall of the guest")
	flags.StringVar(&r.Trace, "trace", "", "write the guest's syscalls, signals, execs and exits to `file`, as JSON lines")
	flags.StringSliceVar(&r.TraceOnly, "trace-only", nil, "trace only a `list` of syscalls and classes, such as %network,openat or !futex")
	flags.StringSliceVar(&r.Deny, "deny", nil, "fail the calls of a `rule`: SYSCALL[:CODE][@N][=ERRNO], by default with ENOSYS")
	flags.StringSliceVar(&r.Fake, "fake", nil, "skip the calls of a `rule`, and return success: SYSCALL[:CODE][@N][=RESULT]")
}

// studies reports whether a trace or an experiment was asked for.
func (c *cli) studies() bool {
	r := &c.runtime
	return r.Trace != "" || len(r.TraceOnly)+len(r.Deny)+len(r.Fake) > 0
}

func (c *cli) trace() *cobra.Command {
	var options oci.AttachOptions
	command := &cobra.Command{
		Use:   "trace [flags] ID",
		Short: "Trace a running container, until it stops or you press Ctrl-C",
		Example: `  redoubt trace web
  redoubt trace --trace-only %network -o web.jsonl web`,
		Args: oneID,
		RunE: func(command *cobra.Command, args []string) error {
			if len(c.runtime.Deny)+len(c.runtime.Fake) > 0 {
				return misused(command, "--deny and --fake are given when a container is created, and cannot be added later")
			} else if options.Output == "" {
				options.Output = c.runtime.Trace
			}
			// A later signal has its usual effect, but not at once: timeout(1) sends each twice.
			// So they stay caught on the way out too.
			interrupted, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
			context.AfterFunc(interrupted, func() { time.AfterFunc(time.Second, stop) })
			options.Stdout, options.Detach = command.OutOrStdout(), interrupted.Done()
			return c.runtime.Attach(args[0], options)
		},
	}
	command.Flags().StringVarP(&options.Output, "output", "o", "", "write JSON lines to `file`, or for - to standard output (default: print in strace's style)")
	return command
}
