package main

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

func (c *cli) do() *cobra.Command {
	var options oci.DoOptions
	command := &cobra.Command{
		Use:   "do [flags] [--] PROGRAM [ARGUMENT...]",
		Short: "Run an installed program in a sandbox",
		Long: `Run an installed program in a sandbox.

It sees the system's folders and the current folder, but no home folders or
credentials, a clean environment and no network. Its writes are thrown away,
unless --workspace keeps those to the current folder for review.
The flags, or a file given with --policy, allow more or less.`,
		Example: `  redoubt do -- make test
  redoubt do --write build --allow-host pypi.org --timeout 10m -- python3 script.py`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if options.Args = args; len(args) == 0 {
				return errors.New("do needs a program, as in `redoubt do -- uname -a`")
			}
			c.status, err = c.runtime.Do(options)
			return err
		},
	}
	addDoFlags(command.Flags(), &options)
	addWorkspaceFlag(command.Flags(), &options)
	return command
}

// addDoFlags is for every command that runs a program as `do` does.
func addDoFlags(flags *pflag.FlagSet, o *oci.DoOptions) {
	flags.SetInterspersed(false)
	for _, setting := range policy.Settings() {
		if setting.List {
			setting.Usage += "; may be repeated"
		}
		// It is parsed later, because pflag's errors repeat the value, which may be a secret.
		flags.Func(setting.Name, setting.Usage, func(value string) error {
			o.Rules = append(o.Rules, oci.Rule{Setting: setting, Value: value})
			return nil
		})
	}
}
