package main

import (
	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func spec() *cobra.Command {
	var options oci.SpecOptions
	command := &cobra.Command{
		Use:   "spec [flags] [-- PROGRAM [ARGUMENT...]]",
		Short: "Write a config.json that runs a program, by default sh, from the folder rootfs",
		Example: `  redoubt spec
  redoubt spec --bundle ./bundle -- sleep 600`,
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
		Use:     "features",
		Short:   "Print what a bundle may ask for",
		Example: "  redoubt features",
		Args:    noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			return printJSON(command.OutOrStdout(), oci.Features())
		},
	}
}
