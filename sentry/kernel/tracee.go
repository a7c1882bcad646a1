package kernel

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
)

// A Tracee is a task in one stop, as its tracer handles it. Its methods are for
// the tracer's Runner, and fail with unix.ESRCH once the task has been killed.
type Tracee struct {
	trace *trace
	stop  *traceStop
}

func (t *Task) traceOf(target *Task) (*trace, error) {
	if tr := target.trace.Load(); tr != nil && tr.tracer == t {
		return tr, nil
	}
	return nil, unix.ESRCH
}

// Tracee returns target, if t traces it and it waits for t.
func (t *Task) Tracee(target *Task) (Tracee, error) {
	tr, err := t.traceOf(target)
	if err != nil {
		return Tracee{}, err
	}
	target.process.mu.Lock()
	defer target.process.mu.Unlock()
	s := tr.stop
	switch {
	case s == nil, s.over, s.listening, target.killed.Load() && s.event() != unix.PTRACE_EVENT_EXIT:
		return Tracee{}, unix.ESRCH
	case s.event() == unix.PTRACE_EVENT_EXEC && !s.reported && PID(s.message) != t.PIDOf(target.ID()):
		// The tracer has yet to hear that this id is another thread's, and means the old leader.
		return Tracee{}, unix.ESRCH
	}
	return Tracee{tr, s}, nil
}

// KillTracee is PTRACE_KILL.
func (t *Task) KillTracee(target *Task) error {
	_, err := t.traceOf(target)
	if err == nil {
		target.process.Kill()
	}
	return err
}

// InterruptTracee is PTRACE_INTERRUPT.
func (t *Task) InterruptTracee(target *Task) error {
	tr, err := t.traceOf(target)
	if err != nil {
		return err
	}
	if !tr.seized {
		return unix.EIO
	}
	target.process.mu.Lock()
	defer target.process.mu.Unlock()
	if tr.interrupted = true; !target.leaving {
		target.alert()
	}
	return nil
}

// locked calls use under the task's Process.mu.
func (e Tracee) locked(use func(t *Task) error) error {
	t := e.trace.task
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	if e.trace.stop != e.stop {
		return unix.ESRCH
	}
	return use(t)
}

// visit has the task itself call use. Nothing that use writes may be read after an error.
func (e Tracee) visit(use func(t *Task) error) error {
	t := e.trace.task
	return e.trace.tracer.ask(t, func() error {
		if e.trace.stop != e.stop { // only the task changes it
			return unix.ESRCH
		}
		return use(t)
	})
}

// Resume ends the stop. sig, or 0, is the signal to go on with.
func (e Tracee) Resume(pace Pace, sig unix.Signal) error {
	return e.locked(func(t *Task) error {
		e.stop.signal = sig
		e.stop.end(pace)
		t.runner.Wake()
		return nil
	})
}

// Detach is Resume, and the end of the trace.
func (e Tracee) Detach(sig unix.Signal) error {
	k := e.trace.task.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	err := e.locked(func(*Task) error {
		e.stop.signal = sig
		return nil
	})
	if err == nil {
		e.trace.detach()
	}
	return err
}

// Listen is PTRACE_LISTEN.
func (e Tracee) Listen() error {
	if e.stop.event() != unix.PTRACE_EVENT_STOP {
		return unix.EIO
	}
	return e.locked(func(t *Task) error {
		e.stop.listening, e.stop.reported = true, true
		t.runner.Wake()
		return nil
	})
}

// SetOptions is PTRACE_SETOPTIONS.
func (e Tracee) SetOptions(options TraceOptions) error {
	err := e.trace.tracer.checkTraceOptions(options)
	if err == nil {
		e.trace.options.Store(uint64(options))
	}
	return err
}

// Message is PTRACE_GETEVENTMSG.
func (e Tracee) Message() uint64 { return e.stop.message }

// SignalInfo is PTRACE_GETSIGINFO.
func (e Tracee) SignalInfo() (info SignalInfo, err error) {
	if e.stop.info == nil {
		return info, unix.EINVAL
	}
	err = e.locked(func(*Task) error {
		info = *e.stop.info
		return nil
	})
	return info, err
}

// SetSignalInfo is PTRACE_SETSIGINFO.
func (e Tracee) SetSignalInfo(info SignalInfo) error {
	if e.stop.info == nil {
		return unix.EINVAL
	}
	return e.locked(func(*Task) error {
		*e.stop.info = info
		return nil
	})
}

// PendingSignals returns up to count of the signals that wait for the task, or
// with shared for its process, past the first skip. They come in order of number.
func (e Tracee) PendingSignals(shared bool, skip uint64, count int) (infos []SignalInfo, err error) {
	err = e.locked(func(t *Task) error {
		queue := &t.pending
		if shared {
			queue = &t.process.pending
		}
		for _, sig := range slices.Sorted(maps.Keys(queue.entries)) {
			entries := queue.entries[sig]
			skipped := min(skip, uint64(len(entries)))
			entries, skip = entries[skipped:], skip-skipped
			for _, s := range entries[:min(len(entries), count-len(infos))] {
				infos = append(infos, s.info)
			}
		}
		return nil
	})
	return infos, err
}

// SignalMask is PTRACE_GETSIGMASK.
func (e Tracee) SignalMask() (SignalSet, error) {
	return fetch(e, func(t *Task) (SignalSet, error) {
		if t.maskIsTemporary {
			return t.savedMask, nil
		}
		return t.mask, nil
	})
}

// fetch is Tracee.visit for a value.
func fetch[T any](e Tracee, get func(t *Task) (T, error)) (none T, _ error) {
	var value T
	if err := e.visit(func(t *Task) (err error) { value, err = get(t); return err }); err != nil {
		return none, err
	}
	return value, nil
}

// SetSignalMask is PTRACE_SETSIGMASK.
func (e Tracee) SetSignalMask(mask SignalSet) error {
	return e.visit(func(t *Task) error {
		t.maskIsTemporary = false
		t.SetSignalMask(mask)
		return nil
	})
}

// WithMemory calls use with the task's memory, or fails with unix.EIO if that
// has come to hold what the tracer may not see.
func (e Tracee) WithMemory(use func(m guest.Memory) error) error {
	t := e.trace.task
	memory := t.HoldMemory()
	if memory == nil {
		return unix.ESRCH
	}
	defer memory.Release()
	if !t.process.Dumpable() && !e.trace.credentials.CanIn(t.process.MemoryOwner(), unix.CAP_SYS_PTRACE) {
		return unix.EIO
	}
	return use(e.trace.tracer.Forcing(memory))
}

// Filter returns the task's index'th seccomp filter, oldest first.
func (e Tracee) Filter(index uint64) (*seccomp.Filter, error) {
	tracer, t := e.trace.tracer, e.trace.task
	if !tracer.Credentials().Can(unix.CAP_SYS_ADMIN) || tracer.confined.filter.Load() != nil {
		return nil, unix.EACCES
	}
	if mode, _ := t.SeccompMode(); mode != unix.SECCOMP_MODE_FILTER {
		return nil, unix.EINVAL
	}
	if f := t.confined.filter.Load().At(index); f != nil {
		return f, nil
	}
	return nil, unix.ENOENT
}

// SyscallInfo is PTRACE_GET_SYSCALL_INFO. It returns as much of struct
// ptrace_syscall_info as the stop has.
func (e Tracee) SyscallInfo() ([]byte, error) {
	r, err := e.Registers()
	if err != nil {
		return nil, err
	}
	info := struct {
		op     uint32
		arch   syscallArch
		ip, sp uint64
		value  uint64 // the number, or the result
		args   SyscallArgs
		data   uint32
	}{arch: e.stop.arch, ip: r.Rip, sp: r.Rsp, value: r.Orig_rax, args: syscallArguments(&r, e.stop.arch)}
	if info.arch == 0 {
		info.arch = unix.AUDIT_ARCH_X86_64
	}
	const noneSize, entrySize, exitSize, seccompSize = 24, 80, 33, 84
	size, marked := noneSize, e.stop.code == int32(unix.SIGTRAP)|0x80
	switch {
	case marked && e.stop.message == syscallEntered:
		info.op, size = unix.PTRACE_SYSCALL_INFO_ENTRY, entrySize
	case marked:
		info.op, size, info.value, info.args[0] = unix.PTRACE_SYSCALL_INFO_EXIT, exitSize, r.Rax, 0
		if r.Rax >= errnoResult(maxErrno) {
			info.args[0] = 1
		}
	case e.stop.event() == unix.PTRACE_EVENT_SECCOMP:
		info.op, size, info.data = unix.PTRACE_SYSCALL_INFO_SECCOMP, seccompSize, uint32(e.stop.message)
	}
	return guest.Bytes(&info)[:size], nil
}
