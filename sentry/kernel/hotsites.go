package kernel

import "github.com/redoubt-sandbox/redoubt/sentry/guest"

// hotAfter is the number of traps that together cost as much as a patch.
const hotAfter = 32

// hotSites counts a task's traps from its latest syscall instructions.
type hotSites [32]struct {
	next  guest.Addr
	traps uint32
}

// countSite patches the instruction that has just trapped, once it is hot.
func (t *Task) countSite() {
	r := t.thread.Registers()
	next := guest.Addr(r.Rip)
	site := &t.hotSites[uint64(next)*0x9e3779b97f4a7c15>>59]
	if site.next != next {
		site.next, site.traps = next, 0
	}
	if site.traps++; site.traps == hotAfter {
		t.memory.PatchSyscall(t.thread, next, uint32(r.Orig_rax))
	}
}
