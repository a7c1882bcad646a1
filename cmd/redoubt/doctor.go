package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/sandbox/survey"
)

func (c *cli) doctor() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check this host, and say how to mend what stops or hampers a sandbox",
		Example: `  redoubt doctor
  redoubt doctor --json`,
		Args: noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			report := survey.ExamineHost()
			if !report.Usable {
				c.status = 1
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), report)
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
			for _, f := range report.Findings {
				fmt.Fprintf(table, "%s\t%s\t%s\n", f.Status, f.Check, f.Detail)
				if f.Remedy != "" {
					fmt.Fprintf(table, "\t\tremedy: %s\n", f.Remedy)
				}
			}
			return table.Flush()
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return command
}
