package oci

import (
	"fmt"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// Run creates and starts a container. Unless it detaches, this process is the
// monitor, and the results are those of Do.
func (r *Runtime) Run(id string, options CreateOptions) (status int, err error) {
	if options.Detach {
		if err = r.Create(id, options); err != nil {
			return 0, err
		}
		if err = r.Start(id); err != nil {
			_ = r.Delete(id, true) // The first error is the one to tell.
		}
		return 0, err
	}
	if err := state.CheckID(id); err != nil {
		return 0, err
	}
	log, err := r.OpenLog(id)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	m, err := monitor.New(r.Monitor(), log)
	if err != nil {
		return 0, err
	}
	m.Anticipate()
	c, err := r.begin(id, options)
	if err != nil {
		m.Close()
		return 0, err
	}
	status, err = c.run(m)
	if err != nil || !options.Keep {
		c.undo()
	}
	return status, err
}

func (c *creation) run(m *monitor.Monitor) (status int, err error) {
	defer m.Close()
	if err := c.join(m, c.bundle.Spec.Process.Terminal); err != nil {
		return 0, fmt.Errorf("bundle %s: %w", c.bundle.Dir, err)
	}
	auditLog, err := c.OpenAuditLog(m.Streams)
	if err != nil {
		return 0, err
	}
	m.KeepLog(auditLog)
	if err := c.KeepTrace(m, c.container.ID, c.bundle.Files); err != nil {
		return 0, err
	}
	// A process cannot change all its threads' namespaces, so one thread stands for the container.
	pid := os.Getpid()
	var thread *namespace.Thread
	if len(c.namespaces.entered) > 0 {
		if thread, err = namespace.Enter(c.namespaces.entered); err != nil {
			return 0, err
		}
		defer thread.Close()
		pid = thread.ID
	}
	if err := c.runHooks(pid, thread); err != nil {
		return 0, err
	}
	container := c.describe(pid)
	container.Prepare = c.place
	container.Adopt = func(pid int) error { return c.container.Cgroup.Add(pid) }
	if err := m.Create(container, c.container); err != nil {
		return boot.ProgramStatus(err), err
	}
	if err := writePID(c.PIDFile, os.Getpid()); err != nil {
		return 0, err
	}
	if c.container.Hooks != nil {
		if err := c.reach(specs.StateCreated, pid); err != nil {
			return 0, err
		}
	}
	err = c.start(c.container, func() error {
		c.container.PID, c.container.Namespaces = pid, c.namespaces.identify(pid)
		return m.Start()
	})
	if err != nil {
		return 0, err
	}
	exit, err := m.Wait()
	return int(exit.Status), err
}
