package goferfs

import (
	"io"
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

// uninterrupted repeats a call that a signal to the Sentry cut short, as it can
// on FUSE and network filesystems.
func uninterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

func (f *file) fd() int { return int(f.descriptor.fd) }

// ReadAt implements vfs.RandomAccess.
func (f *file) ReadAt(_ vfs.Caller, dst []byte, offset int64) (n int, err error) {
	err = uninterrupted(func() error {
		n, err = unix.Pread(f.fd(), dst, offset)
		return err
	})
	return max(n, 0), err
}

// WriteAt implements vfs.RandomAccess.
func (f *file) WriteAt(c vfs.Caller, src []byte, offset int64) (n int, err error) {
	err = f.descriptor.inode.modify(c, func() error {
		n, err = unix.Pwrite(f.fd(), src, offset)
		return err
	})
	return max(n, 0), err
}

// Append implements vfs.Appender. It is atomic against the host's appends too.
func (f *file) Append(c vfs.Caller, src []byte) (n int, end int64, err error) {
	f.descriptor.offset.Lock()
	defer f.descriptor.offset.Unlock()
	err = f.descriptor.inode.modify(c, func() error {
		// With offset -1 the host's offset ends up after the data.
		n, err = unix.Pwritev2(f.fd(), [][]byte{src}, -1, unix.RWF_APPEND)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	end, err = unix.Seek(f.fd(), 0, io.SeekCurrent)
	return n, end, err
}

// SeekTo implements vfs.Seeker.
func (f *file) SeekTo(_ vfs.Caller, current, offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += current
	default:
		f.descriptor.offset.Lock()
		defer f.descriptor.offset.Unlock()
		return unix.Seek(f.fd(), offset, whence)
	}
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return offset, nil
}

// Allocate implements vfs.Allocator.
func (f *file) Allocate(c vfs.Caller, mode uint32, offset, length int64) error {
	return f.descriptor.inode.modify(c, func() error { return unix.Fallocate(f.fd(), mode, offset, length) })
}

// Sync implements vfs.Syncer.
func (f *file) Sync(_ vfs.Caller, dataOnly bool) error {
	if dataOnly {
		return uninterrupted(func() error { return unix.Fdatasync(f.fd()) })
	}
	return uninterrupted(func() error { return unix.Fsync(f.fd()) })
}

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
