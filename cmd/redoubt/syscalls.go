package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/syscalls"
)

func listSyscalls() *cobra.Command {
	return &cobra.Command{
		Use:   "syscalls",
		Short: "List Linux's syscalls, and how much of each is supported",
		Example: `  redoubt syscalls
  redoubt syscalls | grep io_uring`,
		Args: noArguments,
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
