package tty

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Foreground is the id of the foreground group, or nil.
func (t *Terminal) Foreground() *kernel.ID {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.foreground == nil {
		return nil
	}
	return t.foreground.ID()
}

func (t *Terminal) controls(p *kernel.Process) bool { return p.Terminal() == kernel.Terminal(t) }

// signalForeground is called with mu held.
func (t *Terminal) signalForeground(sig unix.Signal) {
	if t.foreground != nil {
		t.foreground.SendSignal(kernel.KernelSignal(sig))
	}
}

// checkForeground stops a background job that uses its terminal, with SIGTTIN or
// SIGTTOU. The syscall starts again when the job is continued.
func (t *Terminal) checkForeground(c vfs.Caller, sig unix.Signal) error {
	task, ok := c.(*kernel.Task)
	if !ok {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	group := task.Process().Group()
	switch {
	case t.foreground == nil || t.foreground == group || !t.controls(task.Process()):
		return nil
	case task.IgnoresOrBlocks(sig):
		if sig == unix.SIGTTOU {
			return nil
		}
		return unix.EIO
	case group.Orphaned():
		return unix.EIO
	}
	group.SendSignal(kernel.KernelSignal(sig))
	return vfs.ErrRestartSys
}

// acquire makes t the terminal of p's session, if neither is taken. It is called
// with mu held.
func (t *Terminal) acquire(p *kernel.Process) bool {
	if t.session != nil || t.hungUp || !p.AcquireTerminal(t) {
		return false
	}
	t.session, t.foreground = p.Session(), p.Group()
	return true
}

// setControlling is TIOCSCTTY.
func (t *Terminal) setControlling(task *kernel.Task, readable, steal bool) error {
	p, admin := task.Process(), task.Credentials().Can(unix.CAP_SYS_ADMIN)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !p.IsSessionLeader():
		return unix.EPERM
	case t.session == p.Session():
		return nil
	case p.Terminal() != nil, !readable && !admin:
		return unix.EPERM
	case t.session != nil && steal && admin:
		t.session.ReleaseTerminal()
		t.session, t.foreground = nil, nil
	}
	if !t.acquire(p) {
		return unix.EPERM
	}
	return nil
}

// detach is TIOCNOTTY.
func (t *Terminal) detach(task *kernel.Task) error {
	p := task.Process()
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case !t.controls(p):
		return unix.ENOTTY
	case !p.IsSessionLeader():
		p.DropTerminal()
		return nil
	}
	t.session.ReleaseTerminal()
	t.foreground.SendSignalFrom(task, unix.SIGHUP)
	t.foreground.SendSignalFrom(task, unix.SIGCONT)
	t.session, t.foreground = nil, nil
	return nil
}

// LeaderExited implements kernel.Terminal.
func (t *Terminal) LeaderExited(s *kernel.Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.session == s {
		t.signalForeground(unix.SIGHUP)
		t.session, t.foreground = nil, nil
	}
}

// setForeground is TIOCSPGRP.
func (t *Terminal) setForeground(p *kernel.Process, id kernel.PID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	group := p.PIDNamespace().ProcessGroup(id)
	switch {
	case id < 0:
		return unix.EINVAL
	case !t.controls(p):
		return unix.ENOTTY
	case group == nil:
		return unix.ESRCH
	case group.Session() != t.session:
		return unix.EPERM
	}
	t.foreground = group
	return nil
}
