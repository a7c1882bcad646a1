package main

import (
	"os"
	"runtime"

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
		RunE: func(command *cobra.Command, args []string) (err error) {
			if err := needsClient(command); err != nil {
				return err
			}
			switch dash := command.ArgsLenAtDash(); {
			case dash == 0 && len(args) > 0:
				do.Args = args
				if c.status, err = study.Surface(&c.runtime.Flags, do, client, report); err != nil && c.status == 0 {
					c.status = statusDoFailed
				}
				return err
			case dash >= 0 || len(args) != 1:
				return misused(command, "surface needs one trace file, or -- and a program")
			case len(do.Rules) > 0 || client.Script != "" || c.studies():
				return misused(command, "a trace file takes no flag but --format, --output and --platform; to run a program, put -- before it")
			}
			return study.SurfaceOfFile(&c.runtime.Flags, args[0], report)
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
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 2 {
				return misused(command, "surface diff needs two files, and got %d", len(args))
			} else if c.studies() {
				return misused(command, "--trace, --trace-only, --deny and --fake act on a program, and surface diff runs none")
			}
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

func (c *cli) minimize() *cobra.Command {
	var o study.MinimizeOptions
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	command := &cobra.Command{
		Use:   "minimize [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Find the syscalls that a program can do without",
		Long: `Find the syscalls that a program can do without, by running it in fresh
sandboxes with each one denied or faked, and then with all of those at once.

A trial passes if it exits with 0 and prints what the unchanged program does.
--check replaces that comparison. It runs on the host, as you and unconfined,
with the trial's standard output as its input, and the paths of that and of
its standard error in $REDOUBT_STDOUT and $REDOUBT_STDERR.`,
		Example: `  redoubt minimize --input bench.sql -- sqlite3 test.db
  redoubt minimize --profile redis.json --client 'redis-benchmark -q -n 100 -t set' \
      --check 'grep -q "requests per second"' -- redis-server`,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if command.ArgsLenAtDash() != 0 || len(args) == 0 {
				return misused(command, "minimize needs -- and a program")
			} else if o.Jobs < 1 || o.Runs < 1 || o.Timeout < 0 {
				return misused(command, "--jobs, --runs and --trial-timeout must be above 0")
			} else if err := needsClient(command); err != nil {
				return err
			}
			o.Args = args
			if o.SurfaceFlags, err = givenFlags(command, own); err == nil {
				c.status, err = study.Minimize(&c.runtime.Flags, o)
			}
			return err
		},
	}
	own.StringVar(&o.Check, "check", "", "a shell `script`, run on the host, that succeeds if a trial's output is good")
	own.StringVar(&o.Input, "input", "", "give each trial this `file` as its standard input")
	own.IntVarP(&o.Jobs, "jobs", "j", runtime.GOMAXPROCS(0), "`number` of trials side by side")
	own.IntVar(&o.Runs, "runs", 3, "`number` of times that the unchanged program, and each combination, must pass")
	own.DurationVar(&o.Timeout, "trial-timeout", 0, "fail a trial after this `time` (default: 5 times the unchanged program's, and 3s)")
	own.StringVar(&o.CSV, "csv", "", "write the columns of Loupe's database to `file`")
	own.StringVar(&o.Profile, "profile", "", "write a seccomp profile to `file`")
	addWorkloadFlags(command.Flags(), &o.Program, new(study.ClientOptions))
	command.Flags().AddFlagSet(own)
	return command
}

// givenFlags are the flags of the command line, in order, but for some.
func givenFlags(command *cobra.Command, except *pflag.FlagSet) (given []string, err error) {
	_, args, err := command.Root().Find(doubleDashes(command.Root(), os.Args[1:]))
	if err != nil {
		return nil, err
	}
	err = command.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		if except.Lookup(flag.Name) == nil {
			given = append(given, "--"+flag.Name+"="+value)
		}
		return nil
	})
	return given, err
}
