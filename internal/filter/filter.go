// Package filter compiles seccomp allow-lists and installs them. It is not an
// API.
//
// A list compiles in one pass with no optimiser, because every sandbox start
// pays for it. Linux skips the program for a syscall that is always allowed, so
// order matters only among rules with conditions: put the hot ones first.
package filter

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Syscall is an x86-64 syscall number.
type Syscall uint32

// Action is a seccomp verdict. The zero value allows the call.
type Action uint32

// The verdicts. Each is stored relative to SECCOMP_RET_ALLOW.
const (
	Allow  Action = 0
	Kill   Action = unix.SECCOMP_RET_KILL_PROCESS ^ unix.SECCOMP_RET_ALLOW
	Trap   Action = unix.SECCOMP_RET_TRAP ^ unix.SECCOMP_RET_ALLOW
	Notify Action = unix.SECCOMP_RET_USER_NOTIF ^ unix.SECCOMP_RET_ALLOW
)

// Fail is the verdict that makes a call return errno.
func Fail(errno unix.Errno) Action {
	return Action(unix.SECCOMP_RET_ERRNO|uint32(errno)) ^ unix.SECCOMP_RET_ALLOW
}

// A Rule gives the verdict on a syscall for which all conditions hold.
type Rule struct {
	Syscall Syscall
	When    []Condition
	Action  Action
	Why     string
}

// A Condition compares the masked bits of one 64-bit field with a value.
type Condition struct {
	offset      uint32
	mask, value uint64
}

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetIP     = 8
	offsetArgs   = 16
)

// Masked holds if argument arg, counted from 0, has value in the bits of mask.
func Masked(arg int, mask, value uint64) Condition {
	return Condition{offsetArgs + 8*uint32(arg), mask, value}
}

// Is holds if an argument equals value in all 64 bits.
func Is(arg int, value uint64) Condition { return Masked(arg, ^uint64(0), value) }

// IsInt holds if an argument that Linux reads as an int equals value.
func IsInt(arg int, value int32) Condition { return Masked(arg, 1<<32-1, uint64(uint32(value))) }

// Within holds if an argument has no bit outside bits.
func Within(arg int, bits uint64) Condition { return Masked(arg, ^bits, 0) }

// From holds if the instruction after the syscall is in the page at address.
func From(page uint64) Condition { return Condition{offsetIP, ^uint64(4095), page} }

// When collects conditions.
func When(conditions ...Condition) []Condition { return conditions }

// Allowed returns, in order, the syscalls that some rule lets through to the host.
func Allowed(rules []Rule) []Syscall {
	var calls []Syscall
	for _, r := range rules {
		if r.Action == Allow {
			calls = append(calls, r.Syscall)
		}
	}
	slices.Sort(calls)
	return slices.Compact(calls)
}

// A Program is a compiled filter.
type Program []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func skipUnless(value uint32, count int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(count)}
}

func verdict(a Action) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: uint32(a) ^ unix.SECCOMP_RET_ALLOW}
}

// Compile returns a program in which the first matching rule decides. Other
// calls, and those of other architectures, get otherwise.
func Compile(rules []Rule, otherwise Action) Program {
	sameArch := skipUnless(unix.AUDIT_ARCH_X86_64, 0)
	sameArch.Jt = 1
	p := Program{load(offsetArch), sameArch, verdict(otherwise), load(offsetNumber)}
	for _, r := range rules {
		body := r.body()
		p = append(append(p, skipUnless(uint32(r.Syscall), len(body))), body...)
	}
	return append(p, verdict(otherwise))
}

// body is built backwards, so that each failed test knows how far it is from
// the last instruction, which reloads the syscall number for the next rule.
func (r Rule) body() Program {
	if len(r.When) == 0 {
		return Program{verdict(r.Action)}
	}
	p := Program{verdict(r.Action), load(offsetNumber)}
	for _, c := range r.When {
		for half := range uint32(2) {
			mask, value := uint32(c.mask>>(32*half)), uint32(c.value>>(32*half))
			if mask != 0 {
				and := unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}
				p = append(Program{load(c.offset + 4*half), and, skipUnless(value, len(p)-1)}, p...)
			}
		}
	}
	return p
}

// Install puts every thread of this process under p, for good.
func (p Program) Install() error {
	_, err := p.install(0)
	return err
}

// InstallWithListener is Install for a program that has Notify verdicts. It
// returns the listener's descriptor.
func (p Program) InstallWithListener() (int, error) {
	return p.install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
}

func (p Program) install(flags uintptr) (int, error) {
	// no_new_privs belongs to a thread; TSYNC then spreads it to the others.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return -1, fmt.Errorf("set no_new_privs: %w", err)
	}
	flags |= unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	prog := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return -1, fmt.Errorf("install seccomp filter: %w", errno)
	}
	return int(fd), nil
}
