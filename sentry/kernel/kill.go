package kernel

import "golang.org/x/sys/unix"

// maySignal applies the rules of kill(2). The caller holds Kernel.mu if sig is
// SIGCONT.
func (t *Task) maySignal(target *Task, sig unix.Signal) error {
	if sig != 0 && !ValidSignal(sig) {
		return unix.EINVAL
	}
	c, o := t.Credentials(), target.Credentials()
	switch {
	case t.process == target.process, c.CanIn(o.UserNamespace, unix.CAP_KILL),
		c.EffectiveUID == o.SavedUID, c.EffectiveUID == o.RealUID, c.RealUID == o.SavedUID, c.RealUID == o.RealUID,
		sig == unix.SIGCONT && t.process.group.session == target.process.group.session:
		return nil
	}
	return unix.EPERM
}

// SignalTask sends a signal to one thread, if t may. Signal 0 only checks.
func (t *Task) SignalTask(target *Task, info SignalInfo) error {
	if err := t.checkSignal(target, &info); err != nil || info.Signo == 0 {
		return err
	}
	return target.SendSignal(info)
}

// SignalProcess sends a signal to the process of target, if t may.
func (t *Task) SignalProcess(target *Task, info SignalInfo) error {
	if err := t.checkSignal(target, &info); err != nil || info.Signo == 0 {
		return err
	}
	return target.process.SendSignal(info)
}

func (t *Task) checkSignal(target *Task, info *SignalInfo) error {
	sig := info.Signal()
	if sig == unix.SIGCONT {
		t.kernel.mu.RLock()
		defer t.kernel.mu.RUnlock()
	}
	*info = info.passedTo(target, t)
	return t.maySignal(target, sig)
}

// SignalGroup is kill for a process group, which may be nil. It succeeds if any
// member got the signal.
func (t *Task) SignalGroup(g *ProcessGroup, info SignalInfo) error {
	t.kernel.mu.RLock()
	defer t.kernel.mu.RUnlock()
	if g == nil {
		return unix.ESRCH
	}
	var result error = unix.ESRCH
	for p := range g.members {
		if err := t.signalOneOfMany(p, info); result != nil {
			result = err
		}
	}
	return result
}

// SignalAll is kill(-1): it spares init and the caller's own process.
func (t *Task) SignalAll(sig unix.Signal) error {
	t.kernel.mu.RLock()
	defer t.kernel.mu.RUnlock()
	var result error = unix.ESRCH
	for p := range t.PIDNamespace().processes {
		if t.PIDOf(p.id) != initPID && p != t.process {
			if result = t.signalOneOfMany(p, t.UserSignal(sig, SIUser)); result == unix.EPERM {
				result = nil
			}
		}
	}
	return result
}

func (t *Task) signalOneOfMany(p *Process, info SignalInfo) error {
	err := t.maySignal(p.leader, info.Signal())
	if err == nil && info.Signo != 0 {
		p.sendAsOneOfMany(info.passedTo(p.leader, t))
	}
	return err
}
