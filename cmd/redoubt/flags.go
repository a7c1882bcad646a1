package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func (c *cli) addGlobalFlags(flags *pflag.FlagSet) {
	r := &c.runtime
	flags.StringVar(&r.StateDir, "root", "", "`folder` for the state of containers (default: /run/redoubt, or $XDG_RUNTIME_DIR/redoubt)")
	flags.StringVar(&r.Platform, "platform", "", "`name` of the way to trap syscalls: systrap, ptrace or kvm (default: systrap where it can run)")
	flags.BoolVar(&r.NoSyscallPatching, "systrap-disable-syscall-patching", false, "leave the guest's code as it is, at a cost in speed")
	flags.StringVar(&r.Network, "network", "", "`mode` of a container's network: sandbox, host or none (default: sandbox)")
	flags.StringVar(&r.Overlay, "overlay2", "", "`mounts` whose changes stay in memory: none, root:memory or all:memory (default: none)")
	flags.StringVar(&r.FileAccess, "file-access", "", "`mode` of caching the root: exclusive or shared (default: exclusive)")
	flags.StringVar(&r.FileAccessMounts, "file-access-mounts", "", "`mode` of caching bind mounts: exclusive or shared (default: shared)")
	flags.StringVar(&r.HostUDS, "host-uds", "", "`use` of the host's Unix sockets: none, open, create or all (default: none)")
	flags.BoolVar(&r.IgnoreCgroups, "ignore-cgroups", false, "put the container in no cgroup of the host's")
	flags.BoolVar(&r.SystemdCgroup, "systemd-cgroup", false, "make cgroups through systemd")
	flags.VarPF((*boolOrAuto)(&r.Rootless), "rootless", "", "give a new network namespace the caller's network, as for an ordinary user").NoOptDefVal = "true"
	flags.StringArrayVar(&r.Policies, "policy", nil, "take rules for files, hosts and limits from a TOML `file`; may be repeated")
	flags.StringVar(&r.AuditLog, "audit-log", "", "append what the sandbox changes, asks for and is denied to `file`, as JSON lines")
	c.addTraceFlags(flags)
	flags.BoolVar(&r.Debug, "debug", false, "log a start-up timeline, and the syscalls that are not supported")
	flags.StringVar(&r.DebugLog, "debug-log", "", "append the sandbox's log to `file`, or with a final slash to a new one in a folder")
	flags.StringVar(&r.DebugLogFormat, "debug-log-format", "", "`format` of --debug-log: text or json")
	flags.StringVar(&r.PanicLog, "panic-log", "", "append the sandbox's log, with any report of a crash, to `file` if there is no --debug-log")
	c.addLogFlags(flags)
}

func (c *cli) addLogFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.runtime.Log, "log", "", "append errors and notices to `file`, for an engine")
	flags.StringVar(&c.runtime.LogFormat, "log-format", "", "`format` of --log: text or json")
}

// findLog reads the log's flags from a command line that failed before it came to them.
func (c *cli) findLog(args []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	c.addLogFlags(flags)
	_ = flags.Parse(args) // The first error is the one to report.
}

// checkGlobalFlags finds the mistakes in flags that are kept for a later command.
func checkGlobalFlags(args []string) error {
	var trial cli
	root := trial.commands()
	if err := root.ParseFlags(doubleDashes(root, args)); err != nil {
		return fmt.Errorf("%w%s", err, flagHint(root, err))
	} else if rest := root.Flags().Args(); len(rest) > 0 {
		return fmt.Errorf("%q is not a flag", rest[0])
	}
	return trial.prepare(root, nil)
}

// boolOrAuto is runc's kind of boolean. What "auto" asks for is found out anyway.
type boolOrAuto bool

func (b *boolOrAuto) String() string { return strconv.FormatBool(bool(*b)) }
func (b *boolOrAuto) Type() string   { return "bool" }

func (b *boolOrAuto) Set(text string) error {
	value, err := strconv.ParseBool(text)
	if err != nil && text != "auto" {
		return errors.New("use true, false or auto")
	}
	*b = boolOrAuto(value)
	return nil
}

func listFlags() *cobra.Command {
	return &cobra.Command{
		Use:   "flags",
		Short: "List the global flags",
		Example: `  redoubt flags
  redoubt flags | grep log`,
		Args: noArguments,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprint(command.OutOrStdout(), command.Root().PersistentFlags().FlagUsagesWrapped(terminalWidth()))
		},
	}
}

// doubleDashes rewrites -name as --name, because engines call a runtime as they
// call runsc, whose flags take either. It leaves a guest's arguments alone.
func doubleDashes(command *cobra.Command, args []string) []string {
	args = slices.Clone(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		if !strings.HasPrefix(arg, "-") {
			if command.Name() == "do" || command.Name() == "exec" {
				break
			}
			if at := slices.IndexFunc(command.Commands(), func(sub *cobra.Command) bool { return sub.Name() == arg }); at >= 0 {
				command = command.Commands()[at]
			}
			continue
		}
		name, _, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		flag := command.Flag(name)
		if len(name) == 1 {
			flag = command.Flags().ShorthandLookup(name)
		} else if len(name) > 1 && !strings.HasPrefix(arg, "--") {
			args[i] = "-" + arg
		}
		if flag != nil && flag.NoOptDefVal == "" && !hasValue {
			i++ // The next argument is the flag's value.
		}
	}
	return args
}
