package kernel

import "golang.org/x/sys/unix"

// Resource is one of unix.RLIMIT_*.
type Resource uint32

// ResourceCount is the number of resources.
const ResourceCount = 16

// Limits are a process's resource limits.
type Limits [ResourceCount]unix.Rlimit

// DefaultLimits returns the limits that Linux gives its first process.
func DefaultLimits() Limits {
	var l Limits
	for i := range l {
		l[i] = unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}
	}
	l[unix.RLIMIT_STACK].Cur = 8 << 20
	l[unix.RLIMIT_CORE].Cur = 0
	l[unix.RLIMIT_NPROC] = unix.Rlimit{Cur: MaxTasks, Max: MaxTasks}
	l[unix.RLIMIT_NOFILE] = unix.Rlimit{Cur: 1024, Max: 4096}
	l[unix.RLIMIT_MEMLOCK] = unix.Rlimit{Cur: 8 << 20, Max: 8 << 20}
	l[unix.RLIMIT_SIGPENDING] = unix.Rlimit{Cur: MaxTasks, Max: MaxTasks}
	l[unix.RLIMIT_MSGQUEUE] = unix.Rlimit{Cur: 819200, Max: 819200}
	l[unix.RLIMIT_NICE] = unix.Rlimit{}
	l[unix.RLIMIT_RTPRIO] = unix.Rlimit{}
	return l
}

// Limits returns all of the process's limits.
func (p *Process) Limits() Limits { return *p.limits.Load() }

// Limit returns one limit. r is below ResourceCount.
func (p *Process) Limit(r Resource) unix.Rlimit { return p.limits.Load()[r] }

// SetLimit changes one limit. The caller has checked that it may.
func (p *Process) SetLimit(r Resource, limit unix.Rlimit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := *p.limits.Load()
	next[r] = limit
	p.limits.Store(&next)
	if r == unix.RLIMIT_NOFILE {
		for _, t := range p.tasks {
			if t.files != nil {
				t.files.SetLimit(limit.Cur)
			}
		}
	}
}
