package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

func membarrierCalls() []entry {
	return []entry{call2(unix.SYS_MEMBARRIER, membarrier).partial("the commands for rseq return EINVAL")}
}

// The commands. Each that must be registered for is followed by the one that does so.
const (
	barrierQuery           mm.Barriers = 0
	barrierGlobal          mm.Barriers = 1 << 0
	barrierGlobalExpedited mm.Barriers = 1 << 1
	barrierRegisterGlobal  mm.Barriers = 1 << 2
	barrierPrivate         mm.Barriers = 1 << 3
	barrierRegisterPrivate mm.Barriers = 1 << 4
	barrierCore            mm.Barriers = 1 << 5
	barrierRegisterCore    mm.Barriers = 1 << 6
	barrierRegistrations   mm.Barriers = 1 << 9
)

func membarrier(t *kernel.Task, command mm.Barriers, flags uint32) (mm.Barriers, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	switch command {
	case barrierQuery:
		return barrierRegisterCore<<1 - 1 | barrierRegistrations, nil
	case barrierRegistrations:
		return t.Memory().Barriers(), nil
	case barrierRegisterGlobal, barrierRegisterPrivate, barrierRegisterCore:
		t.Memory().RegisterBarriers(command)
		return 0, nil
	case barrierGlobal, barrierGlobalExpedited:
		return 0, t.Barrier(nil)
	case barrierPrivate, barrierCore:
		if t.Memory().Barriers()&(command<<1) == 0 {
			return 0, unix.EPERM
		}
		return 0, t.Barrier(t.Memory())
	}
	return 0, unix.EINVAL
}
