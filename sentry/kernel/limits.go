package kernel

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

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

// SwapLimit is prlimit. It changes nothing if next is nil.
func (t *Task) SwapLimit(target *Task, r Resource, next *unix.Rlimit) (old unix.Rlimit, err error) {
	c, p := t.Credentials(), target.process
	switch o := target.Credentials(); {
	case target != t && !c.CanIn(o.UserNamespace, unix.CAP_SYS_RESOURCE) && !o.IsOnly(c.RealUID, c.RealGID):
		return old, unix.EPERM
	case r >= ResourceCount || next != nil && next.Cur > next.Max:
		return old, unix.EINVAL
	}
	if old = p.Limit(r); next == nil {
		return old, nil
	}
	if next.Max > old.Max && !c.Can(unix.CAP_SYS_RESOURCE) || r == unix.RLIMIT_NOFILE && next.Max > vfs.MaxFDs {
		return old, unix.EPERM
	}
	p.setLimit(r, *next)
	switch {
	case r == unix.RLIMIT_CPU:
		p.enforceCPULimit()
	case r == unix.RLIMIT_STACK && p == t.process:
		t.memory.ReserveStack(t.MemoryCaller())
	}
	return old, nil
}

func (p *Process) setLimit(r Resource, limit unix.Rlimit) {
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

// MemoryCaller is the task as one who changes its address space.
func (t *Task) MemoryCaller() mm.Caller {
	limits := t.process.limits.Load()
	c := mm.Caller{
		Thread: t.thread, Courier: t.courier, Killed: &t.killed,
		MaxTotal: limits[unix.RLIMIT_AS].Cur, MaxData: limits[unix.RLIMIT_DATA].Cur,
		MaxStack: limits[unix.RLIMIT_STACK].Cur, MaxLocked: limits[unix.RLIMIT_MEMLOCK].Cur,
	}
	if t.Credentials().Can(unix.CAP_IPC_LOCK) {
		c.MaxLocked = unix.RLIM_INFINITY
	}
	return c
}

// FileSizeLimit implements vfs.SizeLimited.
func (t *Task) FileSizeLimit() uint64 { return t.process.Limit(unix.RLIMIT_FSIZE).Cur }

// ExceededFileSize implements vfs.SizeLimited.
func (t *Task) ExceededFileSize() { t.Raise(unix.SIGXFSZ) }

// enforceCPULimit starts to apply RLIMIT_CPU as it is now.
func (p *Process) enforceCPULimit() {
	const longest = uint64(math.MaxInt64 / time.Second)
	timers := &p.timers
	timers.mu.Lock()
	defer timers.mu.Unlock()
	soft := p.Limit(unix.RLIMIT_CPU).Cur
	if timers.stopped || soft >= longest && timers.cpuLimit == nil {
		return
	}
	if timers.cpuLimit == nil {
		timers.cpuLimit = p.kernel.NewTimer(CPUClock{Process: p}, p.checkCPULimit)
	}
	first := time.Duration(min(soft, longest)) * time.Second
	timers.cpuLimit.Set(TimerSetting{Value: max(first, 1), Interval: time.Second}, true)
}

// checkCPULimit warns once a second past the soft limit, and kills at the hard one.
func (p *Process) checkCPULimit(uint64) bool {
	used, limit := uint64(p.CPUTime().Total()/time.Second), p.Limit(unix.RLIMIT_CPU)
	switch {
	case used >= limit.Max:
		p.Kill()
	case used >= limit.Cur:
		// The soft limit moves up, as on Linux, unless it has just been changed.
		p.mu.Lock()
		if next := *p.limits.Load(); next[unix.RLIMIT_CPU] == limit {
			next[unix.RLIMIT_CPU].Cur++
			p.limits.Store(&next)
		}
		p.mu.Unlock()
		_ = p.SendSignal(KernelSignal(unix.SIGXCPU)) // a standard signal never fails
	}
	return true
}
