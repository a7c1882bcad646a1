package vfs

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// MaxFDs is the highest RLIMIT_NOFILE: Linux's fs.nr_open.
const MaxFDs = 1 << 20

// MaxSlots bounds the sizes of a table and all its copies together, and so the
// open files of a sandbox. A table reaches to its highest descriptor so far.
const MaxSlots = 4 << 20

// freeToList is the longest list that Borrow does not count.
const freeToList = 1024

// FD is a guest descriptor.
type FD int32

func (fd FD) String() string {
	if fd == unix.AT_FDCWD {
		return "AT_FDCWD"
	}
	return strconv.Itoa(int(fd))
}

// An FDTable is a set of descriptors: what CLONE_FILES shares. It also owns POSIX
// locks.
//
// A method that puts a file in the table takes over the caller's reference, even
// if it fails.
type FDTable struct {
	users    atomic.Int32
	allSlots *atomic.Int64 // shared with its copies

	mu    sync.RWMutex
	slots []slot
	free  int // no slot below it is free
	limit int
}

type slot struct {
	file        *File
	closeOnExec bool
	reserved    bool
}

func (s slot) taken() bool { return s.file != nil || s.reserved }

// NewFDTable returns an empty table with one user and a limit of MaxFDs.
func NewFDTable() *FDTable {
	t := &FDTable{limit: MaxFDs, allSlots: new(atomic.Int64)}
	t.users.Store(1)
	return t
}

// SetLimit applies RLIMIT_NOFILE: no new descriptor is limit or above.
func (t *FDTable) SetLimit(limit uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.limit = int(min(limit, MaxFDs))
}

// Hold adds a user, and returns t.
func (t *FDTable) Hold() *FDTable {
	t.users.Add(1)
	return t
}

// Release drops a user. The last one closes every descriptor.
func (t *FDTable) Release() {
	if t.users.Add(-1) == 0 {
		t.CloseRange(0, MaxFDs)
		t.allSlots.Add(-int64(t.Size()))
	}
}

// Shared reports whether the table has several users.
func (t *FDTable) Shared() bool { return t.users.Load() > 1 }

// Clone returns a copy with one user, the same limit and no POSIX locks.
func (t *FDTable) Clone() (*FDTable, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if !t.claim(len(t.slots)) {
		return nil, unix.ENOMEM
	}
	clone := &FDTable{allSlots: t.allSlots, limit: t.limit, slots: slices.Clone(t.slots)}
	clone.users.Store(1)
	for i, s := range clone.slots {
		if clone.slots[i].reserved = false; s.file != nil {
			s.file.Hold()
		}
	}
	return clone, nil
}

// Borrow counts n descriptors that a long poll or select lists against MaxSlots,
// until Repay: every thread could be waiting with such a list.
func (t *FDTable) Borrow(n int) error {
	if n > freeToList && !t.claim(n) {
		return unix.ENOMEM
	}
	return nil
}

// Repay undoes a Borrow that succeeded.
func (t *FDTable) Repay(n int) {
	if n > freeToList {
		t.allSlots.Add(-int64(n))
	}
}

// claim takes n of MaxSlots, if there are that many.
func (t *FDTable) claim(n int) bool {
	if t.allSlots.Add(int64(n)) > MaxSlots {
		t.allSlots.Add(-int64(n))
		return false
	}
	return true
}

func (t *FDTable) slot(fd FD) slot {
	if fd < 0 || int(fd) >= len(t.slots) {
		return slot{}
	}
	return t.slots[fd]
}

// Get returns fd's file, held. One opened with O_PATH gives unix.EBADF.
func (t *FDTable) Get(fd FD) (*File, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	f := t.slot(fd).file
	if f == nil || f.Flags().Has(unix.O_PATH) {
		return nil, unix.EBADF
	}
	return f.Hold(), nil
}

// GetAny is Get for the few calls that take O_PATH files too.
func (t *FDTable) GetAny(fd FD) (*File, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	f := t.slot(fd).file
	if f == nil {
		return nil, unix.EBADF
	}
	return f.Hold(), nil
}

// Location returns where fd's file is, with or without O_PATH.
func (t *FDTable) Location(fd FD) (Location, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	f := t.slot(fd).file
	if f == nil {
		return Location{}, unix.EBADF
	}
	return f.at, nil
}

// List returns the open descriptors in order.
func (t *FDTable) List() []FD {
	t.mu.RLock()
	defer t.mu.RUnlock()
	var fds []FD
	for fd, s := range t.slots {
		if s.file != nil {
			fds = append(fds, FD(fd))
		}
	}
	return fds
}

// Size is above every open descriptor.
func (t *FDTable) Size() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.slots)
}

// allocate fills the first free slot from lowest on.
func (t *FDTable) allocate(lowest int, s slot) (FD, error) {
	fd := max(lowest, t.free)
	for fd < len(t.slots) && t.slots[fd].taken() {
		fd++
	}
	if fd >= t.limit {
		return 0, unix.EMFILE
	}
	if !t.reach(FD(fd)) {
		return 0, unix.ENFILE
	}
	if lowest <= t.free {
		t.free = fd + 1
	}
	t.slots[fd] = s
	return FD(fd), nil
}

// reach makes the table long enough for fd, and reports whether it could.
func (t *FDTable) reach(fd FD) bool {
	if missing := int(fd) + 1 - len(t.slots); missing > 0 {
		if !t.claim(missing) {
			return false
		}
		t.slots = append(t.slots, make([]slot, missing)...)
	}
	return true
}

func (t *FDTable) vacate(fd FD) {
	t.slots[fd] = slot{}
	t.free = min(t.free, int(fd))
}

// Add gives f the lowest free descriptor.
func (t *FDTable) Add(f *File, closeOnExec bool) (FD, error) {
	t.mu.Lock()
	fd, err := t.allocate(0, slot{file: f, closeOnExec: closeOnExec})
	t.mu.Unlock()
	if err != nil {
		f.Release()
	}
	return fd, err
}

// Duplicate is F_DUPFD.
func (t *FDTable) Duplicate(old, lowest FD, closeOnExec bool) (FD, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.slot(old).file
	switch {
	case f == nil:
		return 0, unix.EBADF
	case lowest < 0 || lowest > 0 && int(lowest) >= t.limit:
		return 0, unix.EINVAL
	}
	fd, err := t.allocate(int(lowest), slot{file: f, closeOnExec: closeOnExec})
	if err == nil {
		f.Hold()
	}
	return fd, err
}

// InstallAt makes fd refer to f, and closes what it referred to before.
func (t *FDTable) InstallAt(fd FD, f *File, closeOnExec bool) (err error) {
	t.mu.Lock()
	old := t.slot(fd)
	switch {
	case fd < 0 || int(fd) >= t.limit:
		err = unix.EBADF
	case old.reserved:
		err = unix.EBUSY
	case !t.reach(fd):
		err = unix.ENOMEM
	default:
		t.slots[fd] = slot{file: f, closeOnExec: closeOnExec}
	}
	t.mu.Unlock()
	if err != nil {
		f.Release()
	} else if old.file != nil {
		t.drop(old.file)
	}
	return err
}

// drop ends a descriptor that has left the table.
func (t *FDTable) drop(f *File) {
	if !f.Flags().Has(unix.O_PATH) {
		f.unlockAll(lockOwner{table: t})
		if flusher, ok := f.ops.(Flusher); ok {
			flusher.Flush(t)
		}
	}
	f.Release()
}

// Close closes one descriptor.
func (t *FDTable) Close(fd FD) error {
	t.mu.Lock()
	f := t.slot(fd).file
	if f == nil {
		t.mu.Unlock()
		return unix.EBADF
	}
	t.vacate(fd)
	t.mu.Unlock()
	t.drop(f)
	return nil
}

// CloseRange closes those open from first to last, inclusive. first is not negative.
func (t *FDTable) CloseRange(first, last FD) { t.closeWhere(first, last, false) }

// CloseOnExec closes the descriptors that are so marked.
func (t *FDTable) CloseOnExec() { t.closeWhere(0, MaxFDs, true) }

func (t *FDTable) closeWhere(first, last FD, onlyMarked bool) {
	var closed []*File
	t.mu.Lock()
	for fd := first; fd <= last && int(fd) < len(t.slots); fd++ {
		if s := t.slots[fd]; s.file != nil && (s.closeOnExec || !onlyMarked) {
			closed = append(closed, s.file)
			t.vacate(fd)
		}
	}
	t.mu.Unlock()
	for _, f := range closed {
		t.drop(f)
	}
}

// ClosesOnExec returns fd's FD_CLOEXEC.
func (t *FDTable) ClosesOnExec(fd FD) (bool, error) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	s := t.slot(fd)
	if s.file == nil {
		return false, unix.EBADF
	}
	return s.closeOnExec, nil
}

// SetCloseOnExec sets FD_CLOEXEC on those open from first to last, inclusive.
func (t *FDTable) SetCloseOnExec(first, last FD, on bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for fd := max(first, 0); fd <= last && int(fd) < len(t.slots); fd++ {
		t.slots[fd].closeOnExec = on
	}
}
