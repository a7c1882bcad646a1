package overlay

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// sharedCopyLimit is the size up to which a read-only shared mapping copies a
// file up, so that it shows later writes. A larger file that nobody has open
// for writing is mapped where it lies, and that mapping keeps the old data.
const sharedCopyLimit = 16 << 20

// A file is an open regular file. It reads the lower file until the data is
// copied up, through this file or any other.
type file struct {
	vfs.AlwaysReady
	node  *node
	flags vfs.OpenFlags
	lower vfs.FileOps // nil if it will never be read
}

// Open implements vfs.Inode. It copies nothing: a truncation often follows.
func (n *node) Open(c vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if err := n.Pin(); err != nil {
		return nil, err
	}
	f := &file{node: n, flags: flags}
	if flags.Readable() && !n.ownData.Load() {
		var err error
		if f.lower, err = n.lower.Open(c, unix.O_RDONLY); err != nil {
			n.Unpin()
			return nil, err
		}
	}
	if flags.Writable() {
		n.writers.Add(1)
	}
	return f, nil
}

// Close implements vfs.FileOps.
func (f *file) Close() {
	if f.lower != nil {
		f.lower.Close()
	}
	if f.flags.Writable() {
		f.node.writers.Add(-1)
	}
	f.node.Unpin()
}

// upper is valid once the data has been copied up.
func (f *file) upper() *tmpfs.File { return f.node.upper.Load().Borrow(f.flags) }

func (f *file) copyData(c vfs.Caller) error {
	_, err := f.node.copyData(c, f.lower, math.MaxInt64)
	return err
}

// ReadAt implements vfs.RandomAccess.
func (f *file) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	if f.node.ownData.Load() {
		return f.upper().ReadAt(c, dst, offset)
	}
	if lower, ok := f.lower.(vfs.RandomAccess); ok {
		return lower.ReadAt(c, dst, offset)
	}
	return 0, unix.EINVAL
}

// WriteAt implements vfs.RandomAccess.
func (f *file) WriteAt(c vfs.Caller, src []byte, offset int64) (int, error) {
	if len(src) == 0 {
		return 0, nil
	}
	if err := f.copyData(c); err != nil {
		return 0, err
	}
	n, err := f.upper().WriteAt(c, src, offset)
	return n, f.node.fs.changedUnless(err)
}

// Append implements vfs.Appender.
func (f *file) Append(c vfs.Caller, src []byte) (int, int64, error) {
	if err := f.copyData(c); err != nil {
		return 0, 0, err
	}
	n, end, err := f.upper().Append(c, src)
	return n, end, f.node.fs.changedUnless(err)
}

// Allocate implements vfs.Allocator.
func (f *file) Allocate(c vfs.Caller, mode uint32, offset, length int64) error {
	if err := f.copyData(c); err != nil {
		return err
	}
	return f.node.fs.changedUnless(f.upper().Allocate(c, mode, offset, length))
}

// SeekTo implements vfs.Seeker.
func (f *file) SeekTo(c vfs.Caller, current, offset int64, whence int) (int64, error) {
	if f.node.ownData.Load() {
		return f.upper().SeekTo(c, current, offset, whence)
	}
	if lower, ok := f.lower.(vfs.Seeker); ok {
		return lower.SeekTo(c, current, offset, whence)
	}
	stat, err := f.node.Stat(c)
	if err != nil {
		return 0, err
	}
	switch whence {
	case unix.SEEK_SET:
	case unix.SEEK_CUR:
		offset += current
	case unix.SEEK_END:
		offset += stat.Size
	case unix.SEEK_DATA, unix.SEEK_HOLE:
		if offset < 0 || offset >= stat.Size {
			return 0, unix.ENXIO
		}
		if whence == unix.SEEK_HOLE {
			offset = stat.Size
		}
	default:
		return 0, unix.EINVAL
	}
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return offset, nil
}

// Backing implements vfs.Mappable.
func (f *file) Backing(c vfs.Caller, shared bool) (platform.HostFD, error) {
	switch {
	case shared && f.flags.Writable():
		if err := f.copyData(c); err != nil {
			return 0, err
		}
		// The host does not report every write through a mapping, and make and
		// git must not take the file for unchanged.
		if err := f.node.SetStat(c, vfs.Change{Mask: vfs.ChangeMtime, Mtime: vfs.Now()}); err != nil {
			return 0, err
		}
	case shared && !f.node.ownData.Load():
		if stat, err := f.node.Stat(c); err == nil && (stat.Size <= sharedCopyLimit || f.node.writers.Load() > 0) {
			_ = f.copyData(c) // with no room for a copy, there is none for a write to miss
		}
	}
	if f.node.ownData.Load() {
		return f.upper().Backing(c, shared)
	}
	if lower, ok := f.lower.(vfs.Mappable); ok {
		return lower.Backing(c, shared)
	}
	return 0, unix.ENODEV
}
