package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/docker"
)

func addDockerFlags(command *cobra.Command, file, name *string) {
	command.Flags().StringVar(file, "config_file", "/etc/docker/daemon.json", "Docker's configuration `file`")
	command.Flags().StringVar(name, "runtime", "redoubt", "the runtime's `name` in Docker")
}

func install() *cobra.Command {
	var options docker.InstallOptions
	command := &cobra.Command{
		Use:   "install [flags] [-- GLOBAL_FLAG...]",
		Short: "Add this program to Docker's runtimes",
		Example: `  sudo redoubt install
  sudo redoubt install --runtime redoubt-offline -- --network=none`,
		// A mistyped flag would otherwise show only when a container is started.
		Args: func(command *cobra.Command, args []string) error {
			if err := checkGlobalFlags(args); err != nil {
				return misused(command, "the runtime's flags: %w", err)
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			options.Args = args
			if err := docker.Install(options); err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "%s has the runtime %s. Restart Docker, and use `docker run --runtime=%[2]s`.\n", options.ConfigFile, options.Name)
			return nil
		},
	}
	addDockerFlags(command, &options.ConfigFile, &options.Name)
	command.Flags().BoolVar(&options.Clobber, "clobber", true, "replace a runtime of that name, and a cgroup driver")
	command.Flags().BoolVar(&options.Experimental, "experimental", false, "turn on Docker's experimental features")
	command.Flags().StringVar(&options.CgroupDriver, "cgroupdriver", "", "set Docker's cgroup `driver`: systemd or cgroupfs")
	return command
}

func uninstall() *cobra.Command {
	var file, name string
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove a runtime from Docker's",
		Example: `  sudo redoubt uninstall
  sudo redoubt uninstall --runtime redoubt-offline`,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error { return docker.Uninstall(file, name) },
	}
	addDockerFlags(command, &file, &name)
	return command
}
