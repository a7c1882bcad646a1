package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// An Image is a loaded program that has not run yet.
type Image struct {
	Memory *mm.AddressSpace
	// Thread has its registers set.
	Thread      platform.Thread
	Name        string
	Credentials *auth.Credentials

	// Path is absolute. Args are as the program gets them.
	Path string
	Args []string

	// Unreadable says that the task may execute the file but not read it, and so
	// must not read the program's memory either.
	Unreadable bool
}

// Exec makes the task the only thread of its process, running image. It takes
// over image, and fails only if the task is being killed.
func (t *Task) Exec(image *Image) error {
	alone := t.outliveSiblings()
	if alone && t.UnshareFiles() != nil {
		// As on Linux, it is too late to go back to the old program.
		t.ExitGroup(killedBy(unix.SIGSEGV))
		alone = false
	}
	if !alone {
		image.Thread.Release()
		image.Memory.Release()
		return unix.EINTR
	}
	p := t.process
	p.deletePOSIXTimers()
	t.leaveMemory()
	former := t.ID()
	t.takeOverProcess()
	t.futexOwner.Store(futex.NewOwner(futex.TID(p.PID())))
	t.files.CloseOnExec()
	t.keyrings.Exec()

	// Nobody may look in while the memory and the credentials do not belong together.
	owner := p.MemoryOwner()
	if image.Unreadable {
		owner = nil // a namespace's root gets no right to read it either
	}
	p.newSecrecy(false, owner)
	t.SetName(image.Name)
	p.program.Store(new(image.Path))
	t.altStack = SignalStack{Flags: stackDisabled}
	t.restart, t.lastFault, t.debug = nil, faultRecord{}, debugRegisters{}

	if t.thread != nil {
		image.Thread.Registers().Orig_rax = t.Registers().Orig_rax // for a tracer
		t.thread.Release()
	}
	p.mu.Lock()
	memory := t.memory
	t.earlierCPU = t.cpuTime()
	t.thread, t.memory = image.Thread, image.Memory
	p.actions = p.actions.clone(true)
	t.pin()
	tracing := t.trace.Load()
	p.mu.Unlock()

	old, next := t.Credentials(), image.Credentials
	if next.Exceeds(old) && t.canBeSteered(tracing) {
		next = next.HeldTo(old)
	}
	t.SetCredentials(next)
	ordinary := next.EffectiveUID == next.RealUID && next.EffectiveGID == next.RealGID && !changesPrivilege(old, next)
	if !image.Unreadable {
		p.newSecrecy(ordinary, next.UserNamespace)
	}

	if memory != nil {
		memory.ReleaseTo(&p.ledger)
	}
	t.watchThread()
	if o := t.observer(); o != nil {
		o.Exec(t, image.Args)
	}
	t.releaseVforkParent()
	t.reportExec(former)
	return nil
}

// canBeSteered reports whether somebody without privilege could direct the task's
// new program: a tracer, a process that shares its root and working directory, or
// a filter that another thread has forced on it while the program was loaded.
func (t *Task) canBeSteered(tr *trace) bool {
	c := t.Credentials()
	return c.NoNewPrivs || tr != nil && !tr.credentials.CanIn(c.UserNamespace, unix.CAP_SYS_PTRACE) || t.sharesFS()
}

// outliveSiblings kills the other threads and waits for them. It returns false
// if this task must die instead.
func (t *Task) outliveSiblings() bool {
	p := t.process
	p.mu.Lock()
	if t.killed.Load() {
		p.mu.Unlock()
		return false
	}
	p.execer = t
	for _, other := range p.tasks {
		if other != t {
			other.kill()
		}
	}
	p.mu.Unlock()

	return t.sleepUntil(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.tasks) == 1
	})
}

// takeOverProcess makes the last thread the leader, under the leader's id.
func (t *Task) takeOverProcess() {
	k, p := t.kernel, t.process
	k.mu.Lock()
	defer k.mu.Unlock()
	p.hasExeced = true
	p.execs++
	if p.exitSignal != unix.SIGCHLD {
		p.exitSignal = unix.SIGCHLD
		if p.parent != nil {
			p.parent.wakeWaiters()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.execer = nil
	if p.leader != t {
		if tr := p.leader.trace.Load(); tr != nil {
			tr.unlink() // the old leader goes without a word
			tr.tracer.process.wakeWaiters()
		}
		t.id.Swap(p.id).releaseTask()
		p.id.task, p.leader = t, t
	}
}
