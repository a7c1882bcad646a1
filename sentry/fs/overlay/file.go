package overlay

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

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
		if f.lower, err = n.lowerNow().Open(c, unix.O_RDONLY); err != nil {
			n.Unpin()
			return nil, err
		}
	} else if n.ownData.Load() && n.stored != nil {
		// Programs expect a lack of descriptors here, and not from a read.
		if _, err := n.stored.open(n.fs.disk, flags.Writable()); err != nil {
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

// contents is a file's own data, in memory or on a Disk.
type contents interface {
	vfs.RandomAccess
	vfs.Appender
	vfs.Allocator
	vfs.Seeker
	vfs.Mappable
}

// own copies the data up, if need be, and returns it.
func (f *file) own(c vfs.Caller) (contents, error) {
	upper, err := f.node.copyData(c, f.lower, math.MaxInt64)
	if err != nil {
		return nil, err
	} else if s := f.node.stored; s != nil {
		return s.open(f.node.fs.disk, f.flags.Writable())
	}
	return upper.Borrow(f.flags), nil
}

// Sync implements vfs.Syncer.
func (f *file) Sync(c vfs.Caller, dataOnly bool) error {
	if n := f.node; n.ownData.Load() && n.stored != nil {
		data, err := n.stored.open(n.fs.disk, f.flags.Writable())
		if err == nil {
			err = data.Sync(c, dataOnly)
		}
		if err != nil {
			return err
		}
	}
	return f.node.Sync(c, dataOnly)
}

// ReadAt implements vfs.RandomAccess.
func (f *file) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	if f.node.ownData.Load() {
		data, err := f.own(c)
		if err != nil {
			return 0, err
		}
		return data.ReadAt(c, dst, offset)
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
	data, err := f.own(c)
	if err != nil {
		return 0, err
	}
	n, err := data.WriteAt(c, src, offset)
	return n, f.node.fs.changedUnless(err)
}

// Append implements vfs.Appender.
func (f *file) Append(c vfs.Caller, src []byte) (int, int64, error) {
	data, err := f.own(c)
	if err != nil {
		return 0, 0, err
	}
	n, end, err := data.Append(c, src)
	return n, end, f.node.fs.changedUnless(err)
}

// Allocate implements vfs.Allocator.
func (f *file) Allocate(c vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	data, err := f.own(c)
	if err != nil {
		return err
	}
	return f.node.fs.changedUnless(data.Allocate(c, mode, offset, length))
}

// SeekTo implements vfs.Seeker.
func (f *file) SeekTo(c vfs.Caller, current, offset int64, whence vfs.Whence) (int64, error) {
	if f.node.ownData.Load() {
		data, err := f.own(c)
		if err != nil {
			return 0, err
		}
		return data.SeekTo(c, current, offset, whence)
	}
	if lower, ok := f.lower.(vfs.Seeker); ok {
		return lower.SeekTo(c, current, offset, whence)
	}
	stat, err := f.node.Stat(c)
	if err != nil {
		return 0, err
	}
	return whence.Resolve(current, offset, stat.Size)
}

// Backing implements vfs.Mappable.
func (f *file) Backing(c vfs.Caller, shared bool) (platform.HostFD, error) {
	switch {
	case shared && f.flags.Writable():
		if _, err := f.own(c); err != nil {
			return 0, err
		}
		// The host does not report every write through a mapping, and make and
		// git must not take the file for unchanged.
		if err := f.node.SetStat(c, vfs.Change{Mask: vfs.ChangeMtime, Mtime: vfs.Now()}); err != nil {
			return 0, err
		}
	case shared && !f.node.ownData.Load():
		// A copy lets the mapping show later writes. With no room for one, there is none for a write to miss.
		if f.node.writers.Load() > 0 {
			_, _ = f.own(c)
		} else {
			f.node.copyIfSmall(c, f.lower)
		}
	}
	if f.node.ownData.Load() {
		data, err := f.own(c)
		if err != nil {
			return 0, err
		}
		return data.Backing(c, shared)
	}
	if lower, ok := f.lower.(vfs.Mappable); ok {
		return lower.Backing(c, shared)
	}
	return 0, unix.ENODEV
}
