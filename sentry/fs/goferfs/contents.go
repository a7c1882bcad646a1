package goferfs

import (
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Contents reads and writes a regular file through a descriptor that others share.
type Contents struct {
	FD gofer.FD

	// Offset is held while the host's offset matters.
	Offset *sync.Mutex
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

// ReadAt implements vfs.RandomAccess.
func (f Contents) ReadAt(_ vfs.Caller, dst []byte, offset int64) (n int, err error) {
	err = uninterrupted(func() error {
		n, err = unix.Pread(int(f.FD), dst, offset)
		return err
	})
	return max(n, 0), err
}

// WriteAt implements vfs.RandomAccess.
func (f Contents) WriteAt(_ vfs.Caller, src []byte, offset int64) (n int, err error) {
	err = uninterrupted(func() error {
		n, err = unix.Pwrite(int(f.FD), src, offset)
		return err
	})
	return max(n, 0), err
}

// Append implements vfs.Appender. It is atomic against the host's appends too,
// except on an overlayfs that ignores RWF_APPEND, as that of Linux 6.1 does.
func (f Contents) Append(_ vfs.Caller, src []byte) (n int, end int64, err error) {
	f.Offset.Lock()
	defer f.Offset.Unlock()
	// There the data goes to the offset. A file that cannot seek is not on one.
	_, _ = unix.Seek(int(f.FD), 0, io.SeekEnd)
	err = uninterrupted(func() error {
		// With offset -1 the host's offset ends up after the data.
		n, err = unix.Pwritev2(int(f.FD), [][]byte{src}, -1, unix.RWF_APPEND)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	end, err = unix.Seek(int(f.FD), 0, io.SeekCurrent)
	return n, end, err
}

// SeekTo implements vfs.Seeker.
func (f Contents) SeekTo(_ vfs.Caller, current, offset int64, whence vfs.Whence) (int64, error) {
	if whence <= unix.SEEK_CUR {
		return whence.Resolve(current, offset, 0)
	}
	f.Offset.Lock()
	defer f.Offset.Unlock()
	return unix.Seek(int(f.FD), offset, int(whence))
}

// Allocate implements vfs.Allocator.
func (f Contents) Allocate(_ vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	return uninterrupted(func() error { return unix.Fallocate(int(f.FD), uint32(mode), offset, length) })
}

// Truncate sets the size.
func (f Contents) Truncate(size int64) error {
	return uninterrupted(func() error { return unix.Ftruncate(int(f.FD), size) })
}

// Sync implements vfs.Syncer.
func (f Contents) Sync(_ vfs.Caller, dataOnly bool) error {
	if dataOnly {
		return uninterrupted(func() error { return unix.Fdatasync(int(f.FD)) })
	}
	return uninterrupted(func() error { return unix.Fsync(int(f.FD)) })
}
