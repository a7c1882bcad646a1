package hostfile

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// regular is a regular file opened again, which has an offset of its own.
type regular struct {
	vfs.AlwaysReady
	inode *inode

	// narrowed says that the descriptor is writable and this open is not.
	narrowed bool
}

func (f *regular) ReadAt(_ vfs.Caller, dst []byte, offset int64) (int, error) {
	return transfer(func() (int, error) { return unix.Pread(f.inode.fd, dst, offset) })
}

func (f *regular) WriteAt(_ vfs.Caller, src []byte, offset int64) (int, error) {
	return transfer(func() (int, error) { return unix.Pwrite(f.inode.fd, src, offset) })
}

func (f *regular) Append(c vfs.Caller, src []byte) (int, int64, error) {
	stat, err := f.inode.Stat(c)
	if err != nil {
		return 0, 0, err
	}
	// With an offset other than -1, the shared one stays where it is. The overlayfs
	// of Linux 6.1 ignores the flag, and writes at the offset.
	n, err := transfer(func() (int, error) { return unix.Pwritev2(f.inode.fd, [][]byte{src}, stat.Size, unix.RWF_APPEND) })
	if err != nil {
		return 0, 0, err
	}
	stat, err = f.inode.Stat(c)
	return n, stat.Size, err
}

func (f *regular) Allocate(_ vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	_, err := transfer(func() (int, error) { return 0, unix.Fallocate(f.inode.fd, uint32(mode), offset, length) })
	return err
}

func (f *regular) Sync(_ vfs.Caller, dataOnly bool) error {
	sync := unix.Fsync
	if dataOnly {
		sync = unix.Fdatasync
	}
	_, err := transfer(func() (int, error) { return 0, sync(f.inode.fd) })
	return err
}

func (f *regular) Backing(_ vfs.Caller, shared bool) (platform.HostFD, error) {
	if shared && f.narrowed {
		return 0, unix.ENODEV
	}
	return platform.HostFD(f.inode.fd), nil
}

func (f *regular) Close() { f.inode.release(func() {}) }

// inherited is a regular file as the parent opened it. It reads and writes at the
// host's offset, which the parent and the other standard streams may share.
type inherited struct {
	regular
	hostOffset
}

// A hostOffset is a descriptor that is read and written wherever the host has its offset.
type hostOffset int

func (fd hostOffset) Read(_ vfs.Caller, dst []byte) (int, error) {
	return transfer(func() (int, error) { return unix.Read(int(fd), dst) })
}

func (fd hostOffset) Write(_ vfs.Caller, src []byte) (int, error) {
	return transfer(func() (int, error) { return unix.Write(int(fd), src) })
}

func (fd hostOffset) SeekTo(_ vfs.Caller, _, offset int64, whence vfs.Whence) (int64, error) {
	return unix.Seek(int(fd), offset, int(whence))
}
