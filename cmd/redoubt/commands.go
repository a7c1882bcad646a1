package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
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
		Example: `  # Run any installed program, with no network, and throw its writes away
  redoubt do -- uname -a

  # Let it reach one host, and review its changes before they are made
  redoubt do --workspace fix --allow-host pypi.org -- python3 script.py
  redoubt diff fix
  redoubt apply fix

  # Run an OCI image, with no engine
  redoubt do --image debian:12 -- cat /etc/os-release

  # Add Redoubt to Docker's runtimes
  sudo redoubt install`,
		Version:           ownOrigin().String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		Args:              noArguments,
		RunE:              func(root *cobra.Command, _ []string) error { return root.Help() },
		PersistentPreRunE: c.prepare,
	}
	root.SetFlagErrorFunc(flagError)
	root.SetHelpFunc(func(command *cobra.Command, _ []string) { explain(command, command.Flags().Args()) })
	root.Flags().BoolP("version", "v", false, "print the version and the commit")
	c.addGlobalFlags(root.PersistentFlags())

	cobra.EnableCommandSorting = false // The help lists them in this order.
	helpCommand := help()
	addGroup(root, "Run a program", c.do(), workspaces(), diff(), c.apply(), discard(), listImages(), c.policy())
	addGroup(root, "Study a program", c.surface(), c.minimize(), c.trace(), listSyscalls())
	addGroup(root, "Manage containers and named sandboxes",
		c.list(), c.exec(), c.ps(), c.state(), c.events(), c.portForward(), c.pause(), c.resume(), c.update(), c.kill(), c.wait(), c.delete(), c.debug())
	addGroup(root, "Run an OCI bundle", spec(), c.run(), c.create(), c.start(), listFeatures(), notYet("checkpoint"), notYet("restore"))
	addGroup(root, "Set up", c.doctor(), platforms(), install(), uninstall(), completion(), listFlags(), writeManual(), helpCommand)
	root.SetHelpCommand(helpCommand)
	addForeignFlags(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

// prepare runs before every command, once its flags are parsed.
func (c *cli) prepare(command *cobra.Command, _ []string) error {
	c.runtime.Command = command.Name()
	if command.Name() == cobra.ShellCompRequestCmd {
		c.addCompletions(command.Root())
	}
	if err := c.runtime.Check(); err != nil {
		return misuse{err}
	}
	return c.checkForeign(command)
}

// notYet is for a command of runsc's that engines may call.
func notYet(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              "Not supported yet",
		Hidden:             true,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE:               func(*cobra.Command, []string) error { return fmt.Errorf("%s is not supported yet", name) },
	}
}
