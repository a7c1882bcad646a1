package kernel

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A ProcessSpec describes a process whose parent is outside the sandbox. It
// leads a new session.
type ProcessSpec struct {
	Credentials *auth.Credentials
	FS          *vfs.Context
	// Files is released when the process exits, or Spawn fails.
	Files  *vfs.FDTable
	Limits Limits
	// Namespaces are the kernel's first ones where they are nil. The process takes
	// references of its own.
	Namespaces Namespaces

	// Container is nil for a new one that has no limits.
	Container *Container

	// Held makes the process wait, once it is loaded, for Start.
	Held bool

	// Unprotected lets the first process of a PID namespace die of signals as any
	// other does. By default it ignores those that it has no handler for.
	Unprotected bool

	// Unobserved hides the process and its descendants from the container's Observer. No other
	// process may then inspect them.
	Unobserved bool

	// Seccomp is the filter that the process starts under, or nil. See seccomp.FromProfile.
	Seccomp *seccomp.Filter

	// Load runs as the new task, which has no memory yet, and returns its program.
	Load func(t *Task) (*Image, error)
}

// Spawn starts a process. The first one in a PID namespace is its init; when
// that exits, all others there are killed.
func (k *Kernel) Spawn(spec ProcessSpec) (*Process, error) {
	t, err := k.addSpawned(spec)
	if err != nil {
		spec.Files.Release()
		return nil, err
	}
	t.process.enforceCPULimit()
	loaded := make(chan error, 1)
	t.runner.Start(func() {
		image, err := spec.Load(t)
		spec = ProcessSpec{} // or the task would keep its first mounts for good
		if err == nil {
			err = t.Exec(image)
		}
		if err != nil {
			t.ExitGroup(killedBy(unix.SIGKILL))
		}
		loaded <- err
		t.sleepUntil(func() bool { return !t.process.held.Load() })
		t.run()
	})
	if err := <-loaded; err != nil {
		t.process.Wait()
		return nil, err
	}
	return t.process, nil
}

func (k *Kernel) addSpawned(spec ProcessSpec) (*Task, error) {
	k.fillFirstMountNamespace(&spec)
	k.mu.Lock()
	defer k.mu.Unlock()
	namespaces := spec.Namespaces.or(&k.first)
	if namespaces.PID.hasEnded() {
		return nil, errors.New("the first process of the PID namespace has exited")
	}
	if spec.Container == nil {
		spec.Container = k.NewContainer(nil)
	}
	if spec.Container.full() {
		return nil, fmt.Errorf("the container has its limit of %d tasks: %w", spec.Container.Resources().Tasks, unix.EAGAIN)
	}
	id, err := namespaces.PID.reserveID(nil)
	if err != nil {
		return nil, fmt.Errorf("the sandbox has its limit of %d tasks: %w", MaxTasks, err)
	}
	p := k.newProcess(id, &spec.Limits, &actionTable{})
	p.newSecrecy(true, nil)
	p.done, p.container, p.unobserved = make(chan struct{}), spec.Container, spec.Unobserved
	p.held.Store(spec.Held)
	if id.own() == initPID {
		id.ns.init, p.protected = p, !spec.Unprotected
	}
	t := p.newTask(id, spec.Credentials)
	t.files, t.fs, t.namespaces = spec.Files, spec.FS, namespaces.Hold()
	t.files.SetLimit(spec.Limits[unix.RLIMIT_NOFILE].Cur)
	t.attributes = Attributes{TimerSlack: defaultTimerSlack, DefaultTimerSlack: defaultTimerSlack}
	t.confined.filter.Store(spec.Seccomp.Hold())
	p.leader = t
	p.addTask(t)
	p.leadNewSession()
	return t, nil
}

func (k *Kernel) newProcess(id *ID, limits *Limits, actions *actionTable) *Process {
	p := &Process{kernel: k, id: id, started: time.Now(), actions: actions}
	p.limits.Store(limits)
	p.ledger.mu = &k.ledgers
	return p
}

func (p *Process) newTask(id *ID, credentials *auth.Credentials) *Task {
	t := &Task{kernel: p.kernel, process: p, runner: p.kernel.platform.NewRunner(), started: time.Now()}
	t.altStack.Flags = stackDisabled
	t.id.Store(id)
	t.futexOwner.Store(futex.NewOwner(futex.TID(id.own())))
	t.credentials.Store(credentials)
	return t
}

// Start lets a process run that was spawned with Held.
func (p *Process) Start() {
	p.held.Store(false)
	p.Leader().runner.Wake()
}

// Wait returns the status of a process that Spawn started, once it has exited.
// No task may call it.
func (p *Process) Wait() unix.WaitStatus {
	<-p.done
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status
}

// AwaitExit returns the status of any process once it has exited, and leaves it for
// its parent to reap. No task may call it.
func (p *Process) AwaitExit() unix.WaitStatus {
	entry, changed := waiter.NewChannelEntry(waiter.ReadableEvents | waiter.EventHUp)
	p.stateEvents.Subscribe(&entry)
	defer p.stateEvents.Unsubscribe(&entry)
	for !p.zombie.Load() {
		<-changed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.status
}
