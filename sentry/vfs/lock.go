package vfs

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Bounds on the locked ranges of one file, and of a whole sandbox.
const (
	maxFileLocks = 1 << 16
	maxLocks     = 1 << 20
)

// LockType is unix.F_RDLCK, unix.F_WRLCK or unix.F_UNLCK.
type LockType int16

// EndOfFile ends a lock that covers the file however it grows.
const EndOfFile = math.MaxInt64

// A Lock covers the bytes from First to Last, inclusive.
type Lock struct {
	Type        LockType
	First, Last int64
	Holder      Holder // nil for a lock of an open file
}

// A Holder is the process that took a lock.
type Holder interface {
	// PIDFor returns its number in the PID namespace of c, or 0.
	PIDFor(c Caller) int32
}

// A lockOwner is a descriptor table for a POSIX lock, and an open file for an OFD
// lock or flock.
type lockOwner struct {
	table *FDTable
	file  *File
}

func ownerOf(f *File, table *FDTable) lockOwner {
	if table != nil {
		return lockOwner{table: table}
	}
	return lockOwner{file: f}
}

type heldLock struct {
	Lock
	owner lockOwner
}

// A lockList is sorted by First. One owner's locks never overlap, and those of
// one type never touch.
type lockList []heldLock

// conflict returns the first lock that stands in want's way.
func (list lockList) conflict(want heldLock) (heldLock, bool) {
	for _, l := range list {
		if l.First > want.Last || want.Type == unix.F_UNLCK {
			break
		}
		if l.owner != want.owner && l.Last >= want.First && (l.Type == unix.F_WRLCK || want.Type == unix.F_WRLCK) {
			return l, true
		}
	}
	return heldLock{}, false
}

// with returns the list after want has replaced its owner's locks in its range.
func (list lockList) with(want heldLock) lockList {
	first, last := want.First, want.Last
	var pieces []heldLock
	list = slices.DeleteFunc(list, func(l heldLock) bool {
		if l.owner != want.owner || l.Last < first-1 || l.First-1 > last {
			return false
		}
		if l.Type == want.Type {
			want.First, want.Last = min(want.First, l.First), max(want.Last, l.Last)
			return true
		}
		if before := l; l.First < first {
			before.Last = min(l.Last, first-1)
			pieces = append(pieces, before)
		}
		if after := l; l.Last > last {
			after.First = max(l.First, last+1)
			pieces = append(pieces, after)
		}
		return true
	})
	if want.Type != unix.F_UNLCK {
		pieces = append(pieces, want)
	}
	for _, p := range pieces {
		i, _ := slices.BinarySearchFunc(list, p, func(l, p heldLock) int { return cmp.Or(cmp.Compare(l.First, p.First), -1) })
		list = slices.Insert(list, i, p)
	}
	return list
}

// A lockSet is an inode's locks. They bind only guests: the host does not see them.
type lockSet struct {
	mu      sync.Mutex
	records lockList // POSIX and OFD locks
	flocks  lockList
	waiters map[*lockWaiter]struct{}
}

// A lockWaiter is a caller that sleeps until some lock changes.
type lockWaiter struct{ c Caller }

func (s *InodeState) lockSet() *lockSet {
	if s.locks.Load() == nil {
		s.locks.CompareAndSwap(nil, &lockSet{waiters: map[*lockWaiter]struct{}{}})
	}
	return s.locks.Load()
}

// changed has every waiter try again.
func (s *lockSet) changed(all *lockRegistry) {
	for w := range s.waiters {
		all.remove(w)
		w.c.Wake()
	}
	clear(s.waiters)
}

// acquire puts want in list, which is one of s's.
func (s *lockSet) acquire(c Caller, all *lockRegistry, list *lockList, want heldLock, wait bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		blocker, blocked := list.conflict(want)
		full := len(*list) >= maxFileLocks || all.held.Load() >= maxLocks
		switch {
		case !blocked && full && (want.Type != unix.F_UNLCK || list.splits(want)):
			return unix.ENOLCK
		case !blocked:
			all.replace(list, list.with(want))
			s.changed(all)
			return nil
		case !wait:
			return unix.EAGAIN
		}
		w := &lockWaiter{c}
		if err := all.add(w, want.owner.table, blocker.owner.table); err != nil {
			return err
		}
		s.waiters[w] = struct{}{}
		s.mu.Unlock()
		err := c.Block(time.Time{})
		s.mu.Lock()
		delete(s.waiters, w)
		all.remove(w)
		if err != nil {
			return err
		}
	}
}

// splits reports whether want lies strictly inside a lock of its owner's.
func (list lockList) splits(want heldLock) bool {
	return slices.ContainsFunc(list, func(l heldLock) bool {
		return l.owner == want.owner && l.First < want.First && l.Last > want.Last
	})
}

// SetLock takes or drops a record lock: a POSIX lock that table owns or, if that
// is nil, an OFD lock. Unless it is to wait, a conflict gives unix.EAGAIN.
func (f *File) SetLock(c Caller, table *FDTable, lock Lock, wait bool) error {
	if flags := f.Flags(); lock.Type == unix.F_RDLCK && !flags.Readable() || lock.Type == unix.F_WRLCK && !flags.Writable() {
		return unix.EBADF
	}
	s := locksOf(f.Inode())
	return s.acquire(c, &f.at.mount.vfs.locks, &s.records, heldLock{lock, ownerOf(f, table)}, wait)
}

// TestLock returns a lock that would make SetLock wait. If lock's type is
// F_UNLCK, it returns one of the owner's own in that range instead.
func (f *File) TestLock(table *FDTable, lock Lock) (Lock, bool) {
	s, owner := locksOf(f.Inode()), ownerOf(f, table)
	s.mu.Lock()
	defer s.mu.Unlock()
	if lock.Type != unix.F_UNLCK {
		blocker, blocked := s.records.conflict(heldLock{lock, owner})
		return blocker.Lock, blocked
	}
	for _, l := range s.records {
		if l.owner == owner && l.First <= lock.Last && l.Last >= lock.First {
			return l.Lock, true
		}
	}
	return Lock{}, false
}

// Flock is flock(2). As on Linux, changing a lock's type drops it first.
func (f *File) Flock(c Caller, kind LockType, wait bool) error {
	s, all := locksOf(f.Inode()), &f.at.mount.vfs.locks
	want := heldLock{Lock{Type: kind, Last: EndOfFile}, lockOwner{file: f}}
	s.drop(all, &s.flocks, func(l heldLock) bool { return l.owner == want.owner && l.Type != kind })
	return s.acquire(c, all, &s.flocks, want, wait)
}

func (s *lockSet) drop(all *lockRegistry, list *lockList, match func(heldLock) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(*list)
	if all.replace(list, slices.DeleteFunc(*list, match)); len(*list) < before {
		s.changed(all)
	}
}

// unlockAll drops owner's locks on f's inode.
func (f *File) unlockAll(owner lockOwner) {
	if s := f.Inode().State().locks.Load(); s != nil {
		owned := func(l heldLock) bool { return l.owner == owner }
		s.drop(&f.at.mount.vfs.locks, &s.records, owned)
		s.drop(&f.at.mount.vfs.locks, &s.flocks, owned)
	}
}

// A lockRegistry counts a sandbox's locks, and knows who waits for whose POSIX
// lock, to find deadlocks. Its mu is taken under a lockSet's.
type lockRegistry struct {
	held atomic.Int64

	mu    sync.Mutex
	edges map[*lockWaiter][2]*FDTable // the waiter's table, and the holder's
}

// replace changes a list, and frees the room that a much longer one needed.
func (all *lockRegistry) replace(list *lockList, next lockList) {
	all.held.Add(int64(len(next) - len(*list)))
	if cap(next) > 4*(len(next)+1) {
		next = append(lockList(nil), next...)
	}
	*list = next
}

// add fails with EDEADLK if holder is itself waiting for waiter. Like Linux, it
// follows one chain of waits, and gives up on a long one.
func (all *lockRegistry) add(w *lockWaiter, waiter, holder *FDTable) error {
	const longestChain = 12
	if waiter == nil || holder == nil {
		return nil
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for at, steps := holder, 0; at != nil && steps < longestChain; steps++ {
		if at = all.awaitedBy(at); at == waiter {
			return unix.EDEADLK
		}
	}
	if all.edges == nil {
		all.edges = map[*lockWaiter][2]*FDTable{}
	}
	all.edges[w] = [2]*FDTable{waiter, holder}
	return nil
}

func (all *lockRegistry) awaitedBy(waiter *FDTable) *FDTable {
	for _, edge := range all.edges {
		if edge[0] == waiter {
			return edge[1]
		}
	}
	return nil
}

func (all *lockRegistry) remove(w *lockWaiter) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.edges, w)
}
