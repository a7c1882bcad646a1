package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

// onID makes a command that takes a container and no flag.
func onID(name, short string, do func(id string) error) *cobra.Command {
	return &cobra.Command{
		Use:     name + " ID",
		Short:   short,
		Example: "  redoubt " + name + " web",
		Args:    oneID,
		RunE:    func(_ *cobra.Command, args []string) error { return do(args[0]) },
	}
}

func (c *cli) start() *cobra.Command {
	return onID("start", "Let a created container run its program", c.runtime.Start)
}

func (c *cli) pause() *cobra.Command {
	return onID("pause", "Stop every process of a container", c.runtime.Pause)
}

func (c *cli) resume() *cobra.Command {
	return onID("resume", "Let a paused container go on", c.runtime.Resume)
}

func (c *cli) kill() *cobra.Command {
	var options oci.KillOptions
	signal := unix.SIGTERM
	command := &cobra.Command{
		Use:   "kill ID [SIGNAL]",
		Short: "Send a signal, by default SIGTERM, to a container's first process",
		Example: `  redoubt kill web
  redoubt kill --all web KILL`,
		SuggestFor: []string{"stop"},
		Args: func(command *cobra.Command, args []string) error {
			known := true
			if len(args) == 2 {
				signal, known = parseSignal(args[1])
			}
			switch {
			case len(args) < 1 || len(args) > 2:
				return misused(command, "kill needs a container ID, and at most a signal")
			case !known:
				return misused(command, "there is no signal %q", args[1])
			case options.PID < 0 || options.PID != 0 && options.All:
				return misused(command, "--pid needs a positive number, and excludes --all")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return c.runtime.Kill(args[0], signal, options) },
	}
	command.Flags().BoolVarP(&options.All, "all", "a", false, "signal every process of the container")
	command.Flags().Int32Var(&options.PID, "pid", 0, "signal the process that has this `PID` in the container")
	return command
}

// parseSignal takes a number, or a name with or without SIG.
func parseSignal(text string) (signal unix.Signal, known bool) {
	const firstRealtime, last = 34, 64 // as libc counts them
	if n, err := strconv.Atoi(text); err == nil {
		return unix.Signal(n), n >= 0 && n <= last
	}
	name := "SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")
	for prefix, base := range map[string]int{"SIGRTMIN": firstRealtime, "SIGRTMAX": last} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			offset, err := strconv.Atoi(rest)
			return unix.Signal(base + offset), (err == nil || rest == "") && base+offset >= firstRealtime && base+offset <= last
		}
	}
	signal = unix.SignalNum(name)
	return signal, signal != 0
}

func (c *cli) wait() *cobra.Command {
	var pid, rootPID int32
	command := &cobra.Command{
		Use:   "wait ID",
		Short: "Wait for a container to stop, and print its exit status",
		Example: `  redoubt wait web
  redoubt wait --pid 7 web`,
		Args: oneID,
		RunE: func(command *cobra.Command, args []string) error {
			if pid > 0 && rootPID > 0 {
				return misused(command, "--pid excludes --rootpid")
			}
			status, err := c.runtime.Wait(args[0], max(pid, rootPID, 0), rootPID > 0)
			if err != nil {
				return err
			}
			return json.NewEncoder(command.OutOrStdout()).Encode(struct {
				ID     string `json:"id"`
				Status int    `json:"exitStatus"`
			}{args[0], status})
		},
	}
	command.Flags().Int32Var(&pid, "pid", 0, "wait instead for the process that has this `PID` in the container")
	command.Flags().Int32Var(&rootPID, "rootpid", 0, "the same as --pid, for the first container of a sandbox")
	return command
}

func (c *cli) delete() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "delete ID...",
		Short: "Remove containers",
		Example: `  redoubt delete web db
  redoubt delete --force box`,
		SuggestFor: []string{"rm", "remove"},
		Args: func(command *cobra.Command, ids []string) error {
			if len(ids) == 0 {
				return misused(command, "delete needs a container ID")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, ids []string) (err error) {
			for _, id := range ids {
				err = errors.Join(err, c.runtime.Delete(id, force))
			}
			return err
		},
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "kill it if it runs, and succeed if it does not exist")
	return command
}

func (c *cli) portForward() *cobra.Command {
	var stream string
	var first, second *uint32
	command := &cobra.Command{
		Use:   "port-forward ID [LOCAL_PORT:]PORT",
		Short: "Relay connections to a TCP port on a container's loopback",
		Example: `  redoubt port-forward web 8080:80
  redoubt port-forward --stream /run/client.sock web 80`,
		Args: func(command *cobra.Command, args []string) (err error) {
			if len(args) != 2 {
				return misused(command, "port-forward needs a container ID and a port")
			}
			switch first, second, err = parsePair(args[1], 16); {
			case err == nil && *cmp.Or(second, first) == 0:
				return misused(command, "nothing listens on port 0; name the container's port")
			case err != nil || (stream == "") == (second == nil):
				return misused(command, "%q is not LOCAL_PORT:PORT, or with --stream, PORT", args[1])
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error {
			if stream != "" {
				return c.runtime.ForwardStream(args[0], stream, uint16(*first))
			}
			return c.runtime.ForwardPort(args[0], uint16(*first), uint16(*second), func(address string) {
				fmt.Fprintf(command.OutOrStdout(), "forwarding %s to port %d\n", address, *second)
			})
		},
	}
	command.Flags().StringVar(&stream, "stream", "", "relay one connection, which is made to the Unix socket at `path`")
	return command
}
