package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func spec() *cobra.Command {
	var options oci.SpecOptions
	command := &cobra.Command{
		Use:   "spec [flags] [-- PROGRAM [ARGUMENT...]]",
		Short: "Write a config.json that runs a program, by default sh, from the folder rootfs",
		RunE: func(_ *cobra.Command, args []string) error {
			options.Args = args
			return oci.WriteSpec(options)
		},
	}
	command.Flags().StringVarP(&options.Bundle, "bundle", "b", ".", "`folder` to write it in")
	command.Flags().StringVar(&options.Dir, "cwd", "/", "the program's working `folder`")
	command.Flags().StringVar(&options.NetworkNamespace, "netns", "", "`path` of a network namespace to join")
	return command
}

func listFeatures() *cobra.Command {
	return &cobra.Command{
		Use:   "features",
		Short: "Print what a bundle may ask for",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			return printJSON(command.OutOrStdout(), oci.Features())
		},
	}
}

func addDockerFlags(command *cobra.Command, file, name *string) {
	command.Flags().StringVar(file, "config_file", "/etc/docker/daemon.json", "Docker's configuration `file`")
	command.Flags().StringVar(name, "runtime", "redoubt", "the runtime's `name` in Docker")
}

func install() *cobra.Command {
	var options oci.InstallOptions
	command := &cobra.Command{
		Use:     "install [flags] [-- GLOBAL_FLAG...]",
		Short:   "Add this program to Docker's runtimes",
		Example: "  sudo redoubt install --runtime redoubt-offline -- --network=none",
		RunE: func(command *cobra.Command, args []string) error {
			// A mistyped flag would otherwise show only when a container is started.
			var trial cli
			root := trial.commands()
			err := root.ParseFlags(doubleDashes(root, args))
			if rest := root.Flags().Args(); err == nil && len(rest) > 0 {
				err = fmt.Errorf("%q is not a flag", rest[0])
			} else if err == nil {
				err = root.PersistentPreRunE(root, nil)
			}
			if err != nil {
				return misused(command, "the runtime's flags: %w", err)
			}
			options.Args = args
			if err := oci.Install(options); err != nil {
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
		Args:  noArguments,
		RunE:  func(*cobra.Command, []string) error { return oci.Uninstall(file, name) },
	}
	addDockerFlags(command, &file, &name)
	return command
}
