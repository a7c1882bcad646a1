package boot

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/hostfile"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A process is one whose parent is outside the sandbox.
type process struct {
	container *container
	lifeline  *session
	guest     *kernel.Process
	pid       PID
	console   *console // nil if it has no terminal

	// command says that it is like one that a shell has started, and no init.
	command bool

	// idle says that it only waits, and dismissed that it was then asked to end.
	idle      bool
	dismissed atomic.Bool

	// stopKnown says that the host's side knows of a stop, and will send SIGCONT.
	stopKnown atomic.Bool

	done chan struct{}
	exit Exit // set before done is closed
}

// A launch is what sets a container's first process apart.
type launch struct {
	first bool

	// beforeFiles runs once the process has its terminal, and beforeLoad as its task.
	beforeFiles func(*process) error
	beforeLoad  func(*kernel.Task) error
}

// spawn takes the streams out of the request. A first process waits to be started.
func (c *container) spawn(lifeline *session, spec *Process, request *message, how launch) (_ *process, err error) {
	if len(spec.Args) == 0 && !spec.Idle {
		return nil, errors.New("there is no program to run")
	}
	creds, err := c.credentials(spec.Credentials)
	if err != nil {
		return nil, err
	}
	p := &process{container: c, lifeline: lifeline, command: how.first && !spec.Init && !spec.Idle, idle: spec.Idle, done: make(chan struct{})}
	context := vfs.NewContext(c.mounts.Root())
	var terminal *vfs.File
	if spec.Terminal != nil {
		if terminal, err = p.openConsole(context, creds, spec.Terminal, request); err != nil {
			return nil, fmt.Errorf("make a terminal in /dev/pts: %w", err)
		}
		defer terminal.Release()
		defer func() { p.console.begin(err == nil) }()
	}
	if how.first {
		if err := how.beforeFiles(p); err != nil {
			return nil, err
		}
	}
	context.SetUmask(spec.Umask)
	dir, err := context.Resolve(c.builder(), vfs.Path{Name: spec.Dir})
	if err == nil {
		err = context.Chdir(c.builder(), dir)
	}
	if err != nil {
		return nil, fmt.Errorf("working directory %s: %w", spec.Dir, err)
	}
	env := spec.Env
	if _, set := lookup(env, "HOME"); !set {
		env = append(env, "HOME="+home(c.builder(), context, spec.Credentials.RealUID))
	}
	limits := kernel.DefaultLimits()
	for resource, limit := range spec.Limits {
		if resource < 0 || resource >= len(limits) {
			return nil, fmt.Errorf("there is no resource limit %d", resource)
		}
		limits[resource] = limit
	}
	files, err := c.openStreams(creds, spec.Terminal, terminal, request)
	if err != nil {
		return nil, err
	}
	p.guest, err = c.kernel.Spawn(kernel.ProcessSpec{
		Credentials: creds, FS: context, Files: files, Limits: limits, Namespaces: c.namespaces,
		Container: c.group, Seccomp: c.filter, Held: how.first, Unprotected: p.command, Unobserved: spec.Unobserved || spec.Idle,
		Load: func(t *kernel.Task) (*kernel.Image, error) {
			if p.console != nil {
				p.console.master.Control(t.Process())
			}
			t.UpdateAttributes(func(a *kernel.Attributes) {
				a.Personality = kernel.Personality(spec.Personality)
				a.OOMAdjustment, a.LeastOOMAdjustment = int16(spec.OOMScoreAdj), int16(spec.OOMScoreAdj)
			})
			if how.first {
				if err := how.beforeLoad(t); err != nil {
					return nil, err
				}
			}
			if spec.Idle {
				return c.loadIdle(t)
			}
			return load(t, spec.Args, env)
		},
	})
	if err != nil {
		return nil, err
	}
	p.pid = PID(p.guest.ID().In(c.namespaces.PID))
	return p, nil
}

// openStreams takes descriptors out of the request in the order of Streams.list.
func (c *container) openStreams(owner *auth.Credentials, uses *Terminal, terminal *vfs.File, request *message) (*vfs.FDTable, error) {
	files := vfs.NewFDTable()
	for number := vfs.FD(0); number < 3 || len(request.fds) > 0; number++ {
		var file *vfs.File
		var err error
		if terminal != nil && number < 3 && uses.Streams[number] {
			file = terminal.Hold()
		} else if len(request.fds) == 0 {
			err = errMalformed
		} else if file, err = hostfile.New(c.vfs, caller{owner}, platform.HostFD(request.fds[0])); err == nil {
			request.takeFD()
		}
		if err == nil {
			err = files.InstallAt(number, file, false)
		}
		if err != nil {
			files.Release()
			return nil, fmt.Errorf("the program's descriptor %d: %w", number, err)
		}
	}
	return files, nil
}

func exitOf(p *kernel.Process, status unix.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Status: 128 + uint8(status.Signal()), Signal: status.Signal(), OOMKilled: p.OOMKilled()}
	}
	return Exit{Status: uint8(status.ExitStatus())}
}

// finish tells those who wait.
func (p *process) finish(status unix.WaitStatus) {
	if p.console != nil {
		p.console.end()
	}
	wrote := p.exit.Wrote
	if p.exit = exitOf(p.guest, status); p.dismissed.Load() {
		p.exit = Exit{}
	}
	p.exit.Wrote = wrote
	close(p.done)
}

// abandon kills and forgets a process, or a container, whose lifeline has closed.
func (p *process) abandon() {
	c := p.container
	p.guest.Kill()
	if p.console != nil {
		p.console.relay.Close() // Nobody may be reading it.
	}
	<-p.done
	if p == c.init {
		c.forget(c.id)
		return
	}
	c.life.Lock()
	defer c.life.Unlock()
	if c.execs[p.pid] == p {
		delete(c.execs, p.pid)
	}
}
