package main

import (
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/sandbox/survey"
)

// statusRefused is that of an apply that met a conflict.
const statusRefused = 1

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
		Example: `  redoubt workspaces
  redoubt workspaces --json`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			return survey.ListWorkspaces(command.OutOrStdout(), asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func diff() *cobra.Command {
	var stat, asJSON, binary bool
	command := &cobra.Command{
		Use:   "diff WORKSPACE [PATH...]",
		Short: "Show a workspace's changes as a patch",
		Example: `  redoubt diff fix
  redoubt diff --stat fix src`,
		Args: namesWorkspace,
		RunE: func(command *cobra.Command, args []string) error {
			options := sandbox.DiffOptions{Paths: args[1:]}
			switch options.Dir, _ = unix.Getwd(); {
			case stat && asJSON || binary && (stat || asJSON):
				return misused(command, "use only one of --stat, --json and --binary")
			case stat:
				options.Format = sandbox.Stat
			case asJSON:
				options.Format = sandbox.JSON
			case binary:
				options.Format = sandbox.BinaryPatch
			}
			return sandbox.Workspace(args[0]).Diff(command.OutOrStdout(), options)
		},
	}
	command.Flags().BoolVar(&stat, "stat", false, "print a line for each change")
	command.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	command.Flags().BoolVar(&binary, "binary", false, "put binary files in the patch, for git apply")
	return command
}

func (c *cli) apply() *cobra.Command {
	var options sandbox.ApplyOptions
	command := &cobra.Command{
		Use:   "apply WORKSPACE [PATH...]",
		Short: "Make a workspace's changes in the real folder",
		Long: `Make a workspace's changes in the real folder: all of them, or those at and beneath some paths.

It holds back files that would later run on the host, such as git's hooks and an
editor's settings, and the removal of a repository's history. It refuses files that
the host has changed meanwhile, and then exits with 1. Both kinds stay in the workspace.`,
		Example: `  redoubt apply fix
  redoubt apply --with-held fix .github`,
		Args: namesWorkspace,
		RunE: func(command *cobra.Command, args []string) error {
			options.Paths, options.Messages = args[1:], command.OutOrStdout()
			options.Dir, _ = unix.Getwd()
			err := sandbox.Workspace(args[0]).Apply(options)
			if errors.Is(err, sandbox.ErrConflict) {
				c.status, err = statusRefused, nil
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
		Use:     "discard WORKSPACE",
		Short:   "Remove a workspace and its changes",
		Example: "  redoubt discard fix",
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return misused(command, "discard needs one workspace's name, and got %d", len(args))
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return sandbox.Workspace(args[0]).Discard() },
	}
}
