package ptrace

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// stopSyscall is the stop at a syscall, under PTRACE_O_TRACESYSGOOD.
const stopSyscall = int32(unix.SIGTRAP) | 0x80

func (t *thread) request(request, addr uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, request, uintptr(t.pid), addr, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// proceed makes a request that sets the stub going, and returns its next stop.
// It leaves a dead stub to the reaper, and a stop ends when the stub goes on.
func (t *thread) proceed(request uintptr) (stop int32, err error) {
	if err := t.request(request, 0, nil); err != nil {
		return 0, err
	}
	const trapped = 4 // CLD_TRAPPED
	change, err := t.pid.Wait(unix.WNOWAIT)
	if err != nil || change.Code != trapped {
		return 0, platform.ErrDead
	}
	return change.Status, nil
}

// seize takes the lock, since a reaped stub's PID may be another's. Every other
// request fails unless this host thread traces that PID.
func (t *thread) seize() error {
	const options = unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.dead {
		return platform.ErrDead
	}
	if _, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(t.pid), 0, options, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (t *thread) attach() error {
	if err := t.seize(); err != nil {
		return err
	}
	_, err := t.proceed(unix.PTRACE_INTERRUPT)
	return err
}

// borrow calls use with the stub stopped and traced by this host thread. One
// that has never run is let go again, for its own Runner to attach to.
func (t *thread) borrow(use func() error) error {
	if t.attached {
		return use()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := t.attach(); err != nil {
		return err
	}
	if err := use(); err != nil {
		return err
	}
	if err := t.setRegisters(platform.Registers{Rip: uint64(t.p.arena.Code)}); err != nil {
		return err
	}
	return t.request(unix.PTRACE_DETACH, 0, nil)
}

func (t *thread) setRegisters(r platform.Registers) error {
	r.Cs, r.Ss = host.Selectors(&r)
	r.Orig_rax = ^uint64(0) // no host syscall is to be restarted
	return t.request(unix.PTRACE_SETREGS, 0, unsafe.Pointer(&r))
}

// execute runs a piece of the stub up to its breakpoint, and returns RAX.
func (t *thread) execute(piece uint64, r platform.Registers) (uint64, error) {
	r.Rip = uint64(t.p.arena.Code) + piece
	err := t.borrow(func() error {
		if err := t.setRegisters(r); err != nil {
			return err
		}
		for {
			stop, err := t.proceed(unix.PTRACE_CONT)
			if err != nil {
				return err
			}
			switch unix.Signal(stop) {
			case unix.SIGTRAP:
				return t.request(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&r))
			case unix.SIGSEGV, unix.SIGBUS, unix.SIGSYS:
				return unix.EFAULT
			}
			// An interrupt is dropped here; the thread remembers it for Run.
		}
	})
	if err != nil {
		return 0, t.fail()
	}
	return r.Rax, nil
}

func (t *thread) HostCall(c host.Call) (uint64, error) {
	r := platform.Registers{Rax: c.Number, Rdi: c.Args[0], Rsi: c.Args[1], Rdx: c.Args[2], R10: c.Args[3], R8: c.Args[4], R9: c.Args[5]}
	if c.Number != unix.SYS_CLONE {
		r.Rbx = 1
	}
	result, err := t.execute(callOffset, r)
	if err != nil {
		return 0, err
	}
	return host.Result(result)
}

// transferFPState gets or sets the XSAVE area. Linux sets it only from a buffer
// of the size that it reports, which can exceed that of a signal frame.
func (t *thread) transferFPState(request uintptr) error {
	const ntX86XState, largest = 0x202, 16 << 10
	var area [largest]byte
	vector := unix.Iovec{Base: &area[0], Len: largest}
	if err := t.request(unix.PTRACE_GETREGSET, ntX86XState, unsafe.Pointer(&vector)); err != nil {
		return err
	}
	if request == unix.PTRACE_GETREGSET {
		copy(t.fpState, area[:])
		platform.MarkFPState(t.fpState)
		return nil
	}
	copy(area[:], t.fpState)
	return t.request(request, ntX86XState, unsafe.Pointer(&vector))
}
