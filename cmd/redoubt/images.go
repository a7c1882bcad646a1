package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/images"
)

func listImages() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:        "images [flags]",
		SuggestFor: []string{"rmi"},
		Short:      "List and prune the images that `do --image` has cached",
		Example: `  redoubt images
  redoubt images rm debian:12
  redoubt images prune --unused-for 168h`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error { return images.List(command.OutOrStdout(), asJSON) },
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.AddCommand(pruneImages(), removeImages())
	return command
}

func pruneImages() *cobra.Command {
	var unusedFor time.Duration
	command := &cobra.Command{
		Use:   "prune",
		Short: "Remove every image that is not in use, and what failed pulls left",
		Example: `  redoubt images prune
  redoubt images prune --unused-for 168h`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if unusedFor < 0 {
				return misused(command, "--unused-for cannot be negative")
			}
			return images.Prune(command.Context(), command.OutOrStdout(), unusedFor)
		},
	}
	command.Flags().DurationVar(&unusedFor, "unused-for", 0, "keep the images that were started within this `time`")
	return command
}

func removeImages() *cobra.Command {
	return &cobra.Command{
		Use:        "rm IMAGE...",
		SuggestFor: []string{"remove", "delete"},
		Short:      "Remove images, each by its reference or the start of its ID",
		Example: `  redoubt images rm debian:12
  redoubt images rm ./app.tar 3f5ef9003cef`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return misused(command, "rm needs an image's reference or ID")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			return images.Remove(command.Context(), command.OutOrStdout(), args)
		},
	}
}
