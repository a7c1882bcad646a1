package syscalls

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func seccompCalls() []entry {
	return []entry{call3(unix.SYS_SECCOMP, seccompCall).partial("there is no audit log for SECCOMP_RET_LOG to write to")}
}

// A seccompOp is one of unix.SECCOMP_SET_MODE_* and unix.SECCOMP_GET_*.
type seccompOp uint32

// filterFlags is a set of unix.SECCOMP_FILTER_FLAG_*.
type filterFlags uint32

func (f filterFlags) has(flag filterFlags) bool { return f&flag != 0 }

func (f filterFlags) valid() bool {
	const known = unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV<<1 - 1
	if !f.has(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER) {
		return f&^known == 0 && !f.has(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	}
	// A positive result cannot be both a descriptor and a thread.
	return f&^known == 0 && (!f.has(unix.SECCOMP_FILTER_FLAG_TSYNC) || f.has(unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH))
}

// seccompProgram is struct sock_fprog.
type seccompProgram struct {
	Length uint16
	_      [6]byte
	Code   guest.Ptr[seccomp.Instruction]
}

func seccompCall(t *kernel.Task, op seccompOp, flags filterFlags, arg guest.Addr) (int, error) {
	switch {
	case op == unix.SECCOMP_SET_MODE_FILTER && flags.valid():
		return addFilter(t, flags, guest.Ptr[seccompProgram](arg))
	case flags != 0:
	case op == unix.SECCOMP_SET_MODE_STRICT && arg == 0:
		return 0, t.SetStrictSeccomp()
	case op == unix.SECCOMP_GET_ACTION_AVAIL:
		action, err := guest.Ptr[seccomp.Verdict](arg).Load(t)
		if err == nil && !action.IsAction() {
			err = unix.EOPNOTSUPP
		}
		return 0, err
	case op == unix.SECCOMP_GET_NOTIF_SIZES:
		return 0, guest.Ptr[[3]uint16](arg).Store(t, [3]uint16{
			uint16(unsafe.Sizeof(kernel.SeccompNotice{})), uint16(unsafe.Sizeof(kernel.SeccompAnswer{})), uint16(unsafe.Sizeof(seccomp.Call{})),
		})
	}
	return 0, unix.EINVAL
}

// setSeccompMode is PR_SET_SECCOMP.
func setSeccompMode(t *kernel.Task, mode uint64, program guest.Ptr[seccompProgram]) (int, error) {
	switch mode {
	case unix.SECCOMP_MODE_STRICT:
		return 0, t.SetStrictSeccomp()
	case unix.SECCOMP_MODE_FILTER:
		return addFilter(t, 0, program)
	}
	return 0, unix.EINVAL
}

func loadSeccompFilter(t *kernel.Task, in guest.Ptr[seccompProgram]) (*seccomp.Filter, error) {
	program, err := in.Load(t)
	switch c := t.Credentials(); {
	case err != nil:
		return nil, err
	case program.Length == 0 || program.Length > seccomp.MaxInstructions:
		return nil, unix.EINVAL
	case !c.NoNewPrivs && !c.CanHere(unix.CAP_SYS_ADMIN):
		return nil, unix.EACCES
	case program.Code == 0:
		return nil, unix.EINVAL
	}
	code, err := program.Code.LoadSlice(t, int(program.Length))
	if err != nil {
		return nil, err
	}
	return seccomp.New(code)
}

func addFilter(t *kernel.Task, flags filterFlags, in guest.Ptr[seccompProgram]) (int, error) {
	f, err := loadSeccompFilter(t, in)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	f.Logs = flags.has(unix.SECCOMP_FILTER_FLAG_LOG)
	var listener *kernel.SeccompListener
	var slots *vfs.Slots
	if flags.has(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER) {
		if slots, err = t.Files().Reserve(1); err != nil {
			return 0, err
		}
		defer slots.Release()
		listener = kernel.NewSeccompListener(flags.has(unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV))
		f.Supervisor = listener
	}
	switch diverged, err := t.AddFilter(f, flags.has(unix.SECCOMP_FILTER_FLAG_TSYNC)); {
	case diverged != nil && flags.has(unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH):
		return 0, unix.ESRCH
	case diverged != nil:
		return int(diverged.TID()), nil
	case err != nil || listener == nil:
		return 0, err
	}
	fd, kind := slots.FDs()[0], vfs.Anonymous{Name: "anon_inode:seccomp notify", Mode: 0o600}
	slots.Install(unix.O_CLOEXEC, t.Kernel().VFS().NewAnonymousFile(t, kind, unix.O_RDWR, listener))
	return int(fd), nil
}
