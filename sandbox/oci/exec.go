package oci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// ExecOptions are the flags and arguments of `exec`.
type ExecOptions struct {
	Attachments
	// InternalPIDFile gets the PID that the process has in the container.
	InternalPIDFile string
	Terminal        bool

	// ProcessFile describes the process. Without it, the fields that follow
	// change the description of the container's first process.
	ProcessFile string

	Args, Env, Capabilities []string
	Dir                     string
	UID, GID                *uint32
	Groups                  []uint32
	NoNewPrivileges         bool
}

func (o *ExecOptions) process(c *state.Container) (p *specs.Process, err error) {
	if o.ProcessFile != "" {
		if p, err = bundle.ReadProcess(o.ProcessFile); err == nil {
			p.Terminal = p.Terminal || o.Terminal
		}
		return p, err
	} else if c.Process == nil {
		return nil, errors.New("an older redoubt started it, and cannot add a process")
	}
	p = new(*c.Process)
	p.Args, p.Env, p.ConsoleSize = o.Args, slices.Concat(p.Env, o.Env), nil
	p.Terminal, p.NoNewPrivileges = o.Terminal || o.ConsoleSocket != "", p.NoNewPrivileges || o.NoNewPrivileges
	if o.Dir != "" {
		if p.Cwd = o.Dir; c.AdHoc {
			p.Env = slices.Insert(p.Env, len(c.Process.Env), "PWD="+o.Dir)
		}
	}
	if o.UID != nil {
		// The first process's groups are its own user's.
		p.User.UID, p.User.AdditionalGids = *o.UID, nil
	}
	if o.GID != nil {
		p.User.GID = *o.GID
	}
	p.User.AdditionalGids = slices.Concat(p.User.AdditionalGids, o.Groups)
	if len(o.Capabilities) > 0 {
		var sets specs.LinuxCapabilities
		if p.Capabilities != nil {
			sets = *p.Capabilities
		}
		for _, set := range []*[]string{&sets.Bounding, &sets.Permitted, &sets.Effective, &sets.Ambient} {
			*set = slices.Concat(*set, o.Capabilities)
		}
		p.Capabilities = &sets
	}
	return p, nil
}

// Exec adds a process to a container. Unless it detaches, it returns the process's status.
func (r *Runtime) Exec(id string, options ExecOptions) (status int, err error) {
	err = r.with("exec in", id, func(c *state.Container) error {
		if err := alive(c); err != nil {
			return err
		} else if c.Reached == state.Paused {
			return errors.New("it is paused; resume it first")
		}
		spec, err := options.process(c)
		if err != nil {
			return err
		}
		process, err := bundle.Process(spec)
		if err != nil {
			return err
		}
		if err := cmp.Or(r.applyPolicy(c, &process), options.checkTerminal(spec.Terminal), options.checkStreams(c)); err != nil {
			return err
		}
		log, err := r.OpenLog(id)
		if err != nil {
			return err
		}
		defer log.Close()
		if options.Detach {
			err = r.execDetached(c, spec, process, &options, log)
		} else {
			status, err = r.execHere(c, spec, process, &options, log)
		}
		if c.AdHoc && boot.ProgramStatus(err) != 0 {
			status = boot.ProgramStatus(err) // as under `do`
			return err
		}
		return forEngines(ended(err))
	})
	return status, err
}

func (r *Runtime) execDetached(c *state.Container, spec *specs.Process, process boot.Process, o *ExecOptions, log *logs.Log) error {
	handover, err := o.handOver(spec)
	if err != nil {
		return err
	}
	defer handover.close()
	d, err := monitor.Launch(monitor.Job{Options: r.Monitor(), Record: c.Path, Exec: &process, Terminal: spec.Terminal}, spec.Args, handover.streams, log, nil, nil)
	if err != nil {
		return err
	}
	defer d.Close()
	pid, err := d.Assign()
	if err != nil {
		return err
	}
	if err := writePID(o.InternalPIDFile, int(pid)); err != nil {
		return err
	}
	return handover.complete(d, o.PIDFile)
}

func (r *Runtime) execHere(c *state.Container, spec *specs.Process, process boot.Process, o *ExecOptions, log *logs.Log) (int, error) {
	m, err := monitor.New(r.Monitor(), log)
	if err != nil {
		return 0, err
	}
	defer m.Close()
	if err := o.join(m, spec.Terminal); err != nil {
		return 0, err
	}
	// As with runsc, a command that is typed at a terminal gets it unasked.
	if !spec.Terminal && o.ProcessFile == "" && m.Streams.Standard == [3]int{0, 1, 2} {
		if _, err := m.UseTerminal(false); err != nil {
			return 0, err
		}
	}
	remove, err := c.AddExec()
	if err != nil {
		return 0, fmt.Errorf("record the process: %w", err)
	}
	defer remove()
	pid, err := m.Exec(c, process)
	if err != nil {
		return 0, err
	}
	if err := errors.Join(writePID(o.InternalPIDFile, int(pid)), writePID(o.PIDFile, os.Getpid())); err != nil {
		return 0, err
	}
	exit, err := m.Wait()
	return int(exit.Status), err
}
