package main

import (
	"fmt"
	"runtime/debug"
	"text/tabwriter"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

// cli is what the global flags set, and what a command leaves behind.
type cli struct {
	runtime oci.Runtime
	status  int
}

func (c *cli) commands() *cobra.Command {
	root := &cobra.Command{
		Use:   "redoubt",
		Short: "Run untrusted Linux programs on a kernel of their own",
		Example: `  redoubt do -- uname -a
  redoubt --strace do -- python3 script.py
  redoubt run --bundle ./bundle my-container`,
		Version:           version() + "\nspec: " + specs.Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		Args: func(root *cobra.Command, args []string) error {
			if len(args) > 0 {
				return misused(root, "unknown command %q", args[0])
			}
			return nil
		},
		RunE: func(root *cobra.Command, _ []string) error { return root.Help() },
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			c.runtime.Command = command.Name()
			if err := c.runtime.Check(); err != nil {
				return misuse{err}
			}
			return c.checkForeign(command)
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error { return misused(command, "%w", err) })
	root.Flags().BoolP("version", "v", false, "print the version")
	c.addGlobalFlags(root.PersistentFlags())
	root.AddCommand(
		c.do(), c.create(), c.start(), c.run(), c.exec(), c.kill(), c.wait(), c.pause(), c.resume(), c.update(), c.delete(),
		c.state(), c.list(), c.ps(), c.events(), c.portForward(), c.trace(), c.debug(), spec(), listFeatures(), install(), uninstall(),
		listSyscalls(), listFlags(), notYet("checkpoint"), notYet("restore"))
	root.AddCommand(platforms())
	root.AddCommand(c.policy(), c.surface(), c.minimize())
	root.AddCommand(workspaces(), diff(), c.apply(), discard())
	root.AddCommand(c.doctor())
	addForeignFlags(root)
	return root
}

// version is the one that the go command recorded for the module.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(unknown)"
}

func oneID(command *cobra.Command, args []string) error {
	if len(args) != 1 {
		return misused(command, "%s needs one container ID, and got %d", command.Name(), len(args))
	}
	return nil
}

func noArguments(command *cobra.Command, args []string) error {
	if len(args) != 0 {
		return misused(command, "%s takes no argument, and got %q", command.Name(), args[0])
	}
	return nil
}

func notYet(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              "Not supported yet",
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE:               func(*cobra.Command, []string) error { return fmt.Errorf("%s is not supported yet", name) },
	}
}

func listSyscalls() *cobra.Command {
	return &cobra.Command{
		Use:   "syscalls",
		Short: "List Linux's syscalls, and how much of each is supported",
		Args:  noArguments,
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
