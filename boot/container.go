package boot

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/overlay"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/syscalls/observer"
)

// A container is what the Sentry holds for a Container.
type container struct {
	*sentry
	id    string
	first bool // its end is the sandbox's

	group *kernel.Container
	users *auth.UserNamespace
	// admin is the container's root, with every capability in its user namespace.
	admin  *auth.Credentials
	filter *seccomp.Filter
	store  *tmpfs.Store
	init   *process

	observer *observer.Observer
	traces   traceStreams

	// doomed says that all its processes are being killed from outside.
	doomed atomic.Bool

	// ending is closed when the first process has exited.
	ending chan struct{}

	// life is held to add a process, to change the phase and to take the container
	// apart. The rest is under it, and is gone once stopped is set.
	life             sync.Mutex
	started, stopped bool
	resources        Resources
	guarded          bool // a goroutine watches its memory
	execs            map[PID]*process
	namespaces       kernel.Namespaces
	held             []interface{ Release() }
	mounts           *vfs.MountNamespace
	host             *goferfs.Host
	changes          *tmpfs.Filesystem // mounted nowhere; it holds what overlays have changed
	workspace        *overlay.Filesystem
}

// newContainer takes the gofer's socket and the streams out of the request.
func (s *session) newContainer(config *Container, request *message) (*container, error) {
	if err := s.reserve(config.ID); err != nil {
		return nil, err
	}
	c := &container{sentry: s.sentry, id: config.ID, first: s == s.control, ending: make(chan struct{}), execs: map[PID]*process{}}
	if c.store = s.memory; !c.first {
		c.store = s.allMemory.Part()
	}
	c.group = s.kernel.NewContainer(c.store.Used)
	c.group.Lost = c.lossReporter(s.config.Platform)
	if err := c.create(s, config, request); err != nil {
		close(c.ending)
		c.dismantle()
		s.forget(c.id)
		return nil, err
	}
	s.enter(c)
	go c.await()
	return c, nil
}

func (c *container) create(s *session, config *Container, request *message) (err error) {
	if config.Seccomp != nil {
		if c.filter, err = seccomp.FromProfile(config.Seccomp, syscalls.Numbers()); err != nil {
			return err
		}
	}
	if err := c.limit(config.Resources); err != nil {
		return err
	}
	if err := c.makeNamespaces(config); err != nil {
		return err
	}
	if err := c.observe(config); err != nil {
		return err
	}
	if err := c.connectGofer(request.takeFD()); err != nil {
		return err
	}
	c.changes = tmpfs.New(c.vfs, tmpfs.Options{Store: c.store})
	t := &tree{container: c, root: c.builder()}
	if err := t.build(config); err != nil {
		return err
	}
	c.log.Debug("mounted the filesystems")

	c.init, err = c.spawn(s, &config.Process, request, launch{
		first: true,
		beforeFiles: func(p *process) error {
			if p.console != nil && config.Process.Init {
				if err := t.bindConsole(p.console.master); err != nil {
					return err
				}
			}
			return t.seal(config)
		},
		beforeLoad: func(task *kernel.Task) error { return c.setSysctls(task, config.Sysctls) },
	})
	if err == nil {
		c.log.Debug("loaded the program")
	}
	return err
}

func (c *container) connectGofer(socket int) error {
	client, err := gofer.NewClient(socket)
	if err != nil {
		unix.Close(socket)
		return err
	}
	c.log.Debug("the gofer is ready")
	if c.first {
		c.host = goferfs.NewHost(c.vfs, client, c.descriptors/2)
		c.firstGofer.Store(client)
		c.firstHost.Store(c.host)
	} else if first := c.firstHost.Load(); first != nil {
		c.host = first.Sibling(client)
	} else {
		client.Close()
		return errors.New("the sandbox has no first container")
	}
	return nil
}

func (c *container) notRunning() error {
	return failf(causeNotRunning, "container %s is not running", c.id)
}

func (c *container) phase() Phase {
	c.life.Lock()
	defer c.life.Unlock()
	return c.phaseLocked()
}

func (c *container) phaseLocked() Phase {
	switch {
	case c.stopped:
		return PhaseStopped
	case c.group.Paused():
		return PhasePaused
	case c.started:
		return PhaseRunning
	}
	return PhaseCreated
}

func (c *container) start() error {
	c.life.Lock()
	defer c.life.Unlock()
	if phase := c.phaseLocked(); phase != PhaseCreated {
		return fmt.Errorf("container %s is %s, and only one that is created can be started", c.id, phase)
	}
	c.started = true
	c.init.guest.Start()
	c.log.Debug("started the program")
	return nil
}

func (c *container) pause() error {
	switch phase := c.phase(); phase {
	case PhaseStopped:
		return c.notRunning()
	case PhasePaused:
		return fmt.Errorf("container %s is paused already", c.id)
	}
	c.group.Pause()
	return nil
}

func (c *container) resume() error {
	if phase := c.phase(); phase != PhasePaused {
		return fmt.Errorf("container %s is %s, not paused", c.id, phase)
	}
	c.group.Resume()
	return nil
}

func (c *container) exec(s *session, spec *Process, request *message) (*process, error) {
	c.life.Lock()
	defer c.life.Unlock()
	switch c.phaseLocked() {
	case PhaseStopped:
		return nil, c.notRunning()
	case PhasePaused:
		return nil, fmt.Errorf("container %s is paused; resume it first", c.id)
	}
	p, err := c.spawn(s, spec, request, launch{})
	if err != nil {
		return nil, err
	}
	c.execs[p.pid] = p
	go func() { p.finish(p.guest.Wait()) }()
	return p, nil
}

// await takes the container apart when its first process has exited.
func (c *container) await() {
	status := c.init.guest.Wait()
	close(c.ending)
	c.init.exit.Wrote = c.workspace != nil && c.workspace.Changed()
	if c.first {
		// The host frees the rest faster.
		c.stop()
		c.network.Flush()
		c.finish()
	} else {
		c.dismantle()
	}
	c.init.finish(status)
}

// stop ends every process.
func (c *container) stop() {
	c.life.Lock()
	c.stopped = true
	c.life.Unlock()
	c.group.End()
	c.traces.end()
}

// dismantle frees all that the container has. What another container has open of its
// files stays until that is closed.
func (c *container) dismantle() {
	c.stop()
	c.life.Lock()
	for _, held := range c.held {
		held.Release()
	}
	if c.host != nil {
		c.host.Close()
	}
	c.namespaces, c.held, c.mounts, c.host, c.changes, c.workspace = kernel.Namespaces{}, nil, nil, nil, nil, nil
	c.life.Unlock()
	go collect()
}

// collect runs the collector, which alone knows that nothing is left in a container's
// mounts. The second run takes what unmounting them has freed.
func collect() {
	runtime.GC()
	time.Sleep(time.Second)
	debug.FreeOSMemory()
}

// wait returns the end of a process, or for 0 of the container.
func (c *container) wait(pid PID) (Exit, error) {
	if p := c.spawned(pid); p != nil {
		<-p.done
		return p.exit, nil
	}
	guest, err := c.member(pid)
	if err != nil {
		return Exit{}, err
	}
	return exitOf(guest, guest.AwaitExit()), nil
}

// spawned returns the first process, or one of Exec, or else nil.
func (c *container) spawned(pid PID) *process {
	if pid == 0 || pid == c.init.pid {
		return c.init
	}
	c.life.Lock()
	defer c.life.Unlock()
	return c.execs[pid]
}

// member returns any process of the container.
func (c *container) member(pid PID) (*kernel.Process, error) {
	if p := c.init.guest.PIDNamespace().Process(kernel.PID(pid)); p != nil && p.Container() == c.group {
		return p, nil
	}
	return nil, failf(causeNotRunning, "container %s has no process %d", c.id, pid)
}
