package kernel

import (
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// A secrecy says who may look into an address space. The processes that share
// one share this too, or each would be a way into the others.
type secrecy struct {
	undumpable atomic.Bool
	owner      *auth.UserNamespace
}

// newSecrecy is for a process whose memory is about to be its own.
func (p *Process) newSecrecy(dumpable bool, owner *auth.UserNamespace) {
	s := &secrecy{owner: owner}
	s.undumpable.Store(!dumpable)
	p.secrecy.Store(s)
}

// Dumpable reports whether the process's user may look into it.
func (p *Process) Dumpable() bool { return !p.secrecy.Load().undumpable.Load() }

// SetDumpable changes Dumpable.
func (p *Process) SetDumpable(dumpable bool) { p.secrecy.Load().undumpable.Store(!dumpable) }

// MemoryOwner is the user namespace in which the program was executed. It takes
// privilege there to look into a process that is not dumpable.
func (p *Process) MemoryOwner() *auth.UserNamespace { return p.secrecy.Load().owner }
