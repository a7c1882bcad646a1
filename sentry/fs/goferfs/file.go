package goferfs

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A file is an open regular file.
type file struct {
	vfs.AlwaysReady
	descriptor *descriptor

	mu       sync.Mutex
	reopened *descriptor // for mappings, once descriptor is outdated
}

// Open implements vfs.Inode.
func (n *inode) Open(_ vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	h := n.fs.host
	h.mu.Lock()
	prepared := n.created
	n.created = nil
	if d := n.descriptors[unix.O_RDONLY]; prepared == nil && d != nil && d.reserved {
		prepared, d.reserved = d.hold(), false
	}
	h.mu.Unlock()
	if prepared != nil {
		defer prepared.release()
	}
	access := gofer.Access(unix.O_RDONLY)
	if flags.Writable() {
		access = gofer.Access(flags & unix.O_ACCMODE)
	}
	d, err := n.acquire(access)
	if err == unix.ESTALE {
		n.contest()
	}
	if err != nil {
		return nil, err
	}
	return &file{descriptor: d}, nil
}

func (f *file) contents() Contents { return Contents{f.descriptor.fd, &f.descriptor.offset} }

// ReadAt implements vfs.RandomAccess.
func (f *file) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	return f.contents().ReadAt(c, dst, offset)
}

// WriteAt implements vfs.RandomAccess.
func (f *file) WriteAt(c vfs.Caller, src []byte, offset int64) (n int, err error) {
	err = f.descriptor.inode.modify(c, func() error {
		n, err = f.contents().WriteAt(c, src, offset)
		return err
	})
	return n, err
}

// Append implements vfs.Appender.
func (f *file) Append(c vfs.Caller, src []byte) (n int, end int64, err error) {
	err = f.descriptor.inode.modify(c, func() error {
		n, end, err = f.contents().Append(c, src)
		return err
	})
	return n, end, err
}

// SeekTo implements vfs.Seeker.
func (f *file) SeekTo(c vfs.Caller, current, offset int64, whence vfs.Whence) (int64, error) {
	return f.contents().SeekTo(c, current, offset, whence)
}

// Allocate implements vfs.Allocator.
func (f *file) Allocate(c vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	return f.descriptor.inode.modify(c, func() error { return f.contents().Allocate(c, mode, offset, length) })
}

// Sync implements vfs.Syncer.
func (f *file) Sync(c vfs.Caller, dataOnly bool) error { return f.contents().Sync(c, dataOnly) }

// Backing implements vfs.Mappable.
func (f *file) Backing(vfs.Caller, bool) (platform.HostFD, error) {
	d := f.descriptor
	if !d.lower {
		return platform.HostFD(d.fd), nil
	}
	h := d.inode.fs.host
	h.drain()
	h.mu.RLock()
	outdated := d.outdated()
	h.mu.RUnlock()
	if !outdated {
		return platform.HostFD(d.fd), nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reopened == nil {
		reopened, err := d.inode.acquire(unix.O_RDONLY)
		if err != nil {
			return 0, err
		}
		f.reopened = reopened
	}
	return platform.HostFD(f.reopened.fd), nil
}

// Close implements vfs.FileOps. It sends the gofer nothing.
func (f *file) Close() {
	d := f.descriptor
	if d.access != unix.O_RDONLY {
		// While there is a descriptor, what the writes changed is cheap to learn.
		d.inode.fs.host.drain()
		d.inode.statThrough(d, true)
	}
	d.release()
	if f.reopened != nil {
		f.reopened.release()
	}
}
