package syscalls

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func prctlCalls() []entry {
	return []entry{
		call5(unix.SYS_PRCTL, prctl).partial("the timer slack, PR_SET_THP_DISABLE and PR_MCE_KILL are only recorded; " +
			"PR_SET_MM moves only the arguments and the environment; PR_TSC_SIGSEGV, PR_SET_VMA, PR_SET_MDWE, " +
			"syscall user dispatch and the options for speculation, core scheduling and page merging return EINVAL"),
	}
}

// prctlOption is one of unix.PR_*.
type prctlOption int32

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func prctl(t *kernel.Task, option prctlOption, a2, a3, a4, a5 uint64) (int, error) {
	p := t.Process()
	switch option {
	case unix.PR_SET_NAME:
		name, err := guest.String(a2).Load(t, kernel.MaxNameLength)
		if err != nil && !errors.Is(err, unix.ENAMETOOLONG) {
			return 0, err
		}
		t.SetName(name)
	case unix.PR_GET_NAME:
		var name [kernel.MaxNameLength + 1]byte
		copy(name[:], t.Name())
		_, err := t.CopyOut(guest.Addr(a2), name[:])
		return 0, err
	case unix.PR_SET_PDEATHSIG:
		if a2 != 0 && !kernel.ValidSignal(unix.Signal(a2)) {
			return 0, unix.EINVAL
		}
		t.SetDeathSignal(unix.Signal(a2))
	case unix.PR_GET_PDEATHSIG:
		return 0, guest.Ptr[signalArg](a2).Store(t, signalArg(t.DeathSignal()))
	case unix.PR_SET_DUMPABLE:
		if a2 > 1 {
			return 0, unix.EINVAL
		}
		p.SetDumpable(a2 == 1)
	case unix.PR_GET_DUMPABLE:
		return oneIf(p.Dumpable()), nil
	case unix.PR_SET_CHILD_SUBREAPER:
		p.SetSubreaper(a2 != 0)
	case unix.PR_GET_CHILD_SUBREAPER:
		return 0, guest.Ptr[int32](a2).Store(t, int32(oneIf(p.Subreaper())))
	case unix.PR_SET_TIMERSLACK:
		t.SetTimerSlack(time.Duration(min(a2, math.MaxInt64)))
	case unix.PR_GET_TIMERSLACK:
		return int(t.Attributes().TimerSlack), nil
	case unix.PR_SET_SECCOMP:
		return setSeccompMode(t, a2, guest.Ptr[seccompProgram](a3))
	case unix.PR_GET_SECCOMP:
		mode, _ := t.SeccompMode()
		return mode, nil
	case unix.PR_GET_TID_ADDRESS:
		return 0, guest.Ptr[guest.Addr](a2).Store(t, guest.Addr(t.ClearTID()))
	default:
		return prctlMachine(t, option, a2, a3, a4, a5)
	}
	return 0, nil
}
