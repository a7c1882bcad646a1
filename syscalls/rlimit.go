package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func limitCalls() []entry {
	const limits = "RLIMIT_RTTIME is only recorded; RLIMIT_SIGPENDING counts for each process, not each user"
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

func prlimit(t *kernel.Task, pid kernel.PID, resource kernel.Resource, in guest.Ptr[unix.Rlimit], out returned[unix.Rlimit]) (int, error) {
	var next *unix.Rlimit
	if in != 0 {
		limit, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		next = &limit
	}
	target, err := taskOrSelf(t, pid)
	if err != nil {
		return 0, err
	}
	old, err := t.SwapLimit(target, resource, next)
	if err != nil {
		return 0, err
	}
	return 0, out.StoreIfSet(t, old)
}
