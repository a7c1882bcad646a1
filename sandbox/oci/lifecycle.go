package oci

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hooks"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// stopPatience is how long a container may take to end after SIGKILL, before its
// host processes are killed.
const stopPatience = 3 * time.Second

// expect fails unless a container has a status.
func expect(c *state.Container, wanted specs.ContainerState) error {
	switch status := c.Status(); status {
	case wanted:
		return nil
	case specs.StateStopped:
		return fmt.Errorf("%w: it has stopped", boot.ErrNotRunning)
	default:
		return fmt.Errorf("it is %s, not %s", status, wanted)
	}
}

// alive fails unless a container has a guest.
func alive(c *state.Container) error {
	switch c.Status() {
	case specs.StateStopped:
		return boot.ErrNotRunning
	case specs.StateCreating:
		return errors.New("it is still being created")
	}
	return nil
}

// KillOptions say who gets a signal, if not the first process.
type KillOptions struct {
	All bool
	PID int32
}

// Kill sends a signal. After SIGKILL to the first process, the container has stopped.
func (r *Runtime) Kill(id string, signal unix.Signal, options KillOptions) error {
	return r.with("kill", id, func(c *state.Container) error {
		target := boot.ToProcess
		if options.All {
			target = boot.ToAll
		}
		var err error
		if signal == unix.SIGKILL && options.PID == 0 {
			if err = alive(c); err == nil {
				err = kill(c)
			}
		} else {
			err = ask(c, func(client *boot.Client) error { return client.Signal(id, target, boot.PID(options.PID), signal) })
		}
		// Engines send this to clear up after a container that has exited.
		if options.All && errors.Is(err, boot.ErrNotRunning) {
			return nil
		}
		return err
	})
}

// kill returns once a container has stopped. Its monitor gets the chance to give
// back what it holds, but a Sentry that does not answer cannot keep it alive.
func kill(c *state.Container) error {
	if c.AdHoc {
		// Its monitor outlives its Sentry, and has a workspace and ports to give back.
		defer c.AwaitMonitor(stopPatience)
	}
	if c.Status() == specs.StateCreating {
		return c.Life.Kill()
	}
	if client, err := monitor.Dial(c); err == nil {
		defer client.Close()
		go func() { _ = client.Signal(c.ID, boot.ToAll, 0, unix.SIGKILL) }()
	}
	if c.Life.EndsWithin(stopPatience) {
		return nil
	}
	return c.Life.Kill()
}

// Pause stops every process of a running container.
func (r *Runtime) Pause(id string) error {
	return r.move("pause", id, specs.StateRunning, state.Paused, (*boot.Client).Pause)
}

// Resume undoes Pause.
func (r *Runtime) Resume(id string) error {
	return r.move("resume", id, state.Paused, specs.StateRunning, (*boot.Client).Resume)
}

func (r *Runtime) move(command, id string, from, to specs.ContainerState, call func(*boot.Client, string) error) error {
	return r.with(command, id, func(c *state.Container) error {
		return c.Change(func() error {
			if err := expect(c, from); err != nil {
				return err
			}
			c.Reached = to
			return ask(c, func(client *boot.Client) error { return call(client, id) })
		})
	})
}

// Wait returns the exit status of a container, or of its process pid if that is not 0.
// With inSandbox, pid is as the sandbox's first container sees it.
func (r *Runtime) Wait(id string, pid int32, inSandbox bool) (status int, err error) {
	err = r.with("wait for", id, func(c *state.Container) (err error) {
		switch {
		case inSandbox && c.Sandbox != "":
			return errors.New("the first container of its pod has no PIDs for its processes; use --pid")
		case pid != 0:
			return ask(c, func(client *boot.Client) error {
				exit, err := client.Wait(id, boot.PID(pid))
				status = int(exit.Status)
				return err
			})
		case c.Status() == specs.StateCreating:
			return alive(c)
		}
		status, err = c.AwaitExit()
		return err
	})
	return status, err
}

// Delete removes a container that has stopped, or has not started. With force it first
// kills one that runs, and accepts one that is damaged or does not exist.
func (r *Runtime) Delete(id string, force bool) error {
	err := r.with("delete", id, func(c *state.Container) error {
		stop := func() error {
			switch status := c.Status(); {
			case status == specs.StateStopped:
				if c.AdHoc {
					c.AwaitMonitor(stopPatience)
				}
				return nil
			case !force && status != specs.StateCreated:
				return fmt.Errorf("it is %s; use --force to kill it", status)
			}
			return kill(c)
		}
		var err error
		if !force && c.Status() == specs.StateCreated {
			err = c.Change(stop) // A `start` may be under way.
		} else {
			err = stop()
		}
		if err != nil {
			return err
		}
		return r.destroy(c)
	})
	switch {
	case errors.Is(err, state.ErrMissing) && force:
		return nil
	case errors.Is(err, state.ErrDamaged) && force:
		folder, err := state.Open(r.StateDir)
		if err == nil {
			err = folder.RemoveDamaged(id)
		}
		if err != nil {
			return fmt.Errorf("delete container %s: %w", id, err)
		}
		return nil
	case errors.Is(err, state.ErrDamaged):
		return fmt.Errorf("%w; use --force to remove it", err)
	}
	return err
}

// destroy undoes the creation of a container that has been killed, or has ended. If
// a step fails the record stays, so that it can be tried again.
func (r *Runtime) destroy(c *state.Container) error {
	seen := c.Life
	err := c.Remove(func() error {
		// A cgroup must be empty, and the record may name a newer process than the one that was killed.
		if c.Life.PID != os.Getpid() && (c.Cgroup != nil || c.Life != seen) {
			if err := c.Life.Kill(); err != nil {
				return err
			}
		}
		if c.Network != "" && !c.Exited() {
			if err := network.Restore(c.Network); err != nil && !errors.Is(err, os.ErrNotExist) {
				r.warn(err)
			}
		}
		return c.Cgroup.Destroy()
	})
	if err == nil && c.Hooks != nil {
		hooks.RunAll("poststop", shielded(c, c.Hooks.Poststop), c.Describe(specs.StateStopped), r.warn)
	}
	return err
}
