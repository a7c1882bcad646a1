package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func (c *cli) do() *cobra.Command {
	var options oci.DoOptions
	command := &cobra.Command{
		Use:   "do [flags] [--] PROGRAM [ARGUMENT...]",
		Short: "Run an installed program in a sandbox",
		Long: `Run an installed program in a sandbox.

It sees the system's folders and the current folder, but no home folders or
credentials, a clean environment and loopback only. Its writes are thrown away.`,
		Example: `  redoubt do -- make test
  redoubt do -- env DEBUG=1 python3 script.py`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if options.Args = args; len(args) == 0 {
				return errors.New("do needs a program, as in `redoubt do -- uname -a`")
			}
			c.status, err = c.runtime.Do(options)
			return err
		},
	}
	addDoFlags(command.Flags(), &options)
	return command
}

// addDoFlags is for every command that runs a program as `do` does.
func addDoFlags(flags *pflag.FlagSet, o *oci.DoOptions) {
	flags.SetInterspersed(false)
}
