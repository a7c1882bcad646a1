package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

// statusRefused is that of an apply that met a conflict.
const statusRefused = 1

func addWorkspaceFlag(flags *pflag.FlagSet, o *oci.DoOptions) {
	flags.Func("workspace", "keep the changes to the current folder in the workspace with this `name`", func(name string) error {
		// An unset variable in a script must not throw the work away.
		if o.Workspace = name; name == "" {
			return errors.New("it needs a name")
		}
		return nil
	})
}

func namesWorkspace(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return misused(command, "%s needs a workspace's name", command.Name())
	}
	return nil
}

func workspaces() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "workspaces",
		Short: "List the workspaces that keep the changes of `do`",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			return oci.ListWorkspaces(command.OutOrStdout(), asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func diff() *cobra.Command {
	var options oci.DiffOptions
	command := &cobra.Command{
		Use:   "diff WORKSPACE [PATH...]",
		Short: "Show a workspace's changes as a patch",
		Args:  namesWorkspace,
		RunE: func(command *cobra.Command, args []string) error {
			if options.Paths = args[1:]; options.Stat && options.JSON || options.Binary && (options.Stat || options.JSON) {
				return misused(command, "use only one of --stat, --json and --binary")
			}
			return oci.Diff(command.OutOrStdout(), args[0], options)
		},
	}
	command.Flags().BoolVar(&options.Stat, "stat", false, "print a line for each change")
	command.Flags().BoolVar(&options.JSON, "json", false, "list the changes as JSON")
	command.Flags().BoolVar(&options.Binary, "binary", false, "put binary files in the patch, for git apply")
	return command
}

func (c *cli) apply() *cobra.Command {
	var options oci.ApplyOptions
	command := &cobra.Command{
		Use:   "apply WORKSPACE [PATH...]",
		Short: "Make a workspace's changes in the real folder",
		Long: `Make a workspace's changes in the real folder: all of them, or those at and beneath some paths.

It holds back files that would later run on the host, such as git's hooks and an
editor's settings, and the removal of a repository's history. It refuses files that
the host has changed meanwhile, and then exits with 1. Both kinds stay in the workspace.`,
		Args: namesWorkspace,
		RunE: func(command *cobra.Command, args []string) error {
			options.Paths = args[1:]
			refused, err := oci.Apply(command.OutOrStdout(), args[0], options)
			if refused && err == nil {
				c.status = statusRefused
			}
			return err
		},
	}
	command.Flags().BoolVar(&options.WithHeld, "with-held", false, "also apply what is held back, such as files that would later run on the host")
	command.Flags().BoolVar(&options.Force, "force", false, "also overwrite files that the host has changed meanwhile")
	return command
}

func discard() *cobra.Command {
	return &cobra.Command{
		Use:   "discard WORKSPACE",
		Short: "Remove a workspace and its changes",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return misused(command, "discard needs one workspace's name, and got %d", len(args))
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return oci.Discard(args[0]) },
	}
}
