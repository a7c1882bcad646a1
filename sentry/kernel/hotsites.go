package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// hotAfter is the number of traps that together cost as much as a patch.
const hotAfter = 32

// hotSites counts a task's traps from its latest syscall instructions.
type hotSites [32]struct {
	next  guest.Addr
	traps uint32
}

// worthPatching is false of the syscalls that need the whole state of the thread
// anyway, or tend to end in a handler, which does.
// Unwinders also know a signal frame by the bytes of its rt_sigreturn.
func worthPatching(number uint64) bool {
	switch number {
	case unix.SYS_RT_SIGRETURN, unix.SYS_CLONE, unix.SYS_CLONE3, unix.SYS_FORK, unix.SYS_VFORK,
		unix.SYS_TGKILL, unix.SYS_TKILL, unix.SYS_RT_SIGSUSPEND, unix.SYS_PAUSE:
		return false
	}
	return true
}

// countSite patches the instruction that has just trapped, once it is hot.
func (t *Task) countSite() {
	r := t.thread.Registers()
	next := guest.Addr(r.Rip)
	site := &t.hotSites[uint64(next)*0x9e3779b97f4a7c15>>59]
	if site.next != next {
		site.next, site.traps = next, 0
	}
	if site.traps++; site.traps == hotAfter && worthPatching(r.Orig_rax) {
		t.memory.PatchSyscall(t.thread, next, uint32(r.Orig_rax))
	}
}

// leaveDetour keeps a patch's own code out of a signal handler's sight.
func (t *Task) leaveDetour() {
	r := t.thread.Registers()
	r.Rip = uint64(t.memory.Undetoured(guest.Addr(r.Rip)))
}
