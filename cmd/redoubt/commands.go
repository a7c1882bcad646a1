package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

// cli is what the global flags set, and what a command leaves behind.
type cli struct {
	runtime sandbox.Runtime
	network string
	status  int
}

func (c *cli) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "redoubt",
		Short: "Run untrusted Linux programs on a kernel of their own",
		Example: `  redoubt do -- uname -a
  redoubt --strace do -- python3 script.py
  redoubt run --bundle ./bundle my-container`,
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if c.network != "none" {
				return fmt.Errorf("--network=%s is not supported: a sandbox has only its own loopback; use --network=none", c.network)
			}
			return nil
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.Flags().Bool("version", false, "print the version") // Cobra's own would take -v too.
	flags := root.PersistentFlags()
	flags.StringVar(&c.runtime.Platform, "platform", "", "`name` of the way to trap syscalls: systrap or ptrace (default: systrap where it can run)")
	flags.StringVar(&c.network, "network", "none", "`mode` of the network: none, which is loopback alone")
	flags.StringVar(&c.runtime.StateDir, "root", "", "`folder` for the state of containers (default: /run/redoubt, or $XDG_RUNTIME_DIR/redoubt)")
	flags.BoolVar(&c.runtime.NoSyscallPatching, "systrap-disable-syscall-patching", false, "leave the guest's code as it is, at a cost in speed")
	flags.BoolVar(&c.runtime.Strace, "strace", false, "log every syscall of the guest")
	flags.BoolVar(&c.runtime.Debug, "debug", false, "log a start-up timeline, and the syscalls that are not supported")
	flags.StringVar(&c.runtime.DebugLog, "debug-log", "", "append the log to `file` instead of standard error")
	root.AddCommand(c.do(), c.run(), c.delete(), listSyscalls())
	return root
}

// version is the one that the go command recorded for the module.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(unknown)"
}

func (c *cli) do() *cobra.Command {
	command := &cobra.Command{
		Use:   "do [flags] [--] PROGRAM [ARGUMENT...]",
		Short: "Run an installed program in a sandbox",
		Long: `Run an installed program in a sandbox.

It sees the system's folders and the current folder, but no home folders or
credentials, a clean environment and loopback only. Its writes are thrown away.`,
		Example: `  redoubt do -- make test
  redoubt do -- env DEBUG=1 python3 script.py`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) == 0 {
				return errors.New("do needs a program, as in `redoubt do -- uname -a`")
			}
			c.status, err = c.runtime.Do(args)
			return err
		},
	}
	command.Flags().SetInterspersed(false)
	return command
}

func oneID(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s needs one container ID, and got %d; see `%s --help`", command.Name(), len(args), command.CommandPath())
	}
	return nil
}

func (c *cli) run() *cobra.Command {
	var bundle string
	command := &cobra.Command{
		Use:   "run ID",
		Short: "Run an OCI bundle until its process exits",
		Args:  oneID,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			c.status, err = c.runtime.Run(args[0], bundle)
			return err
		},
	}
	command.Flags().StringVarP(&bundle, "bundle", "b", ".", "`folder` that holds config.json")
	return command
}

func (c *cli) delete() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "delete ID",
		Short: "Remove a container",
		Args:  oneID,
		RunE:  func(_ *cobra.Command, args []string) error { return c.runtime.Delete(args[0], force) },
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "kill it if it runs, and succeed if it does not exist")
	return command
}

func listSyscalls() *cobra.Command {
	return &cobra.Command{
		Use:   "syscalls",
		Short: "List Linux's syscalls, and how much of each is supported",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NUMBER\tNAME\tSUPPORT")
			for _, d := range syscalls.List() {
				fmt.Fprintf(table, "%d\t%s\t%s", d.Number, d.Name, d.Support)
				if d.Limits != "" {
					fmt.Fprintf(table, ": %s", d.Limits)
				}
				fmt.Fprintln(table)
			}
			return table.Flush()
		},
	}
}
