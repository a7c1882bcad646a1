package oci

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hooks"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// Start lets a created container run its program.
func (r *Runtime) Start(id string) error {
	return r.with("start", id, func(c *state.Container) error {
		if err := expect(c, specs.StateCreated); err != nil {
			return err
		}
		return r.start(c, func() error {
			if err := alive(c); err != nil {
				return err
			}
			if c.LateStreams {
				if err := monitor.SendStreams(c); err != nil {
					return err
				}
			}
			return ask(c, func(client *boot.Client) error {
				if err := attachLateNetwork(c, client); err != nil {
					return err
				}
				return client.Start(c.ID)
			})
		})
	})
}

// start calls release between the hooks that go around it. It has the container's
// lock until then, so of several callers only one runs them.
func (r *Runtime) start(c *state.Container, release func() error) error {
	err := c.Change(func() error {
		if c.Reached == specs.StateRunning || c.Reached == state.Paused {
			return expect(c, specs.StateCreated)
		}
		if err := runStartHooks(c); err != nil {
			// The specification has the container stop.
			return errors.Join(err, kill(c))
		}
		err := release()
		c.Reached = specs.StateRunning
		return err
	})
	if err == nil && c.Hooks != nil {
		hooks.RunAll("poststart", shielded(c, c.Hooks.Poststart), c.Describe(specs.StateRunning), r.warn)
	}
	return err
}

func runStartHooks(c *state.Container) error {
	if c.Hooks == nil {
		return nil
	}
	for i, hook := range c.Hooks.StartContainer {
		var output hooks.Output
		if err := hooks.Explain("startContainer", i, hook, runInside(c, hook, &output), &output); err != nil {
			return err
		}
	}
	return nil
}

// runInside runs a hook as a process of the container, whose program has not begun.
func runInside(c *state.Container, hook specs.Hook, output *hooks.Output) error {
	spec := *c.Process
	// Exec takes one name for the file and for argv[0].
	spec.Args = append([]string{hook.Path}, hook.Args[min(1, len(hook.Args)):]...)
	if len(hook.Env) > 0 {
		spec.Env = hook.Env
	}
	process, err := bundle.Process(&spec)
	if err == nil && c.Policy != nil {
		err = network.SetVariables(c.Policy.Network, &process)
	}
	if err != nil {
		return err
	}
	description, err := json.Marshal(c.Describe(specs.StateCreated))
	if err != nil {
		return err
	}
	input, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer input.Close()
	go func() {
		defer feed.Close()
		_, _ = feed.Write(description) // A hook need not read it.
	}()
	printed, out, err := os.Pipe()
	if err != nil {
		return err
	}
	defer printed.Close()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(output, printed)
	}()
	defer func() {
		out.Close()
		_ = printed.SetReadDeadline(time.Now().Add(hooks.OutputPatience))
		<-copied
	}()

	return ask(c, func(client *boot.Client) error {
		pid, err := client.Exec(c.ID, &process, boot.Streams{Standard: [3]int{int(input.Fd()), int(out.Fd()), int(out.Fd())}})
		if err != nil {
			return err
		}
		inTime := func() bool { return true }
		if hook.Timeout != nil {
			inTime = time.AfterFunc(hooks.Timeout(hook), client.Close).Stop
		}
		switch exit, err := client.Wait(c.ID, pid); {
		case !inTime():
			return hooks.ErrTimeout
		case err == nil && exit.Status != 0:
			return fmt.Errorf("exit status %d", exit.Status)
		default:
			return err
		}
	})
}
