package kernel

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// ExitedWith is the wait status of a process that called exit(code).
func ExitedWith(code int32) unix.WaitStatus { return unix.WaitStatus(code&0xff) << 8 }

// killedBy is the wait status of a process that a signal ended.
func killedBy(sig unix.Signal) unix.WaitStatus { return unix.WaitStatus(sig) }

// Exit ends the task when its syscall returns.
func (t *Task) Exit(status unix.WaitStatus) { t.exiting, t.exitStatus = true, status }

// ExitGroup ends every thread of the process, this one when its syscall returns.
func (t *Task) ExitGroup(status unix.WaitStatus) {
	t.exiting = true
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	// A thread that loses a race with execve just goes.
	if !t.killed.Load() {
		t.process.die(status)
	}
}

// Kill ends the process as SIGKILL does, even if it is a protected init.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.kill()
}

// lose kills a process whose stub has died.
func (p *Process) lose() {
	p.lost.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	// The sandbox may end with this process, so the report goes first.
	if !p.dying && p.container.Lost != nil {
		p.container.Lost(p.PID())
	}
	p.kill()
}

// kill is Kill for a caller that holds p.mu.
func (p *Process) kill() {
	if p.dying {
		p.hurry()
	}
	p.die(killedBy(unix.SIGKILL))
}

// die tells every thread to exit. The first status stands. The caller holds p.mu.
func (p *Process) die(status unix.WaitStatus) {
	if p.dying {
		return
	}
	p.dying, p.status, p.stop = true, status, stopState{}
	for _, t := range p.tasks {
		t.stopped = false
		t.kill()
	}
	if p.protected {
		p.cutShort()
	}
}

// cutShort is for a process that dies with its PID namespace. Few are left to care
// for its robust futexes, and a hostile thread must not put off the end of its
// container for long. The caller holds p.mu.
func (p *Process) cutShort() {
	for _, t := range p.tasks {
		if thread, ok := t.thread.(platform.Hurrier); ok {
			thread.Hurry()
		}
	}
}

// kill makes the task exit. The caller holds Process.mu.
func (t *Task) kill() {
	t.killed.Store(true)
	t.alert()
}

// exit takes the task apart. All that others can observe of its files and
// memory is gone before its parent hears of it.
func (t *Task) exit() {
	p := t.process
	p.mu.Lock()
	t.leaving = true
	p.redirect(^t.mask)
	p.mu.Unlock()

	t.runErrands()
	t.confined.filter.Swap(nil).Release()
	t.pacer = nil // or each dead task would keep its dead tracer, and so on without end
	t.leaveMemory()
	t.releaseResources()
	t.releaseVforkParent()
	t.releaseBuffer()
	if last := t.leaveProcess(); last {
		t.observeExit()
		p.exit(t)
	}
}

// leaveMemory tells the other users of the address space that the task is gone.
func (t *Task) leaveMemory() {
	if t.memory == nil {
		return
	}
	t.kernel.futexes.Exit(t, t.FutexOwner())
	if t.clearTID != 0 && t.memory.Users() > 1 {
		t.kernel.futexes.ClearTID(t, guest.Addr(t.clearTID))
	}
	t.clearTID = 0
}

func (t *Task) releaseResources() {
	t.process.mu.Lock()
	files, memory, namespaces := t.files, t.memory, t.namespaces
	t.files, t.memory, t.fs, t.namespaces = nil, nil, nil, nil
	running := t.leaving // Otherwise this is a clone that failed, and it cannot sleep.
	t.process.mu.Unlock()

	t.leaveUndoList()
	if memory != nil {
		t.thread.Release()
		memory.ReleaseTo(&t.process.ledger)
		if running && t.process.lost.Load() {
			t.awaitFreedMemory()
		}
	}
	files.Release()
	namespaces.Release()
	t.keyrings.Release()
}

// awaitFreedMemory keeps back the news of a process that the host has killed. The sandbox
// is probably at its memory limit until the host has freed that process, and whoever went
// on to allocate would be killed too.
func (t *Task) awaitFreedMemory() {
	for {
		if _, _, complete := t.process.ledger.read(t.runner); complete {
			return
		}
		t.runner.Sleep()
	}
}

// leaveProcess takes the task off its process, and reports whether it was the
// last one.
func (t *Task) leaveProcess() (last bool) {
	k, p := t.kernel, t.process
	used := t.CPUTime()
	k.mu.Lock()
	defer k.mu.Unlock()
	defer t.endTracing()

	p.mu.Lock()
	p.ledger.sleeps.Add(t.sleeps.Load())
	t.exited, t.thread, t.earlierCPU = true, nil, used
	p.exitedCPU = p.exitedCPU.Add(used)
	p.container.exitedCPU = p.container.exitedCPU.Add(used)
	p.discard(&t.pending, allSignals)
	p.removeTask(t)
	if t != p.leader && !t.isTraced() {
		t.ID().releaseTask()
	}
	if len(p.tasks) == 0 {
		p.die(t.exitStatus)
		p.discard(&p.pending, allSignals)
		p.mu.Unlock()
		return true
	}
	if p.execer != nil && len(p.tasks) == 1 {
		p.execer.runner.Wake()
	}
	stopped := p.leaveStop(t)
	heir := p.tasks[0]
	p.mu.Unlock()

	if stopped != 0 {
		p.notifyJobControl(stopped)
	}
	if t.hasChildren {
		for _, child := range p.childList() {
			if child.creator == t {
				child.creator, heir.hasChildren = heir, true
				child.sendDeathSignals(t)
			}
		}
	}
	return false
}

// exit makes a zombie of a process whose last thread has gone.
func (p *Process) exit(last *Task) {
	k := p.kernel
	p.stopTimers()
	p.hangUpTerminal()

	k.mu.Lock()
	defer k.mu.Unlock()
	ns := p.id.ns
	if p == ns.init {
		ns.ended = true
		for other := range ns.processes {
			other.Kill()
			other.mu.Lock()
			other.cutShort()
			other.mu.Unlock()
		}
	}
	// Whoever waits for an init may count on its namespace being empty. The end of
	// the first namespace is the end of the sandbox, which waits for nothing.
	if p == ns.init && ns.parent != nil {
		p.orphanChildren(last)
		ns.emptied = func() { p.becomeZombie(last) }
		ns.noteIfEmptied()
		return
	}
	p.becomeZombie(last)
}

// becomeZombie is called with Kernel.mu held.
func (p *Process) becomeZombie(last *Task) {
	p.zombie.Store(true)
	p.stateEvents.Notify(waiter.ReadableEvents)
	p.orphanChildren(last)
	if p.parent != nil && p.anchors(p.parent) {
		p.group.hangUpIfOrphaned()
	}
	p.notifyExit()
}

// orphanChildren gives the children to a new parent. The caller holds Kernel.mu.
func (p *Process) orphanChildren(last *Task) {
	if p.children.Len() == 0 {
		return
	}
	reaper, thread := p.findReaper()
	for _, child := range p.childList() {
		if child.parent != p {
			continue // an init that was reaped along with the last process in its namespace
		}
		p.children.Remove(child.sibling)
		child.parent, child.creator, child.exitSignal = nil, nil, unix.SIGCHLD
		child.adopted = true
		if reaper != nil {
			reaper.adopt(child, thread)
		}
		child.sendDeathSignals(last)
		if child.zombie.Load() {
			child.notifyExit()
		} else if reaper != nil {
			reaper.wakeWaiters()
		}
		if child.anchors(p) {
			child.group.hangUpIfOrphaned()
		}
	}
}

// findReaper returns the nearest living subreaper above p in its namespace, or
// else that one's init, with one of its threads. It returns nil if init has exited.
func (p *Process) findReaper() (*Process, *Task) {
	ns := p.id.ns
	for up := p.parent; up != nil && up.id.ns == ns && p != ns.init; up = up.parent {
		if up.subreaper {
			if t := up.anyTask(); t != nil {
				return up, t
			}
		}
	}
	if ns.init != nil {
		if t := ns.init.anyTask(); t != nil {
			return ns.init, t
		}
	}
	return nil, nil
}

func (p *Process) anyTask() *Task {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tasks) == 0 {
		return nil
	}
	return p.tasks[0]
}

// sendDeathSignals sends what p's threads asked for with PR_SET_PDEATHSIG.
func (p *Process) sendDeathSignals(parent *Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.tasks {
		if t.deathSignal != 0 {
			_ = p.send(nil, queuedSignal{info: parent.UserSignal(t.deathSignal, SIUser).passedTo(t, parent)}) // SI_USER never fails
		}
	}
}

// notifyExit tells the parent of a zombie, and reaps it if nobody will wait.
// The caller holds Kernel.mu.
func (p *Process) notifyExit() {
	if p.heldByTracers() {
		return
	}
	parent := p.parent
	if parent == nil {
		p.reap()
		if p.done != nil {
			close(p.done)
		}
		return
	}
	sig := p.exitSignal
	if sig != 0 && p.parentExecs != parent.execs {
		// The parent's new program did not ask for an unusual signal.
		sig = unix.SIGCHLD
	}
	p.mu.Lock()
	info := p.report(p.status, parent.leader).info(sig, p.exitedCPU)
	p.mu.Unlock()

	parent.mu.Lock()
	action := parent.actions.get(unix.SIGCHLD)
	ignored := sig == unix.SIGCHLD && action.Handler == handlerIgnore
	unwanted := ignored || sig == unix.SIGCHLD && action.Flags&saNoChildWait != 0
	if ValidSignal(sig) && !ignored {
		_ = parent.send(nil, queuedSignal{info: info}) // the parent can still wait if its queue is full
	}
	parent.mu.Unlock()

	parent.wakeWaiters()
	if unwanted {
		p.reap()
	}
}

// reap removes a zombie. The caller holds Kernel.mu.
func (p *Process) reap() {
	if p.parent != nil {
		p.parent.children.Remove(p.sibling)
		p.parent, p.creator = nil, nil
	}
	p.leaveGroup()
	p.id.releaseTask()
}
