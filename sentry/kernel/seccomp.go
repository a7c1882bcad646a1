package kernel

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
)

// confinement is a task's seccomp state. It changes under Process.mu.
type confinement struct {
	filter atomic.Pointer[seccomp.Filter]
	strict atomic.Bool // the filter is that of SECCOMP_MODE_STRICT
}

// SeccompMode returns one of unix.SECCOMP_MODE_*, and the number of filters.
// Anyone may call it.
func (t *Task) SeccompMode() (mode, filters int) {
	switch f := t.confined.filter.Load(); {
	case f == nil:
		return unix.SECCOMP_MODE_DISABLED, 0
	case t.confined.strict.Load():
		return unix.SECCOMP_MODE_STRICT, 0
	default:
		return unix.SECCOMP_MODE_FILTER, f.Depth()
	}
}

// SetStrictSeccomp leaves the task read, write, exit and rt_sigreturn.
func (t *Task) SetStrictSeccomp() error {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	if t.confined.filter.Load() != nil {
		return unix.EINVAL
	}
	t.confined.strict.Store(true)
	t.confined.filter.Store(seccomp.Only(unix.SYS_READ, unix.SYS_WRITE, unix.SYS_EXIT, unix.SYS_RT_SIGRETURN))
	return nil
}

// AddFilter puts the task under f as well, or with allThreads its whole process.
// If another thread has a filter that t lacks, it changes nothing and returns that one.
func (t *Task) AddFilter(f *seccomp.Filter, allThreads bool) (diverged *Task, err error) {
	p := t.process
	p.mu.Lock()
	defer p.mu.Unlock()
	current, targets := t.confined.filter.Load(), []*Task{t}
	if allThreads {
		targets = p.tasks
	}
	for _, other := range targets {
		if !other.leaving && !current.Includes(other.confined.filter.Load()) {
			return other, nil
		}
	}
	if err := f.StackOn(current, &t.kernel.filters); err != nil {
		return nil, err
	}
	for _, other := range targets {
		if !other.leaving {
			other.confineLike(t, f)
		}
	}
	return nil, nil
}

// confineLike gives t the filter f of model, and the no_new_privs that made that
// safe. The caller holds model's Process.mu.
func (t *Task) confineLike(model *Task, f *seccomp.Filter) {
	if f == nil {
		return
	}
	for model.Credentials().NoNewPrivs {
		if old := t.Credentials(); old.NoNewPrivs || t.credentials.CompareAndSwap(old, old.SetNoNewPrivs()) {
			break
		}
	}
	t.confined.filter.Swap(f.Hold()).Release()
}

// passesFilter gives the syscall in the registers to the task's filters, and
// reports whether it may go on. If not, its result is in place. traced says
// that the tracer has already seen it.
func (t *Task) passesFilter(arch syscallArch, traced bool) bool {
	r := t.Registers()
	call := seccomp.Call{Number: int32(r.Orig_rax), Arch: uint32(arch), IP: r.Rip, Args: syscallArguments(r, arch)}
	verdict, by := t.confined.filter.Load().Judge(&call)
	if t.trace.Load().has(unix.PTRACE_O_SUSPEND_SECCOMP) {
		return true
	}
	returns := true
	switch verdict.Action() {
	case seccomp.Allow, seccomp.Log:
		return true
	case seccomp.Errno:
		r.Rax = errnoResult(unix.Errno(min(verdict.Data(), maxErrno)))
	case seccomp.Trap:
		r.Rax, returns = r.Orig_rax, false
		t.force(seccompInfo(&call, verdict))
	case seccomp.Trace:
		if traced {
			return true
		}
		// What the tracer makes of the call is judged again.
		if t.reportFiltered(arch, verdict.Data()) && t.stillWantsSyscall() {
			return t.passesFilter(arch, true)
		}
	case seccomp.Notify:
		if t.passesSupervisor(by, &call) {
			return true
		}
	default:
		returns = false
		t.killForFilter(&call, verdict)
	}
	t.observeFiltered(Syscall{SyscallNumber(uint32(call.Number)), call.Args, arch != unix.AUDIT_ARCH_X86_64}, returns)
	return false
}

func (t *Task) passesSupervisor(f *seccomp.Filter, call *seccomp.Call) bool {
	listener, ok := f.Supervisor.(*SeccompListener)
	if !ok {
		t.setResult(0, unix.ENOSYS)
		return false
	}
	answer, err := listener.consult(t, call)
	switch {
	case answer.Flags&unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE != 0:
		return true
	case answer.Error != 0:
		answer.Value = int64(answer.Error)
	}
	t.setResult(uint64(answer.Value), err)
	return false
}

func (t *Task) killForFilter(call *seccomp.Call, verdict seccomp.Verdict) {
	t.process.mu.Lock()
	alone := len(t.process.tasks) == 1
	t.process.mu.Unlock()
	switch {
	case t.confined.strict.Load():
		t.Exit(killedBy(unix.SIGKILL))
	case verdict.Action() == seccomp.KillThread && !alone:
		t.Exit(killedBy(unix.SIGSYS))
	default:
		t.Registers().Rax = t.Registers().Orig_rax
		t.crash(seccompInfo(call, verdict))
	}
}

func seccompInfo(call *seccomp.Call, verdict seccomp.Verdict) SignalInfo {
	const sysSeccomp = 1
	return SignalInfo{
		Signo: int32(unix.SIGSYS), Errno: int32(verdict.Data()), Code: sysSeccomp,
		Fields: [4]uint64{call.IP, pair(uint32(call.Number), call.Arch)},
	}
}
