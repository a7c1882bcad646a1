package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func (c *cli) debug() *cobra.Command {
	var files oci.Profiles
	var duration time.Duration
	var stacks bool
	command := &cobra.Command{
		Use:   "debug [flags] ID",
		Short: "Profile the Sentry of a running container",
		Example: `  redoubt debug --profile-cpu cpu.prof --duration 10s web
  go tool pprof -top cpu.prof`,
		Args: oneID,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if !stacks && files == (oci.Profiles{}) {
				return misused(command, "give --stacks, --profile-cpu, --profile-heap, --profile-mutex or --profile-block")
			} else if duration < 0 {
				return misused(command, "--duration is below 0")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if stacks {
				text, err := c.runtime.Stacks(args[0])
				if err != nil {
					return err
				}
				fmt.Fprint(command.OutOrStdout(), escape.Text(string(text)))
			}
			return c.runtime.Profile(args[0], files, duration)
		},
	}
	flags := command.Flags()
	flags.StringVar(&files.CPU, "profile-cpu", "", "write where it spends processor time to `file`")
	flags.StringVar(&files.Heap, "profile-heap", "", "write what it allocates, and still holds, to `file`")
	flags.StringVar(&files.Mutex, "profile-mutex", "", "write which locks it waits for to `file`")
	flags.StringVar(&files.Block, "profile-block", "", "write where its goroutines sleep to `file`")
	flags.DurationVar(&duration, "duration", 10*time.Second, "`time` to measure for")
	flags.BoolVar(&stacks, "stacks", false, "print the stacks of its goroutines")
	return command
}
