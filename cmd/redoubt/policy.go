package main

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/survey"
)

// statusWarned is that of a check that has warnings.
const statusWarned = 1

func (c *cli) policy() *cobra.Command {
	command := &cobra.Command{
		Use:     "policy",
		Short:   "Explain what a policy or a bundle exposes",
		Example: "  redoubt policy check ~/.config/redoubt/agent.toml",
		Args:    noArguments,
		RunE:    func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(c.checkPolicy())
	return command
}

func (c *cli) checkPolicy() *cobra.Command {
	var bundle string
	var asJSON bool
	command := &cobra.Command{
		Use:   "check [flags] [FILE...]",
		Short: "Explain what a sandbox would be given, and warn of what is unwise",
		Long: `Explain what a sandbox would be given, and warn of what is unwise.

The sandbox is that of "redoubt do" in the current folder, or of a bundle, under
the policies in the files. Nothing is run. The status is 1 if there are warnings.`,
		Example: `  redoubt policy check ~/.config/redoubt/agent.toml
  redoubt policy check --bundle ./bundle --json`,
		RunE: func(command *cobra.Command, files []string) (err error) {
			for _, path := range files {
				if info, err := os.Stat(path); err == nil && info.IsDir() && bundle == "" {
					bundle = path
				} else {
					c.runtime.Policies = append(c.runtime.Policies, path)
				}
			}
			var report *survey.Exposure
			if bundle == "" {
				report, err = survey.ExplainDo(&c.runtime.Flags)
			} else {
				report, err = c.runtime.ExplainBundle(bundle)
			}
			if err != nil {
				return err
			}
			if asJSON {
				text, _ := json.MarshalIndent(report, "", "  ") // Its numbers are finite.
				_, err = command.OutOrStdout().Write(append(escape.JSON(text), '\n'))
			} else {
				err = report.Print(command.OutOrStdout())
			}
			if err == nil && len(report.Warnings) > 0 {
				c.status = statusWarned
			}
			return err
		},
	}
	command.Flags().StringVarP(&bundle, "bundle", "b", "", "check the OCI bundle in a `folder`")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
