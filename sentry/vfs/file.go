package vfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A File is an open file: what dup and fork share. Whoever gets one from a
// function holds a reference to it, and must Release that or hand it on.
type File struct {
	at     Location
	ops    FileOps
	stream Stream       // ops, if it is one
	random RandomAccess // ops, if it is one

	refs  atomic.Int64
	flags atomic.Uint32
	claim atomic.Int32

	// position is held through each read or write that moves the offset.
	position sync.Mutex
	offset   int64

	mu       sync.Mutex
	watchers map[ReleaseWatcher]struct{}
}

func newFile(at Location, flags OpenFlags, ops FileOps) *File {
	f := &File{at: at, ops: ops}
	f.stream, _ = ops.(Stream)
	f.random, _ = ops.(RandomAccess)
	f.refs.Store(1)
	f.flags.Store(uint32(flags &^ openOnlyFlags))
	if f.mayHoldLease() {
		at.Inode().State().opens.Add(1)
	}
	if !at.pathless() {
		at.node.files.Add(1)
		at.mount.opened(f.changesFilesystem())
	}
	return f
}

func (f *File) mayHoldLease() bool { return f.at.Type().IsRegular() && !f.Flags().Has(unix.O_PATH) }

func (f *File) changesFilesystem() bool { return f.at.Type().IsRegular() && f.Flags().Writable() }

// Hold adds a reference to one that the caller has, and returns f.
func (f *File) Hold() *File {
	f.refs.Add(1)
	return f
}

// TryHold is Hold for a caller that has no reference. It fails once the last one
// has gone.
func (f *File) TryHold() bool {
	for {
		n := f.refs.Load()
		if n == 0 || f.refs.CompareAndSwap(n, n+1) {
			return n != 0
		}
	}
}

// References counts the holders, for collecting cycles of sockets in flight.
func (f *File) References() int { return int(f.refs.Load()) }

// Release drops a reference. The last one closes the file, which may release
// other files, so the caller holds no lock that closing could need.
func (f *File) Release() {
	if f.refs.Add(-1) != 0 {
		return
	}
	f.mu.Lock()
	watchers := f.watchers
	f.watchers = nil
	f.mu.Unlock()
	for w := range watchers {
		w.FileReleased(f)
	}
	f.unlockAll(lockOwner{file: f})
	f.dropClaim()
	if f.mayHoldLease() {
		f.Inode().State().opens.Add(-1)
		f.dropLease()
	}
	// As in Linux, this precedes what closing causes, such as a host file's IN_DELETE_SELF.
	if f.Flags().Writable() {
		f.notify(unix.IN_CLOSE_WRITE)
	} else if !f.Flags().Has(unix.O_PATH) {
		f.notify(unix.IN_CLOSE_NOWRITE)
	}
	f.ops.Close()
	if !f.at.pathless() {
		f.at.node.files.Add(-1)
		f.at.node.notifyIfGone()
		f.at.mount.closed(f.changesFilesystem())
	}
}

func (f *File) dropClaim() {
	if held := f.claim.Swap(0); held != 0 {
		f.Inode().State().unclaim(held)
	}
}

// A ReleaseWatcher refers to a file without keeping it open, as epoll does.
type ReleaseWatcher interface {
	// FileReleased runs after the last Release and before FileOps.Close, with no
	// lock of the VFS held.
	FileReleased(f *File)
}

// OnRelease adds a watcher, which must be comparable. The caller holds f.
func (f *File) OnRelease(w ReleaseWatcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watch(w)
}

func (f *File) watch(w ReleaseWatcher) {
	if f.watchers == nil {
		f.watchers = map[ReleaseWatcher]struct{}{}
	}
	f.watchers[w] = struct{}{}
}

// CancelOnRelease removes a watcher. Unless the caller holds f, the watcher may
// be running already, or about to.
func (f *File) CancelOnRelease(w ReleaseWatcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.watchers, w)
}

// Watcher returns f's one watcher of type W. If there is none, it adds the one
// that create returns.
func Watcher[W ReleaseWatcher](f *File, create func() W) W {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w := range f.watchers {
		if found, ok := w.(W); ok {
			return found
		}
	}
	w := create()
	f.watch(w)
	return w
}

// Flags returns the access mode and status flags, as F_GETFL does.
func (f *File) Flags() OpenFlags { return OpenFlags(f.flags.Load()) }

// SetFlags copies those of flags that F_SETFL can change.
func (f *File) SetFlags(c Caller, flags OpenFlags) error {
	if flags&^f.Flags()&unix.O_NOATIME != 0 && !actsAsOwner(c.Credentials(), f.Inode().Access()) {
		return unix.EPERM
	}
	if (flags^f.Flags())&unix.O_APPEND != 0 && f.Inode().Access().Flags&AppendOnly != 0 {
		return unix.EPERM
	}
	f.ChangeFlags(unix.O_APPEND|unix.O_NONBLOCK|unix.O_DIRECT|unix.O_NOATIME, flags)
	return nil
}

// ChangeFlags sets the status flags in mask to their values in flags.
func (f *File) ChangeFlags(mask, flags OpenFlags) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.flags.Store(uint32(f.Flags()&^mask | flags&mask))
}

// Ops returns the file's behaviour.
func (f *File) Ops() FileOps { return f.ops }

// Location returns where the file was opened.
func (f *File) Location() Location { return f.at }

// Inode returns what was opened.
func (f *File) Inode() Inode { return f.at.Inode() }

// Stat returns the inode's attributes.
func (f *File) Stat(c Caller) (Stat, error) { return f.Inode().Stat(c) }

// Ready implements Pollable.
func (f *File) Ready(events waiter.EventMask) waiter.EventMask { return f.ops.Ready(events) }

// Subscribe implements Pollable.
func (f *File) Subscribe(e *waiter.Entry) { f.ops.Subscribe(e) }

// Unsubscribe implements Pollable.
func (f *File) Unsubscribe(e *waiter.Entry) { f.ops.Unsubscribe(e) }

// Backing is Mappable's, with unix.ENODEV for a file that cannot be mapped. The
// caller checks the access mode and the mount's flags.
func (f *File) Backing(c Caller, shared bool) (platform.HostFD, error) {
	if m, ok := f.ops.(Mappable); ok {
		if shared && f.Flags().Writable() && f.Inode().Access().Flags&AppendOnly != 0 {
			return 0, unix.EACCES
		}
		f.accessed()
		return m.Backing(c, shared)
	}
	return 0, unix.ENODEV
}

// Sync is fsync, or with dataOnly fdatasync. A file or directory that is no
// Syncer has nothing to flush.
func (f *File) Sync(c Caller, dataOnly bool) error {
	if f.at.Type().isSpecial() {
		return unix.EINVAL
	}
	if s, ok := f.ops.(Syncer); ok {
		return s.Sync(c, dataOnly)
	}
	if s, ok := f.Inode().(Syncer); ok {
		return s.Sync(c, dataOnly)
	}
	return nil
}
