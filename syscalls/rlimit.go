package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func limitCalls() []entry {
	const limits = "RLIMIT_CORE, RLIMIT_MSGQUEUE and RLIMIT_RTTIME are only recorded; RLIMIT_SIGPENDING counts for each process, not each user"
	return []entry{
		call2(unix.SYS_GETRLIMIT, getrlimit),
		call2(unix.SYS_SETRLIMIT, setrlimit).partial(limits),
		call4(unix.SYS_PRLIMIT64, prlimit).partial(limits),
	}
}

func getrlimit(t *kernel.Task, resource kernel.Resource, out returned[unix.Rlimit]) (int, error) {
	if resource >= kernel.ResourceCount {
		return 0, unix.EINVAL
	}
	return 0, out.Store(t, t.Process().Limit(resource))
}

func setrlimit(t *kernel.Task, resource kernel.Resource, in guest.Ptr[unix.Rlimit]) (int, error) {
	if in == 0 {
		return 0, unix.EFAULT
	}
	return prlimit(t, 0, resource, in, 0)
}

// whollyOwns reports whether every user and group of other is c's real one.
func whollyOwns(c, other *auth.Credentials) bool {
	return c.RealUID == other.RealUID && c.RealUID == other.EffectiveUID && c.RealUID == other.SavedUID &&
		c.RealGID == other.RealGID && c.RealGID == other.EffectiveGID && c.RealGID == other.SavedGID
}

func prlimit(t *kernel.Task, pid kernel.PID, resource kernel.Resource, in guest.Ptr[unix.Rlimit], out returned[unix.Rlimit]) (_ int, err error) {
	var next unix.Rlimit
	if in != 0 {
		if next, err = in.Load(t); err != nil {
			return 0, err
		}
	}
	target, err := taskOrSelf(t, pid)
	if err != nil {
		return 0, err
	}
	privileged := t.Credentials().Can(unix.CAP_SYS_RESOURCE)
	switch {
	case target != t && !t.Credentials().CanIn(target.UserNamespace(), unix.CAP_SYS_RESOURCE) &&
		!whollyOwns(t.Credentials(), target.Credentials()):
		return 0, unix.EPERM
	case resource >= kernel.ResourceCount || next.Cur > next.Max:
		return 0, unix.EINVAL
	}
	p := target.Process()
	old := p.Limit(resource)
	if in != 0 {
		if next.Max > old.Max && !privileged || resource == unix.RLIMIT_NOFILE && next.Max > vfs.MaxFDs {
			return 0, unix.EPERM
		}
		p.SetLimit(resource, next)
		if resource == unix.RLIMIT_CPU {
			p.EnforceCPULimit()
		}
		if resource == unix.RLIMIT_STACK && p == t.Process() {
			t.Memory().ReserveStack(t.MemoryCaller())
		}
	}
	return 0, out.StoreIfSet(t, old)
}
