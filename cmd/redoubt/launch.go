package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

// maxPreserved is more descriptors than a Sentry takes with a process.
const maxPreserved = 256

func addAttachmentFlags(flags *pflag.FlagSet, a *oci.Attachments) {
	a.Descriptors = map[int]int{}
	flags.StringVar(&a.PIDFile, "pid-file", "", "write to `file` the PID of the host process that stands for the program")
	flags.StringVar(&a.ConsoleSocket, "console-socket", "", "send the master of the terminal to the Unix socket at `path`")
	flags.Func("preserve-fds", "pass on this `number` of descriptors, from 3 up", func(text string) error {
		count, err := strconv.Atoi(text)
		if err != nil || count < 0 || count > maxPreserved {
			return fmt.Errorf("use a number up to %d", maxPreserved)
		}
		for fd := 3; fd < 3+count; fd++ {
			a.Descriptors[fd] = fd
		}
		return nil
	})
	flags.Func("pass-fd", "pass on a descriptor, as `HOST[:GUEST]`; may be repeated", func(text string) error {
		host, guest, err := parsePair(text, 31)
		if err != nil {
			return errors.New("use HOST or HOST:GUEST, both numbers")
		} else if guest == nil {
			guest = host
		}
		a.Descriptors[int(*guest)] = int(*host)
		return nil
	})
}

// parsePair reads "A" or "A:B", which are numbers of some bits.
func parsePair(text string, bits int) (first, second *uint32, err error) {
	parse := func(text string) *uint32 {
		n, bad := strconv.ParseUint(text, 10, bits)
		err = errors.Join(err, bad)
		return new(uint32(n))
	}
	a, b, both := strings.Cut(text, ":")
	if first = parse(a); both {
		second = parse(b)
	}
	return first, second, err
}

func (c *cli) addCreateFlags(flags *pflag.FlagSet, o *oci.CreateOptions) {
	flags.StringVarP(&o.Bundle, "bundle", "b", ".", "`folder` that holds config.json")
	flags.StringVar(&c.runtime.UserLog, "user-log", "", "append the sandbox's log to `file`, if there is no --debug-log or --panic-log")
	addAttachmentFlags(flags, &o.Attachments)
}

func (c *cli) create() *cobra.Command {
	var options oci.CreateOptions
	command := &cobra.Command{
		Use:   "create ID",
		Short: "Make a container from an OCI bundle, ready to start",
		Example: `  redoubt create --bundle ./bundle web
  redoubt start web`,
		Args: oneID,
		RunE: func(_ *cobra.Command, args []string) error { return c.runtime.Create(args[0], options) },
	}
	c.addCreateFlags(command.Flags(), &options)
	return command
}

func (c *cli) run() *cobra.Command {
	var options oci.CreateOptions
	command := &cobra.Command{
		Use:   "run ID",
		Short: "Run an OCI bundle until its process exits",
		Long: `Run an OCI bundle until its process exits.

A bundle is a folder with a config.json, which "redoubt spec" writes. ID is any name
for the new container. To run a program or an image, use "redoubt do".`,
		Example: `  redoubt run --bundle ./bundle web
  redoubt run --detach --bundle ./bundle web`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 1 {
				return misused(command, "run needs one container ID, and got %d (`redoubt do` runs a program or an image)", len(args))
			}
			return oneID(command, args)
		},
		RunE: func(_ *cobra.Command, args []string) (err error) {
			c.status, err = c.runtime.Run(args[0], options)
			return err
		},
	}
	c.addCreateFlags(command.Flags(), &options)
	command.Flags().BoolVarP(&options.Detach, "detach", "d", false, "return once the container has started")
	command.Flags().BoolVar(&options.Keep, "keep", false, "do not delete the container when it exits")
	return command
}

func (c *cli) exec() *cobra.Command {
	var options oci.ExecOptions
	command := &cobra.Command{
		Use:   "exec [flags] ID [--] [PROGRAM [ARGUMENT...]]",
		Short: "Run another process in a container",
		Long: `Run another process in a container.

ID is a container's, or the name of a sandbox that "redoubt do --name" started.`,
		Example: `  redoubt exec box -- make test
  redoubt exec --user 1000:1000 --cwd /tmp --env DEBUG=1 web -- sh`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				return misused(command, "exec needs a container ID")
			}
			if options.Args = args[1:]; len(options.Args) > 0 && options.Args[0] == "--" {
				options.Args = options.Args[1:]
			}
			if (len(options.Args) == 0) == (options.ProcessFile == "") {
				return misused(command, "exec needs either a program or --process")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) (err error) {
			c.status, err = c.runtime.Exec(args[0], options)
			return err
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	addAttachmentFlags(flags, &options.Attachments)
	flags.BoolVarP(&options.Detach, "detach", "d", false, "return once the process has started")
	flags.StringVar(&options.InternalPIDFile, "internal-pid-file", "", "write to `file` the PID that the process has in the container")
	flags.StringVarP(&options.ProcessFile, "process", "p", "", "`file` with the JSON of the process")
	flags.BoolVarP(&options.Terminal, "tty", "t", false, "give the process a terminal")
	flags.StringVar(&options.Dir, "cwd", "", "working `folder`")
	flags.StringArrayVarP(&options.Env, "env", "e", nil, "set `NAME=VALUE`; may be repeated")
	flags.StringArrayVarP(&options.Capabilities, "cap", "c", nil, "add a `capability`, such as CAP_NET_ADMIN; may be repeated")
	flags.BoolVar(&options.NoNewPrivileges, "no-new-privs", false, "keep set-user-ID programs from gaining privilege")
	flags.FuncP("user", "u", "run as `UID[:GID]`", func(text string) (err error) {
		if options.UID, options.GID, err = parsePair(text, 32); err != nil {
			return errors.New("use UID or UID:GID, both numbers")
		}
		return nil
	})
	flags.FuncP("additional-gids", "g", "add the groups with these `IDs`, separated by commas", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			gid, err := strconv.ParseUint(text, 10, 32)
			if err != nil {
				return errors.New("use numbers")
			}
			options.Groups = append(options.Groups, uint32(gid))
		}
		return nil
	})
	return command
}
