package systrap

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A stray is a child that a clone order made, and that never rang. No limit would
// count it, and the Sentry does not know its PID. But it cannot leave its parent's
// process group, so it is killed with the group while the known stubs step outside.
//
// Each order that bears no stub may have left one stray. That can be in another
// space, since a child can ring with the password of any order that is open.
type lineage struct {
	cloning  bool   // an order is open
	lastOpen uint64 // p.clones when the last one ended
	suspect  bool
}

// openClone returns the number of the order that as is about to get.
func (p *systrap) openClone(as *space) uint64 {
	as.cloning = true
	p.clones++
	return p.clones
}

// closeClone follows the last that the Sentry waits for of an order.
func (p *systrap) closeClone(parent *stub, number uint64, born bool) {
	as := parent.space
	if parent.unheard {
		// A sibling may have forged the report, with the clone still to come. The host
		// shows that it is over when the stub asks for anything else.
		if _, err := p.order(parent, turnCall, host.NewCall(unix.SYS_MUNMAP)); err == nil && parent.unheard {
			p.kill(as)
		}
	}
	as.cloning, as.lastOpen = false, p.clones
	if !born {
		for _, s := range p.stubs {
			if other := s.space; s == other.leader && (other.cloning || other.lastOpen >= number) {
				other.suspect = true
				p.sweep(other)
			}
		}
	}
	p.sweep(as)
}

// sweep kills the strays of a suspect space, unless an honest child may be among them.
func (p *systrap) sweep(as *space) {
	if !as.suspect || as.cloning || as.dead {
		return
	}
	as.suspect = false
	moved := as.regroup(p.source.pid)
	(-as.leader.pid).Signal(unix.SIGKILL)
	if !as.regroup(as.leader.pid) || !moved {
		for _, s := range as.slots {
			if s != nil && s.pid != 0 {
				s.pid.Signal(unix.SIGKILL)
			}
		}
		p.kill(as)
	}
}

// regroup moves the space's stubs to a process group, the leader first.
func (as *space) regroup(group host.PID) bool {
	ok := unix.Setpgid(int(as.leader.pid), int(group)) == nil
	for _, s := range as.slots {
		if s != nil && s != as.leader && s.pid != 0 && unix.Setpgid(int(s.pid), int(group)) != nil {
			ok = false
		}
	}
	return ok
}
