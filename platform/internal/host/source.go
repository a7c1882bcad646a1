package host

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// Source describes the source stub, from which all others are forked. It never
// runs guest code.
type Source struct {
	// Handled are the signals that enter the stub's code, on the alternate stack
	// and with the signal's number in RDI. All others but SIGSEGV and SIGBUS are
	// blocked meanwhile.
	Handled []unix.Signal

	Filter   filter.Program
	Listener bool // whether the filter needs one

	// The stub's code is entered with RDI zero, every signal blocked, no stack,
	// and these in R12 to R15.
	Registers [4]uint64
}

// script is the bootstrap's memory, which it shares with this process.
type script struct {
	done      uint32
	pid       int64 // or a negative errno
	count     uint64
	completed uint64
	result    int64 // of the last call made
	registers [4]uint64
	calls     [80]Call

	// What the calls point at.
	handler, noHandler sigaction
	noStack            struct{ base, flags, size uint64 }
	noCore             unix.Rlimit
	capHeader          unix.CapUserHeader
	noCaps             [2]unix.CapUserData
	program            struct{ length, address uint64 }
	instructions       [512]unix.SockFilter
}

var _ [scriptSize - unsafe.Sizeof(script{})]byte

type sigaction struct{ handler, flags, restorer, mask uint64 }

func bootstrapCode() unsafe.Pointer

// cloneSource starts a copy of this process at entry, and stores its PID in s.
// It returns the PID of a go-between that has exited, or a negative errno.
func cloneSource(s *script, entry uint64) int64

// ErrListenerTaken reports that the host has a seccomp listener on this process
// already. Linux allows only one.
var ErrListenerTaken = errors.New("this process is already under a seccomp listener")

// Start makes the source stub, and returns its PID and its filter's listener.
// The stub shares this process's descriptor table.
func (a *Arena) Start(source Source) (pid PID, listener int, err error) {
	defer func() { _ = unix.MunmapPtr(unsafe.Pointer(&a.memory[0]), arenaSize) }()
	s := (*script)(unsafe.Pointer(&a.memory[scriptOffset]))
	purposes := a.writeScript(s, source)
	if err := a.launch(s); err != nil {
		return 0, 0, fmt.Errorf("start the source stub: %w", err)
	}
	pid = PID(s.pid)
	for patience := (unix.Timespec{Sec: 1}); atomic.LoadUint32(&s.done) == 0; {
		_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&s.done)), FutexWait, 0, uintptr(unsafe.Pointer(&patience)), 0, 0)
		if errno != unix.ETIMEDOUT {
			continue
		}
		if dead, _ := unix.Wait4(int(pid), nil, unix.WALL|unix.WNOHANG, nil); dead > 0 {
			return 0, 0, errors.New("the source stub was killed as it started")
		}
	}
	if s.completed == s.count {
		return pid, int(s.result), nil
	}
	pid.Reap()
	if err = unix.Errno(-s.result); errors.Is(err, unix.EBUSY) {
		err = ErrListenerTaken
	}
	return 0, 0, fmt.Errorf("the source stub cannot %s: %w", purposes[s.completed], err)
}

func (a *Arena) launch(s *script) error {
	// Stubs are the first that the host's OOM killer should take. They inherit
	// that. It is a preference, so a host that refuses it is no error.
	const oomScore = "/proc/self/oom_score_adj"
	if score, err := os.ReadFile(oomScore); err == nil && os.WriteFile(oomScore, []byte("1000"), 0) == nil {
		defer func() { _ = os.WriteFile(oomScore, score, 0) }()
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, old unix.Sigset_t
	all.Val[0] = ^uint64(0)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old); err != nil {
		return err
	}
	between := cloneSource(s, uint64(a.Code)+bootstrapOffset)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil); err != nil {
		return err
	}
	if between < 0 {
		return unix.Errno(-between)
	}
	PID(between).Reap()
	if s.pid < 0 {
		return unix.Errno(-s.pid)
	}
	return nil
}

func addressOf[T any](v *T) uint64 { return uint64(uintptr(unsafe.Pointer(v))) }

// writeScript lists the calls that turn a copy of this process into a confined
// stub, and returns what each is for.
func (a *Arena) writeScript(s *script, source Source) (purposes []string) {
	add := func(purpose string, number uint64, args ...uint64) {
		purposes = append(purposes, purpose)
		s.calls[s.count] = NewCall(number, args...)
		s.count++
	}
	code := uint64(a.Code)
	s.registers = source.Registers

	add("lead a process group", unix.SYS_SETPGID)
	add("turn off core dumps", unix.SYS_SETRLIMIT, unix.RLIMIT_CORE, addressOf(&s.noCore))
	s.capHeader.Version = unix.LINUX_CAPABILITY_VERSION_3
	add("drop its capabilities", unix.SYS_CAPSET, addressOf(&s.capHeader), addressOf(&s.noCaps))
	add("set no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)

	const ssDisable, saSiginfo, saRestorer, saOnstack, saRestart = 2, 4, 1 << 26, 1 << 27, 1 << 28
	s.noStack.flags = ssDisable
	add("drop its signal stack", unix.SYS_SIGALTSTACK, addressOf(&s.noStack))
	const faults = 1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1)
	s.handler = sigaction{handler: code, flags: saSiginfo | saRestorer | saOnstack | saRestart, mask: ^uint64(faults)}
	for signal := unix.Signal(1); signal <= 64; signal++ {
		action := &s.noHandler
		if slices.Contains(source.Handled, signal) {
			action = &s.handler
		}
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			add("set its signal handlers", unix.SYS_RT_SIGACTION, uint64(signal), addressOf(action), 0, 8)
		}
	}

	add("keep its script to itself", unix.SYS_MADVISE, code+scriptOffset, scriptSize, unix.MADV_DONTFORK)
	add("clear its arena", unix.SYS_MUNMAP, code+vdsoOffset, arenaSize-vdsoOffset)
	for _, r := range a.clock {
		add("move the vDSO (a host with CONFIG_MSEAL_SYSTEM_MAPPINGS forbids that)", unix.SYS_MREMAP,
			uint64(r.Start), r.Len(), r.Len(), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, uint64(a.moved(r.Start)))
	}
	add("drop the Sentry's memory", unix.SYS_MUNMAP, 0, code)
	add("drop the Sentry's stack", unix.SYS_MUNMAP, uint64(a.Free), userSpaceEnd-uint64(a.Free))

	s.program.length, s.program.address = uint64(copy(s.instructions[:], source.Filter)), addressOf(&s.instructions)
	var flags uint64
	if source.Listener {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	}
	add("install its seccomp filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, addressOf(&s.program))
	return purposes
}
