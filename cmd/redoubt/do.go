package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/sandbox/detach"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

func (c *cli) do() *cobra.Command {
	var (
		config   = sandbox.Config{Messages: os.Stderr}
		rules    []setup.Rule
		detached bool
	)
	command := &cobra.Command{
		Use:   "do [flags] [--] PROGRAM [ARGUMENT...]",
		Short: "Run an installed program, or an image, in a sandbox",
		Long: `Run an installed program, or an image, in a sandbox.

It sees the system's folders and the current folder, but no home folders or
credentials, a clean environment and no network. Its writes are thrown away,
unless --workspace keeps those to the current folder for review.
The flags, or a file given with --policy, allow more or less.

With --image it sees that image in place of the system's folders. PROGRAM and its
arguments then replace the image's command, and may be left out.

With --name and --detach it runs no program, but stays alive for "redoubt exec"
until "redoubt delete --force".`,
		Example: `  redoubt do -- make test
  redoubt do --write build --allow-host pypi.org --timeout 10m -- python3 script.py
  redoubt do --image debian:12 -- cat /etc/os-release
  redoubt do --name box --detach --workspace fix`,
		RunE: func(_ *cobra.Command, args []string) error {
			runtime, err := c.configure(&config, rules)
			switch {
			case err != nil:
			case detached && config.Name == "":
				err = errors.New("--detach needs --name, by which `redoubt exec` finds the sandbox")
			case detached && (len(args) > 0 || config.Image.Entrypoint != nil):
				err = fmt.Errorf("--detach takes no program; start one afterwards, with `redoubt exec --detach %s -- PROGRAM`", config.Name)
			case detached:
				err = detach.Start(runtime, config)
			case len(args) == 0 && config.Image.Ref == "" && config.Name != "":
				err = errors.New("do needs a program, or --detach to wait for `redoubt exec`")
			case len(args) == 0 && config.Image.Ref == "":
				err = errors.New("do needs a program, as in `redoubt do -- uname -a`")
			default:
				c.status, err = runtime.DoWith(config, args)
			}
			return err
		},
	}
	flags := command.Flags()
	addRuleFlags(flags, &rules)
	addNameFlag(flags, &config.Workspace, "workspace", "keep the changes to the current folder in the workspace with this `name`")
	addNameFlag(flags, &config.Name, "name", "let exec, ps, trace and kill reach the sandbox by this `name`")
	flags.BoolVarP(&detached, "detach", "d", false, "run no program, and keep the sandbox alive in the background")
	addNameFlag(flags, &config.Image.Ref, "image", "run in an image: a registry's `reference`, oci:DIR or docker-archive:FILE")
	flags.StringVar(&config.Image.Pull, "pull", "", "`when` to ask the image's registry: missing, always or never (default: missing)")
	flags.StringVar(&config.Image.User, "user", "", "replace the image's user with `user[:group]`")
	flags.Func("entrypoint", "replace the image's entrypoint with a `program`, which may be empty", func(program string) error {
		config.Image.Entrypoint = &program
		return nil
	})
	return command
}

// addNameFlag refuses an empty value, so that an unset variable in a script does not
// throw the work away, or run it among the host's programs.
func addNameFlag[T ~string](flags *pflag.FlagSet, name *T, flag, usage string) {
	flags.Func(flag, usage, func(value string) error {
		if *name = T(value); value == "" {
			return errors.New("it needs a name")
		}
		return nil
	})
}

// addRuleFlags is for every command that runs a program as `do` does.
func addRuleFlags(flags *pflag.FlagSet, rules *[]setup.Rule) {
	flags.SetInterspersed(false)
	for _, setting := range policy.Settings() {
		if setting.List {
			setting.Usage += "; may be repeated"
		}
		// It is parsed later, because pflag's errors repeat the value, which may be a secret.
		flags.Func(setting.Name, setting.Usage, func(value string) error {
			*rules = append(*rules, setup.Rule{Setting: setting, Value: value})
			return nil
		})
	}
}

// configure hands the global flags and the rules to package sandbox.
func (c *cli) configure(config *sandbox.Config, rules []setup.Rule) (*sandbox.Runtime, error) {
	f, p := &c.runtime.Flags, &config.Policy
	if f.Network == "host" {
		return nil, setup.ErrHostNetwork
	}
	config.LoopbackOnly, config.AuditFile = f.Network == "none", f.AuditLog
	config.TraceFile, config.TraceOnly, config.Deny, config.Fake = f.Trace, f.TraceOnly, f.Deny, f.Fake
	lists := map[string]*[]string{
		"read": &p.Read, "write": &p.Write, "hide": &p.Hide, "env": &p.Env,
		"allow-host": &p.AllowHost, "add-host": &p.AddHost, "publish": &p.Publish, "secret": &p.Secret,
	}
	var parsed policy.Policy
	for _, rule := range rules {
		if list := lists[rule.Setting.Name]; rule.Setting.List {
			*list = append(*list, rule.Value)
		} else if err := rule.Setting.Set(&parsed, rule.Value, policy.Origin{}); err != nil {
			return nil, fmt.Errorf("--%w", err)
		}
	}
	l := parsed.Limits
	p.Files, p.Memory, p.CPUs, p.PIDs, p.Timeout = f.Policies, int64(l.Memory), l.CPUs, int(l.Tasks), l.Timeout
	r := &sandbox.Runtime{
		Platform: f.Platform, NoSyscallPatching: f.NoSyscallPatching, StateDir: f.StateDir,
		IgnoreCgroups: f.IgnoreCgroups, Strace: f.Strace, Debug: f.Debug,
	}
	r.DebugLog, r.DebugLogJSON = f.SandboxLog()
	return r, nil
}
