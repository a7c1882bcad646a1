package main

import (
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/survey"
)

func platforms() *cobra.Command {
	return &cobra.Command{
		Use:   "platforms",
		Short: "List the values of --platform, and try each on this host",
		Example: `  redoubt platforms
  redoubt --platform kvm do -- uname -a`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "PLATFORM\tWORKS")
			outcome := errors.New("no platform works on this host")
			for _, trial := range survey.TryPlatforms() {
				if trial.Err != nil {
					fmt.Fprintf(table, "%s\tno: %v\n", trial.Platform, trial.Err)
					continue
				}
				fmt.Fprintf(table, "%s\tyes\n", trial.Platform)
				outcome = nil
			}
			return errors.Join(table.Flush(), outcome)
		},
	}
}
