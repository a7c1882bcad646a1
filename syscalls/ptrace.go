package syscalls

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func ptraceCalls() []entry {
	return []entry{
		call4(unix.SYS_PTRACE, ptrace).partial("a watchpoint sees only writes that change the value, and one for reads returns ENOSPC; " +
			"PTRACE_SINGLEBLOCK and the requests " +
			"for rseq, thread areas and syscall user dispatch return EIO; PTRACE_PEEKSIGINFO lists in order of signal"),
	}
}

// A traceRequest is one of unix.PTRACE_*.
type traceRequest int64

func ptrace(t *kernel.Task, request traceRequest, tid kernel.PID, addr, data guest.Addr) (int, error) {
	if request == unix.PTRACE_TRACEME {
		return 0, t.TraceMe()
	}
	target := t.PIDNamespace().Task(tid)
	if target == nil {
		return 0, unix.ESRCH
	}
	switch request {
	case unix.PTRACE_ATTACH:
		return 0, t.Attach(target, false, 0)
	case unix.PTRACE_SEIZE:
		if addr != 0 || data&^unix.PTRACE_O_MASK != 0 {
			return 0, unix.EIO
		}
		return 0, t.Attach(target, true, kernel.TraceOptions(data))
	case unix.PTRACE_KILL:
		return 0, t.KillTracee(target)
	case unix.PTRACE_INTERRUPT:
		return 0, t.InterruptTracee(target)
	}
	tracee, err := t.Tracee(target)
	if err != nil {
		return 0, err
	}
	return traceCall{t, tracee, addr, data}.run(request)
}

// A traceCall is a request about a task that has stopped.
type traceCall struct {
	t          *kernel.Task
	tracee     kernel.Tracee
	addr, data guest.Addr
}

func (c traceCall) run(request traceRequest) (int, error) {
	switch request {
	case unix.PTRACE_CONT:
		return 0, c.resume(kernel.Continue)
	case unix.PTRACE_SYSCALL:
		return 0, c.resume(kernel.ToSyscall)
	case unix.PTRACE_SINGLESTEP:
		return 0, c.resume(kernel.Step)
	case unix.PTRACE_SYSEMU:
		return 0, c.resume(kernel.Emulate)
	case unix.PTRACE_SYSEMU_SINGLESTEP:
		return 0, c.resume(kernel.Emulate | kernel.Step)
	case unix.PTRACE_DETACH:
		if !c.passesSignal() {
			return 0, unix.EIO
		}
		return 0, c.tracee.Detach(unix.Signal(c.data))
	case unix.PTRACE_LISTEN:
		return 0, c.tracee.Listen()
	case unix.PTRACE_SETOPTIONS, unix.PTRACE_OLDSETOPTIONS:
		return 0, c.tracee.SetOptions(kernel.TraceOptions(c.data))
	case unix.PTRACE_GETEVENTMSG:
		return 0, guest.Ptr[uint64](c.data).Store(c.t, c.tracee.Message())
	case unix.PTRACE_PEEKTEXT, unix.PTRACE_PEEKDATA:
		return 0, c.tracee.WithMemory(c.peek)
	case unix.PTRACE_POKETEXT, unix.PTRACE_POKEDATA:
		return 0, c.tracee.WithMemory(c.poke)
	case unix.PTRACE_GET_SYSCALL_INFO:
		info, err := c.tracee.SyscallInfo()
		if err == nil {
			_, err = c.t.CopyOut(c.data, info[:min(uint64(len(info)), uint64(c.addr))])
		}
		return len(info), err
	case unix.PTRACE_PEEKSIGINFO:
		return c.peekSignals()
	case unix.PTRACE_GETSIGINFO, unix.PTRACE_SETSIGINFO:
		return 0, c.signalInfo(request == unix.PTRACE_SETSIGINFO)
	case unix.PTRACE_GETSIGMASK, unix.PTRACE_SETSIGMASK:
		return 0, c.signalMask(request == unix.PTRACE_SETSIGMASK)
	case unix.PTRACE_SECCOMP_GET_FILTER:
		return c.filter()
	case unix.PTRACE_SECCOMP_GET_METADATA:
		return c.filterMetadata()
	}
	return 0, c.registers(request)
}

func (c traceCall) passesSignal() bool { return c.data == 0 || kernel.ValidSignal(unix.Signal(c.data)) }

func (c traceCall) resume(pace kernel.Pace) error {
	if !c.passesSignal() {
		return unix.EIO
	}
	return c.tracee.Resume(pace, unix.Signal(c.data))
}

func (c traceCall) peek(m guest.Memory) error {
	word, err := guest.Ptr[uint64](c.addr).Load(m)
	if err != nil {
		return unix.EIO
	}
	return guest.Ptr[uint64](c.data).Store(c.t, word)
}

func (c traceCall) poke(m guest.Memory) error {
	if guest.Ptr[guest.Addr](c.addr).Store(m, c.data) != nil {
		return unix.EIO
	}
	return nil
}

func (c traceCall) signalInfo(set bool) error {
	if set {
		info, err := guest.Ptr[kernel.SignalInfo](c.data).Load(c.t)
		if err != nil {
			return err
		}
		return c.tracee.SetSignalInfo(info)
	}
	info, err := c.tracee.SignalInfo()
	if err != nil {
		return err
	}
	return guest.Ptr[kernel.FullSignalInfo](c.data).Store(c.t, kernel.FullSignalInfo{SignalInfo: info})
}

func (c traceCall) signalMask(set bool) error {
	p := guest.Ptr[kernel.SignalSet](c.data)
	if uintptr(c.addr) != unsafe.Sizeof(kernel.SignalSet(0)) {
		return unix.EINVAL
	}
	if set {
		mask, err := p.Load(c.t)
		if err != nil {
			return err
		}
		return c.tracee.SetSignalMask(mask)
	}
	mask, err := c.tracee.SignalMask()
	if err != nil {
		return err
	}
	return p.Store(c.t, mask)
}

func (c traceCall) peekSignals() (int, error) {
	args, err := guest.Ptr[struct {
		Skip  uint64
		Flags uint32
		Count int32
	}](c.addr).Load(c.t)
	if err != nil {
		return 0, err
	}
	if args.Flags&^unix.PTRACE_PEEKSIGINFO_SHARED != 0 || args.Count < 0 {
		return 0, unix.EINVAL
	}
	infos, err := c.tracee.PendingSignals(args.Flags != 0, args.Skip, int(args.Count))
	for i, info := range infos {
		if err := guest.Ptr[kernel.FullSignalInfo](c.data).Index(i).Store(c.t, kernel.FullSignalInfo{SignalInfo: info}); err != nil {
			return progress(i, err)
		}
	}
	return len(infos), err
}

func (c traceCall) filter() (int, error) {
	f, err := c.tracee.Filter(uint64(c.addr))
	if err != nil {
		return 0, err
	}
	if c.data != 0 {
		_, err = c.t.CopyOut(c.data, guest.SliceBytes(f.Program()))
	}
	return len(f.Program()), err
}

func (c traceCall) filterMetadata() (int, error) {
	var metadata struct{ Index, Flags uint64 }
	raw := guest.Bytes(&metadata)[:min(uintptr(c.addr), unsafe.Sizeof(metadata))]
	if len(raw) < int(unsafe.Sizeof(metadata.Index)) {
		return 0, unix.EINVAL
	}
	if _, err := c.t.CopyIn(c.data, raw); err != nil {
		return 0, err
	}
	f, err := c.tracee.Filter(metadata.Index)
	if err != nil {
		return 0, err
	}
	metadata.Flags = uint64(oneIf(f.Logs) * unix.SECCOMP_FILTER_FLAG_LOG)
	return c.t.CopyOut(c.data, raw)
}
