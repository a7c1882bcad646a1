package kernel

import (
	"maps"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A ProcessGroup is a job. Kernel.mu guards its members.
type ProcessGroup struct {
	id      *ID
	session *Session
	members map[*Process]struct{}
}

// A Session is the jobs of one login. Kernel.mu guards its fields.
type Session struct {
	kernel   *Kernel
	id       *ID
	groups   int
	terminal Terminal

	formerForeground atomic.Pointer[ProcessGroup] // of a terminal that hung up
}

// ID names the group in every namespace.
func (g *ProcessGroup) ID() *ID { return g.id }

// Session is the group's session.
func (g *ProcessGroup) Session() *Session { return g.session }

// Processes lists the group's members in order of id.
func (g *ProcessGroup) Processes() []*Process {
	g.session.kernel.mu.RLock()
	defer g.session.kernel.mu.RUnlock()
	return g.session.kernel.first.PID.sorted(maps.Keys(g.members))
}

// ID names the session in every namespace.
func (s *Session) ID() *ID { return s.id }

// Group is the process's group, or the last one that it had.
func (p *Process) Group() *ProcessGroup {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	return p.group
}

// Session is the process's session.
func (p *Process) Session() *Session { return p.Group().session }

// IsSessionLeader reports whether the process made its session.
func (p *Process) IsSessionLeader() bool { return p.Session().id == p.id }

// NewSession is setsid.
func (p *Process) NewSession() error {
	p.kernel.mu.Lock()
	defer p.kernel.mu.Unlock()
	if p.id.group != nil {
		return unix.EPERM
	}
	p.leadNewSession()
	return nil
}

func (p *Process) leadNewSession() {
	s := &Session{kernel: p.kernel, id: p.id}
	p.id.session = s
	p.join(s.newGroup(p.id))
	p.hasTerminal = false
}

func (s *Session) newGroup(id *ID) *ProcessGroup {
	g := &ProcessGroup{id: id, session: s, members: map[*Process]struct{}{}}
	id.group = g
	s.groups++
	return g
}

// SetGroup is setpgid, as p calls it. Neither number is 0.
func (p *Process) SetGroup(pid, group PID) error {
	k := p.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	id, groupID := p.id.ns.ids[pid], p.id.ns.ids[group]
	target, session := id.process(), p.group.session
	switch {
	case target == nil && id != nil && id.task != nil:
		return unix.EINVAL
	case target == nil, target != p && target.parent != p:
		return unix.ESRCH
	case target.group.session != session:
		return unix.EPERM
	case target != p && target.hasExeced:
		return unix.EACCES
	case session.id == id, groupID == nil:
		return unix.EPERM
	}
	g := groupID.group
	if g == nil && group == pid {
		g = session.newGroup(id)
	}
	if g == nil || g.session != session {
		return unix.EPERM
	}
	if g != target.group {
		target.join(g)
	}
	return nil
}

// join moves p to a group that it is not in. The caller holds Kernel.mu.
func (p *Process) join(g *ProcessGroup) {
	if p.group != nil {
		p.leaveGroup()
	}
	p.group = g
	g.members[p] = struct{}{}
}

func (p *Process) leaveGroup() {
	g := p.group
	if delete(g.members, p); len(g.members) > 0 {
		return
	}
	g.id.group = nil
	g.id.freeIfUnused()
	if g.session.groups--; g.session.groups == 0 {
		g.session.id.session = nil
		g.session.id.freeIfUnused()
	}
}

// anchors reports whether having parent keeps p's group from being orphaned:
// a shell in the same session is there to continue it.
func (p *Process) anchors(parent *Process) bool {
	return parent.group != p.group && parent.group.session == p.group.session
}

// Orphaned reports whether no member has a parent in another group of the session.
func (g *ProcessGroup) Orphaned() bool {
	g.session.kernel.mu.RLock()
	defer g.session.kernel.mu.RUnlock()
	return g.orphaned()
}

func (g *ProcessGroup) orphaned() bool {
	for p := range g.members {
		if !p.zombie.Load() && p.parent != nil && !p.standsInForInit() && p.anchors(p.parent) {
			return false
		}
	}
	return true
}

// standsInForInit reports whether p's parent is an unprotected first process
// that only adopted it. On a host p would have gone to the system's init, which
// is in another session.
func (p *Process) standsInForInit() bool {
	return p.adopted && p.parent == p.parent.id.ns.init && !p.parent.protected && !p.parent.subreaper
}

// hangUpIfOrphaned ends the stop of a job that nobody is left to continue. The
// caller holds Kernel.mu.
func (g *ProcessGroup) hangUpIfOrphaned() {
	if !g.orphaned() {
		return
	}
	for p := range g.members {
		if p.isStopped() {
			g.send(KernelSignal(unix.SIGHUP))
			g.send(KernelSignal(unix.SIGCONT))
			return
		}
	}
}
