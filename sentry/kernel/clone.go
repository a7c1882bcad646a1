package kernel

import (
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// CloneFlags is a set of unix.CLONE_*, without the exit signal.
type CloneFlags uint64

// Any reports whether one of bits is set.
func (f CloneFlags) Any(bits CloneFlags) bool { return f&bits != 0 }

// CloneOptions describes a new task.
type CloneOptions struct {
	Flags      CloneFlags
	ExitSignal unix.Signal
	// Stack is the child's stack pointer, or 0 for the parent's.
	Stack               guest.Addr
	TLS                 guest.Addr
	ParentTID, ChildTID guest.Ptr[PID]
	// SetTID, innermost namespace first, are numbers that the child must have.
	SetTID []PID

	// Created, if set, is called once the child is sure to exist, before it runs.
	Created func(child *Task)
}

// A vforkWait holds a parent until its child execs or exits.
type vforkWait struct {
	parent platform.Runner
	done   atomic.Bool
}

// Clone makes a thread or a process, and returns its number. With CLONE_VFORK it
// returns only when the child has left the address space.
func (t *Task) Clone(o CloneOptions) (PID, error) {
	if err := t.checkClone(o); err != nil {
		return 0, err
	}
	home, err := t.newHome(o.Flags, !o.Flags.Any(unix.CLONE_FS))
	if err != nil {
		return 0, err
	}
	defer home.namespaces.Release()
	id, err := t.beginClone(home.namespaces.PID, o)
	if err != nil {
		return 0, err
	}
	child, err := t.newChild(id, home, o)
	if err := t.endClone(id, child, o, err); err != nil {
		if child != nil {
			child.releaseResources()
		}
		return 0, err
	}
	tid := t.PIDOf(id)

	child.watchThread()
	// Linux ignores a fault in either of these stores.
	if o.Flags.Any(unix.CLONE_PARENT_SETTID) {
		_ = o.ParentTID.Store(t, tid)
	}
	if o.Flags.Any(unix.CLONE_CHILD_SETTID) {
		_ = o.ChildTID.Store(child, id.own())
	}
	if o.Created != nil {
		o.Created(child)
	}
	if child.process != t.process {
		child.process.enforceCPULimit()
		if observer := t.observer(); observer != nil {
			observer.Fork(t, child.process)
		}
	}
	wait := child.vfork
	child.runner.Start(child.run)
	t.reportEvent(cloneEvent(o), id)
	if wait != nil && t.sleepUntil(wait.done.Load) {
		t.reportEvent(unix.PTRACE_EVENT_VFORK_DONE, id)
	}
	return tid, nil
}

func (t *Task) checkClone(o CloneOptions) error {
	f := o.Flags
	switch {
	case f.Any(unix.CLONE_THREAD) && !f.Any(unix.CLONE_SIGHAND),
		f.Any(unix.CLONE_SIGHAND) && !f.Any(unix.CLONE_VM),
		f.Any(unix.CLONE_SIGHAND) && f.Any(unix.CLONE_CLEAR_SIGHAND),
		f.Any(unix.CLONE_FS) && f.Any(unix.CLONE_NEWNS|unix.CLONE_NEWUSER),
		f.Any(unix.CLONE_SYSVSEM) && f.Any(unix.CLONE_NEWIPC),
		// The threads of a process are in the same user and PID namespaces.
		f.Any(unix.CLONE_THREAD) && (f.Any(unix.CLONE_NEWUSER|unix.CLONE_NEWPID) || t.namespaces.PID != t.PIDNamespace()),
		// Nobody could wait for a sibling of an init or of a spawned process.
		f.Any(unix.CLONE_PARENT) && (t.process.done != nil || t.process.protected):
		return unix.EINVAL
	case f.Any(unix.CLONE_SETTLS) && o.TLS >= platform.MaxSegmentBase:
		return unix.EPERM
	}
	return nil
}

// beginClone reserves the child's id. From here to endClone, a signal to the
// process group is noted for the child too, so that a fork cannot outrun a kill.
func (t *Task) beginClone(ns *PIDNamespace, o CloneOptions) (*ID, error) {
	if err := t.mayChoose(ns, o.SetTID); err != nil {
		return nil, err
	}
	k, p := t.kernel, t.process
	k.mu.Lock()
	defer k.mu.Unlock()
	if t.overTaskLimit() || p.container.full() {
		return nil, unix.EAGAIN
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.attention.Load() {
		return nil, vfs.ErrRestartAlways
	}
	id, err := ns.reserveID(o.SetTID)
	if err == nil {
		p.container.cloning++
	}
	if err == nil && !o.Flags.Any(unix.CLONE_THREAD) {
		t.missed = 0
		p.forking = append(p.forking, t)
	}
	return id, err
}

// mayChoose checks the numbers that t wants for a child in ns.
func (t *Task) mayChoose(ns *PIDNamespace, numbers []PID) error {
	if len(numbers) > ns.level+1 {
		return unix.EINVAL
	}
	for _, number := range numbers {
		switch {
		case number < initPID || number >= MaxPID:
			return unix.EINVAL
		case !t.Credentials().CanRestoreIn(ns.owner):
			return unix.EPERM
		}
		ns = ns.parent
	}
	return nil
}

// overTaskLimit applies RLIMIT_NPROC. The caller holds Kernel.mu.
func (t *Task) overTaskLimit() bool {
	c, limit := t.Credentials(), t.process.Limit(unix.RLIMIT_NPROC).Cur
	if uint64(t.kernel.first.PID.tasks) < limit || c.RealUID == 0 || c.Can(unix.CAP_SYS_RESOURCE) || c.Can(unix.CAP_SYS_ADMIN) {
		return false
	}
	var count uint64
	for _, id := range t.kernel.first.PID.ids {
		if id.task != nil && id.task.Credentials().RealUID == c.RealUID {
			count++
		}
	}
	return count >= limit
}

// newChild builds a task that nobody else can see yet.
func (t *Task) newChild(id *ID, home home, o CloneOptions) (*Task, error) {
	files, err := t.cloneFiles(o.Flags)
	if err != nil {
		return nil, err
	}
	memory, thread, err := t.cloneMemory(o.Flags)
	if err != nil {
		files.Release()
		if errors.Is(err, unix.ENOMEM) {
			return nil, unix.ENOMEM
		}
		return nil, unix.EAGAIN
	}

	p := t.process
	if !o.Flags.Any(unix.CLONE_THREAD) {
		p = t.kernel.newProcess(id, p.limits.Load(), t.cloneActions(o.Flags))
		if o.Flags.Any(unix.CLONE_VM) {
			p.secrecy.Store(t.process.secrecy.Load())
		} else {
			p.newSecrecy(t.process.Dumpable(), t.process.MemoryOwner())
		}
		p.container, p.unobserved = t.process.container, t.process.unobserved
		p.program.Store(t.process.program.Load())
		p.protected = id.own() == initPID
	}
	child := p.newTask(id, home.credentials)
	child.memory, child.thread, child.files = memory, thread, files
	child.mask, child.keyrings = t.mask, t.keyrings.Fork(p == t.process)
	child.fs, child.namespaces = home.fs, home.namespaces.share()
	// Two tasks that run side by side in one memory cannot share a signal stack.
	if !o.Flags.Any(unix.CLONE_VM) || o.Flags.Any(unix.CLONE_VFORK) {
		child.altStack = t.altStack
	}
	if o.Flags.Any(unix.CLONE_SYSVSEM) {
		child.undo.Store(t.shareUndo())
	}
	if o.Flags.Any(unix.CLONE_CHILD_CLEARTID) {
		child.clearTID = o.ChildTID
	}
	if o.Flags.Any(unix.CLONE_VFORK) {
		child.vfork = &vforkWait{parent: t.runner}
	}
	return child, t.copyContext(thread, o)
}

func (t *Task) cloneFiles(flags CloneFlags) (*vfs.FDTable, error) {
	if flags.Any(unix.CLONE_FILES) {
		return t.files.Hold(), nil
	}
	return t.files.Clone()
}

func (t *Task) cloneMemory(flags CloneFlags) (*mm.AddressSpace, platform.Thread, error) {
	if !flags.Any(unix.CLONE_VM) {
		return t.memory.Fork(t.thread)
	}
	thread, err := t.memory.NewThread(t.thread)
	if err != nil {
		return nil, nil, err
	}
	t.memory.Hold()
	return t.memory, thread, nil
}

func (t *Task) cloneActions(flags CloneFlags) *actionTable {
	// Only execve replaces the table, and it waits for this thread to exit first.
	actions := t.process.actions
	if flags.Any(unix.CLONE_SIGHAND) {
		return actions
	}
	return actions.clone(flags.Any(unix.CLONE_CLEAR_SIGHAND))
}

// copyContext makes to return from the syscall that t is in.
func (t *Task) copyContext(to platform.Thread, o CloneOptions) error {
	r := to.Registers()
	*r = *t.Registers()
	r.Rax = 0
	if o.Stack != 0 {
		r.Rsp = uint64(o.Stack)
	}
	if o.Flags.Any(unix.CLONE_SETTLS) {
		r.Fs_base = uint64(o.TLS)
	}
	state := t.Buffer(platform.FPStateSize())
	if t.thread.FPState(state) != nil || to.SetFPState(state) != nil {
		return unix.EAGAIN
	}
	return nil
}

// endClone makes the child known, or gives its id back if err is set or the
// parent has been killed meanwhile.
func (t *Task) endClone(id *ID, child *Task, o CloneOptions, err error) error {
	k, p := t.kernel, t.process
	k.mu.Lock()
	defer k.mu.Unlock()

	p.container.cloning--
	p.mu.Lock()
	p.forking = slices.DeleteFunc(p.forking, func(other *Task) bool { return other == t })
	if err == nil && t.killed.Load() {
		err = unix.EINTR
	} else if err == nil && id.ns.hasEnded() {
		err = unix.ENOMEM
	}
	if err != nil {
		p.mu.Unlock()
		id.releaseTask()
		return err
	}
	child.name, child.attributes = t.name, t.attributes.inherited()
	child.confineLike(t, t.confined.filter.Load())
	child.pin()
	if child.process == p {
		p.addTask(child)
		child.updateAttention()
		p.mu.Unlock()
		t.passTraceTo(child, o)
		return nil
	}
	missed := t.missed
	p.mu.Unlock()

	c := child.process
	c.leader = child
	c.addTask(child)
	child.attention.Store(c.container.paused.Load())
	if c.protected {
		id.ns.init = c
	}
	c.execs, c.hasTerminal = p.execs, p.hasTerminal
	c.join(p.group)
	if o.Flags.Any(unix.CLONE_PARENT) && p.parent != nil {
		c.exitSignal, c.parentExecs = p.exitSignal, p.parentExecs
		p.parent.adopt(c, p.creator)
	} else {
		c.exitSignal, c.parentExecs = o.ExitSignal, p.execs
		p.adopt(c, t)
	}
	t.passTraceTo(child, o)
	for sig := range missed.All() {
		_ = c.SendSignal(SignalInfo{Signo: int32(sig)}) // a code of SI_USER never fails
	}
	return nil
}

// watchThread makes the process die when the host kills the task's thread.
func (t *Task) watchThread() { t.thread.OnDeath(t.process.lose) }

// releaseVforkParent lets the task that vforked this one go on.
func (t *Task) releaseVforkParent() {
	if wait := t.vfork; wait != nil {
		t.vfork = nil
		wait.done.Store(true)
		wait.parent.Wake()
	}
}
