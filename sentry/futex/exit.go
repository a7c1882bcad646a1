package futex

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// TID is a task's ID, as the guest writes it into a lock.
type TID uint32

// An Owner is a task as the holder of locks, from its creation or execve until
// its next execve or its exit.
type Owner struct {
	tid        TID
	robustList atomic.Uint64
	exited     atomic.Bool
}

// NewOwner returns an Owner with no robust list.
func NewOwner(tid TID) *Owner { return &Owner{tid: tid} }

// RobustList is struct robust_list_head. Bit 0 of a link marks a PI lock.
type RobustList struct {
	First      guest.Addr
	WordOffset int64 // from a link to its lock's word
	Pending    guest.Addr
}

// RobustList returns what SetRobustList stored.
func (o *Owner) RobustList() guest.Ptr[RobustList] {
	return guest.Ptr[RobustList](o.robustList.Load())
}

// SetRobustList names the list of locks that Exit gives up.
func (o *Owner) SetRobustList(head guest.Ptr[RobustList]) { o.robustList.Store(uint64(head)) }

// Exit gives up the locks of a task that is leaving its address space, by exit
// or by execve. The task still has its thread.
func (tb *Table) Exit(t Task, o *Owner) {
	if head := o.RobustList(); head != 0 {
		tb.walkRobustList(t, o.tid, head)
	}
	o.exited.Store(true)
	tb.abandonPI(o)
}

// ClearTID does what CLONE_CHILD_CLEARTID promised for the address addr.
func (tb *Table) ClearTID(t Task, addr guest.Addr) {
	// Nobody is left to tell of a bad address.
	_ = guest.Ptr[uint32](addr).Store(t.Memory(), 0)
	_, _ = tb.Wake(t, Word{Addr: addr}, AnyBit, 1)
}

// walkRobustList stops at the first fault, as Linux does.
func (tb *Table) walkRobustList(t Task, tid TID, head guest.Ptr[RobustList]) {
	const maxLocks = 2048 // ends a circular list
	list, err := head.Load(t.Memory())
	if err != nil {
		return
	}
	link := list.First
	for n := 0; n < maxLocks && link&^1 != guest.Addr(head); n++ {
		next, err := guest.Ptr[guest.Addr](link &^ 1).Load(t.Memory())
		if link&^1 != list.Pending&^1 && !tb.abandonRobust(t, tid, list, link, false) || err != nil {
			return
		}
		link = next
	}
	if list.Pending&^1 != 0 {
		tb.abandonRobust(t, tid, list, list.Pending, true)
	}
}

// abandonRobust marks one lock as its owner's last, if tid holds it, and wakes
// a waiter. It reports false for a bad address.
func (tb *Table) abandonRobust(t Task, tid TID, list RobustList, link guest.Addr, pending bool) bool {
	word, isPI := Word{Addr: link&^1 + guest.Addr(list.WordOffset)}, link&1 != 0
	if word.Addr%4 != 0 {
		return false
	}
	old, err := word.update(t, func(old uint32) (uint32, error) {
		if TID(old&ownerMask) != tid {
			return 0, unix.EPERM
		}
		return old&hasWaiters | ownerDied, nil
	})
	if err != nil && err != unix.EPERM {
		return false
	}
	// The task may have died between freeing the lock and waking a waiter.
	wakeWasDue := pending && old&ownerMask == 0
	if !isPI && (wakeWasDue || err == nil && old&hasWaiters != 0) {
		_, _ = tb.Wake(t, word, AnyBit, 1)
	}
	return true
}
