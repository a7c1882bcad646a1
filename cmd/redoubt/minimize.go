package main

import (
	"os"
	"runtime"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/sandbox/study"
)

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
		Args: func(command *cobra.Command, args []string) error {
			if command.ArgsLenAtDash() != 0 || len(args) == 0 {
				return misused(command, "minimize needs -- and a program")
			} else if o.Jobs < 1 || o.Runs < 1 || o.Timeout < 0 {
				return misused(command, "--jobs, --runs and --trial-timeout must be above 0")
			}
			return needsClient(command)
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			o.Args = args
			if o.SurfaceFlags, err = givenFlags(command, own); err == nil {
				c.status, err = study.Minimize(&c.runtime.Flags, o)
			}
			return err
		},
	}
	own.StringVar(&o.Check, "check", "", "a shell `script`, run on the host, that succeeds if a trial's output is good")
	own.StringVar(&o.Input, "input", "", "give each trial this `file` as its standard input")
	own.IntVarP(&o.Jobs, "jobs", "j", runtime.GOMAXPROCS(0), "`number` of trials side by side (default: one for each processor)")
	own.Lookup("jobs").DefValue = "0" // A man page must not depend on the machine that made it.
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
