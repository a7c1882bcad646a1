package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func printJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// addFormat adds --format. runsc calls a table "text" in one command, and runc never does.
func addFormat(command *cobra.Command, asJSON *bool) {
	command.Flags().FuncP("format", "f", "`format` of the output: table or json (default: table)", func(format string) error {
		if *asJSON = format == "json"; !*asJSON && format != "table" && format != "text" {
			return errors.New("use table or json")
		}
		return nil
	})
}

func (c *cli) state() *cobra.Command {
	return &cobra.Command{
		Use:        "state ID",
		Short:      "Print the state of a container",
		Example:    "  redoubt state web",
		SuggestFor: []string{"inspect", "status"},
		Args:       oneID,
		RunE: func(command *cobra.Command, args []string) error {
			summary, err := c.runtime.State(args[0])
			if err != nil {
				return err
			}
			return printJSON(command.OutOrStdout(), summary)
		},
	}
}

func (c *cli) list() *cobra.Command {
	var asJSON, quiet, sandboxes bool
	command := &cobra.Command{
		Use:   "list",
		Short: "List the containers",
		Example: `  redoubt list
  redoubt list --format json`,
		SuggestFor: []string{"ls"},
		Args:       noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			all, err := c.runtime.List()
			if err != nil {
				return err
			}
			all = slices.DeleteFunc(all, func(s oci.Summary) bool { return sandboxes && !s.First })
			if asJSON && !quiet {
				return json.NewEncoder(command.OutOrStdout()).Encode(all)
			}
			table := tabwriter.NewWriter(command.OutOrStdout(), 12, 1, 3, ' ', 0)
			if !quiet {
				fmt.Fprintln(table, "ID\tPID\tSTATUS\tBUNDLE\tCREATED\tOWNER")
			}
			for _, s := range all {
				if quiet {
					fmt.Fprintln(table, s.ID)
				} else {
					fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%d\n", s.ID, s.Pid, s.Status, s.Bundle, s.Created.Format(time.RFC3339Nano), s.Owner)
				}
			}
			return table.Flush()
		},
	}
	addFormat(command, &asJSON)
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the IDs")
	command.Flags().BoolVar(&sandboxes, "sandbox", false, "list only the first container of each sandbox")
	return command
}

func (c *cli) ps() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:        "ps ID",
		Short:      "List a container's processes, or as JSON the host processes that stand for them",
		Example:    "  redoubt ps web",
		SuggestFor: []string{"top"},
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return misused(command, "ps takes no options for the host's ps; run that with `redoubt exec`")
			}
			return oneID(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			if !asJSON {
				return c.printProcesses(command.OutOrStdout(), args[0])
			}
			pids, err := c.runtime.HostPIDs(args[0])
			if err != nil {
				return err
			}
			return json.NewEncoder(command.OutOrStdout()).Encode(pids)
		},
	}
	addFormat(command, &asJSON)
	return command
}

func (c *cli) printProcesses(out io.Writer, id string) error {
	all, err := c.runtime.Processes(id)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 10, 1, 3, ' ', 0)
	fmt.Fprintln(table, "UID\tPID\tPPID\tC\tTTY\tSTIME\tTIME\tCMD")
	for _, p := range all {
		started, used := time.Unix(0, p.Started), time.Duration(p.CPU)
		fmt.Fprintf(table, "%d\t%d\t%d\t%d\t%s\t%s\t%v\t%s\n", p.UID, p.PID, p.Parent, 100*used/max(time.Since(started), 1),
			escape.Line(cmp.Or(p.Terminal, "?")), started.Format("15:04"), used.Round(10*time.Millisecond), escape.Line(p.Name))
	}
	return table.Flush()
}

func (c *cli) events() *cobra.Command {
	var once bool
	interval := 5 * time.Second
	command := &cobra.Command{
		Use:   "events ID",
		Short: "Print what a container uses, and its kills for want of memory, until it stops",
		Example: `  redoubt events --stats web
  redoubt events --interval 500ms web`,
		SuggestFor: []string{"stats"},
		Args:       oneID,
		RunE: func(command *cobra.Command, args []string) error {
			if once {
				interval = 0
			}
			out := json.NewEncoder(command.OutOrStdout())
			return c.runtime.Events(args[0], interval, func(e oci.Event) error { return out.Encode(e) })
		},
	}
	command.Flags().BoolVar(&once, "stats", false, "print its use once")
	command.Flags().Func("interval", "`time` between reports, in seconds or with a unit (default: 5)", func(text string) (err error) {
		if interval, err = time.ParseDuration(text); err != nil {
			interval, err = time.ParseDuration(text + "s")
		}
		if err != nil || interval <= 0 {
			return errors.New("use a time above 0, such as 5 or 500ms")
		}
		return nil
	})
	return command
}
