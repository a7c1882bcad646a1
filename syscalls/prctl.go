package syscalls

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func prctlCalls() []entry {
	return []entry{
		call5(unix.SYS_PRCTL, prctl).partial("the timer slack, PR_SET_THP_DISABLE and PR_MCE_KILL are only recorded; " +
			"PR_SET_MM moves only the arguments and the environment; PR_TSC_SIGSEGV, PR_SET_VMA, PR_SET_MDWE, " +
			"syscall user dispatch and the options for speculation, core scheduling and page merging return EINVAL"),
		call2(unix.SYS_ARCH_PRCTL, archPrctl).partial("has the FS and GS bases; others return EINVAL"),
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
		t.UpdateAttributes(func(a *kernel.Attributes) {
			if a.TimerSlack = time.Duration(min(a2, math.MaxInt64)); a2 == 0 {
				a.TimerSlack = a.DefaultTimerSlack
			}
		})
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

// prctlCredentials has the options that are about privilege. rest is the last
// two arguments, which some options require to be 0.
func prctlCredentials(t *kernel.Task, option prctlOption, a2, a3, rest uint64) (int, error) {
	c := t.Credentials()
	commit := identityChange{t}.to
	switch {
	case option == unix.PR_SET_NO_NEW_PRIVS && a2 == 1 && a3|rest == 0:
		next := *c
		next.NoNewPrivs = true
		return commit(&next, nil)
	case option == unix.PR_GET_NO_NEW_PRIVS && a2|a3|rest == 0:
		return oneIf(c.NoNewPrivs), nil
	case option == unix.PR_SET_KEEPCAPS && a2 <= 1:
		return commit(c.SetKeepCaps(a2 == 1))
	case option == unix.PR_GET_KEEPCAPS:
		return oneIf(c.SecureBits&auth.SecureKeepCaps != 0), nil
	case option == unix.PR_SET_SECUREBITS:
		return commit(c.SetSecureBits(a2))
	case option == unix.PR_GET_SECUREBITS:
		return int(c.SecureBits), nil
	case option == unix.PR_CAPBSET_READ && a2 <= unix.CAP_LAST_CAP:
		return oneIf(c.Bounding.Has(auth.Capability(a2))), nil
	case option == unix.PR_CAPBSET_DROP && a2 <= unix.CAP_LAST_CAP:
		return commit(c.DropBounding(auth.Capability(a2)))
	case option != unix.PR_CAP_AMBIENT, rest != 0, a3 > unix.CAP_LAST_CAP:
	case a2 == unix.PR_CAP_AMBIENT_IS_SET:
		return oneIf(c.Ambient.Has(auth.Capability(a3))), nil
	case a2 == unix.PR_CAP_AMBIENT_RAISE:
		return commit(c.RaiseAmbient(auth.Capability(a3)))
	case a2 == unix.PR_CAP_AMBIENT_LOWER:
		return commit(c.LowerAmbient(1<<a3), nil)
	case a2 == unix.PR_CAP_AMBIENT_CLEAR_ALL && a3 == 0:
		return commit(c.LowerAmbient(c.Ambient), nil)
	}
	return 0, unix.EINVAL
}

// archOption is the first argument of arch_prctl.
type archOption int32

const (
	archSetGS archOption = 0x1001 + iota
	archSetFS
	archGetFS
	archGetGS
)

func archPrctl(t *kernel.Task, option archOption, addr guest.Addr) (int, error) {
	base := &t.Registers().Fs_base
	if option == archSetGS || option == archGetGS {
		base = &t.Registers().Gs_base
	}
	switch option {
	case archSetFS, archSetGS:
		if addr >= platform.MaxSegmentBase {
			return 0, unix.EPERM
		}
		*base = uint64(addr)
		return 0, nil
	case archGetFS, archGetGS:
		return 0, guest.Ptr[uint64](addr).Store(t, *base)
	}
	return 0, unix.EINVAL
}
