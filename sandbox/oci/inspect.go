package oci

import (
	"os"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// A Summary is a container's state, and what `list` adds to it.
type Summary struct {
	specs.State
	Created time.Time `json:"created"`

	Owner uint32 `json:"-"`
	// First says that it is the first container of its sandbox.
	First bool `json:"-"`
}

func summarize(c *state.Container) Summary {
	s := Summary{State: c.Describe(c.Status()), Created: c.Created, First: c.Sandbox == ""}
	if info, err := os.Stat(c.Path); err == nil {
		s.Owner = info.Sys().(*syscall.Stat_t).Uid
	}
	return s
}

// State describes a container.
func (r *Runtime) State(id string) (s Summary, err error) {
	err = r.with("state of", id, func(c *state.Container) error {
		s = summarize(c)
		return nil
	})
	return s, err
}

// List describes every container that it can read, and warns of the others.
func (r *Runtime) List() (all []Summary, err error) {
	folder, err := state.Open(r.StateDir)
	if err != nil {
		return nil, err
	}
	containers, unreadable, err := folder.List()
	for _, err := range unreadable {
		r.warn(err)
	}
	for _, c := range containers {
		all = append(all, summarize(c))
	}
	return all, err
}

// Processes lists a container's processes, as it sees them.
func (r *Runtime) Processes(id string) (all []boot.ProcessInfo, err error) {
	err = r.with("list the processes of", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) (err error) {
			all, err = client.Processes(id)
			return err
		})
	})
	return all, err
}

// HostPIDs lists a container's monitors. An engine looks these numbers up on the
// host, where the guest's own would name unrelated processes.
func (r *Runtime) HostPIDs(id string) ([]int, error) {
	pids := []int{}
	err := r.with("list the processes of", id, func(c *state.Container) error {
		if alive(c) != nil {
			return nil
		}
		pids = append(pids, c.PID)
		for _, exec := range c.Execs() {
			pids = append(pids, exec.PID)
		}
		return nil
	})
	return pids, err
}
