package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/sandbox/study"
)

// addWorkloadFlags is for the commands that study a program, which follows `--`.
func addWorkloadFlags(flags *pflag.FlagSet, do *study.Program, client *study.ClientOptions) {
	addRuleFlags(flags, &do.Rules)
	flags.SetInterspersed(true)
	flags.StringVar(&client.Script, "client", "", "for a server: a shell `script` to run in its sandbox, untraced; then the server is stopped")
	flags.StringVar(&client.After, "client-after", "listen", "start the client after the server's first call of this `syscall`")
	flags.StringVar(&client.Stop, "stop", "TERM", "the `signal` that stops the server after the client")
}

func addReportFlags(flags *pflag.FlagSet, o *study.ReportOptions, formats string) {
	flags.StringVar(&o.Format, "format", "table", "`format` of the report: "+formats)
	flags.StringVarP(&o.Output, "output", "o", "", "write the report to `file`")
}

func needsClient(command *cobra.Command) error {
	if flags := command.Flags(); !flags.Changed("client") && (flags.Changed("client-after") || flags.Changed("stop")) {
		return misused(command, "--client-after and --stop need --client")
	}
	return nil
}

func (c *cli) surface() *cobra.Command {
	var (
		do     study.Program
		client study.ClientOptions
		report study.ReportOptions
	)
	command := &cobra.Command{
		Use:   "surface [flags] (FILE | -- PROGRAM [ARGUMENT...])",
		Short: "Report all that a program asks of the kernel",
		Long: `Report all that a program asks of the kernel: syscalls, their codes, and the
paths in /proc, /sys and /dev.

FILE is a trace, a report in JSON, or - for standard input. A program runs as
under do. Its output goes to standard error, unless the report has a file.`,
		Example: `  redoubt surface -- python3 -c 'print(1)'
  redoubt surface --format html -o page.html trace.jsonl
  redoubt surface --format seccomp -o redis.json --client 'redis-cli ping' -- redis-server`,
		Args: func(command *cobra.Command, args []string) error {
			if err := needsClient(command); err != nil {
				return err
			}
			switch dash := command.ArgsLenAtDash(); {
			case dash == 0 && len(args) > 0:
				do.Args = args
			case dash < 0 && len(args) > 1:
				return misused(command, "surface needs one trace file, or -- and a program%s", commandHint(command, args[0]))
			case dash >= 0 || len(args) == 0:
				return misused(command, "surface needs one trace file, or -- and a program")
			case len(do.Rules) > 0 || client.Script != "" || c.studies():
				return misused(command, "a trace file takes no flag but --format, --output and --platform; to run a program, put -- before it")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if do.Args == nil {
				return study.SurfaceOfFile(&c.runtime.Flags, args[0], report)
			}
			if c.status, err = study.Surface(&c.runtime.Flags, do, client, report); err != nil && c.status == 0 {
				c.status = statusDoFailed
			}
			return err
		},
	}
	addWorkloadFlags(command.Flags(), &do, &client)
	addReportFlags(command.Flags(), &report, "table, json, csv, seccomp or html")
	command.AddCommand(c.surfaceDiff())
	return command
}

func (c *cli) surfaceDiff() *cobra.Command {
	var report study.ReportOptions
	var exitCode bool
	command := &cobra.Command{
		Use:   "diff [flags] A B",
		Short: "Compare two traces, or reports in JSON",
		Example: `  redoubt surface diff old.jsonl new.jsonl
  redoubt surface diff --exit-code --format json reviewed.json new.jsonl`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 2 {
				return misused(command, "surface diff needs two files, and got %d", len(args))
			} else if c.studies() {
				return misused(command, "--trace, --trace-only, --deny and --fake act on a program, and surface diff runs none")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error {
			differs, err := study.DiffSurfaces(&c.runtime.Flags, args[0], args[1], report)
			if err == nil && differs && exitCode {
				c.status = 1
			}
			return err
		},
	}
	addReportFlags(command.Flags(), &report, "table, json or csv")
	command.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if one run did something that the other never did")
	return command
}
