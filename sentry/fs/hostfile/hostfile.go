// Package hostfile gives the guest a descriptor that the Sentry inherited, such as
// its standard input. It is not an API.
//
// The open file is shared with processes outside the sandbox. So its O_NONBLOCK
// is never changed, its offset is the host's, and nothing is read from it until
// the guest asks. A terminal or a socket is only a stream of bytes.
package hostfile

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// New takes over a descriptor, which closes with the guest's last use of it. The
// file appears to belong to c.
func New(v *vfs.VFS, c vfs.Caller, fd platform.HostFD) (*vfs.File, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(fd), &st); err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	hostFlags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	mode, creds := vfs.Mode(st.Mode), c.Credentials()
	if mode.IsDir() || hostFlags&unix.O_PATH != 0 {
		return nil, fmt.Errorf("descriptor %d is a directory or a bare path, which a sandbox cannot be given", fd)
	}
	n := &inode{
		fd: int(fd), flags: vfs.OpenFlags(hostFlags) & (unix.O_ACCMODE | unix.O_APPEND), dev: v.NewDevice(), opens: 1,
		access: vfs.Access{Mode: mode | 0o600, UID: creds.FSUID, GID: creds.FSGID},
	}
	if mode.IsRegular() {
		return v.NewUnlinkedFile(fmt.Sprintf("/host:[%d]", st.Ino), n, n.flags|vfs.LargeFile, &inherited{regular{inode: n}, hostOffset(fd)}), nil
	}
	if n.stream, err = newStream(n, mode.Type()); err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	name := "host"
	if kind := mode.Type(); kind == unix.S_IFIFO || kind == unix.S_IFSOCK {
		// A program that saw a socket would go on to ask for its address.
		n.access.Mode, name = unix.S_IFIFO|0o600, "pipe"
	}
	return v.NewUnlinkedFile(fmt.Sprintf("%s:[%d]", name, st.Ino), n, n.flags, n.stream), nil
}

// An inode is the descriptor, which /proc/self/fd/N can open again.
type inode struct {
	vfs.InodeState
	fd     int
	flags  vfs.OpenFlags
	dev    vfs.Device
	access vfs.Access
	stream vfs.FileOps // nil for a regular file

	// mu is shared by whoever uses fd without having the file open.
	mu    sync.RWMutex
	opens int
}

// The VFS finds these by type assertion, so only this notices when a method stops fitting.
var (
	_ vfs.Allocator    = (*regular)(nil)
	_ vfs.Appender     = (*regular)(nil)
	_ vfs.Mappable     = (*regular)(nil)
	_ vfs.RandomAccess = (*regular)(nil)
	_ vfs.Syncer       = (*regular)(nil)
	_ vfs.Seeker       = (*inherited)(nil)
	_ vfs.Stream       = (*inherited)(nil)
	_ vfs.Seeker       = (*device)(nil)
	_ vfs.Stream       = (*device)(nil)
	_ vfs.Stream       = (*stream)(nil)
)

func (n *inode) Access() vfs.Access { return n.access }

func (n *inode) Stat(vfs.Caller) (vfs.Stat, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	var st unix.Stat_t
	if n.opens > 0 {
		if err := unix.Fstat(n.fd, &st); err != nil {
			return vfs.Stat{}, err
		}
	}
	return vfs.Stat{
		Dev: n.dev, Rdev: vfs.Device(st.Rdev), Ino: st.Ino, Nlink: uint32(st.Nlink),
		Mode: n.access.Mode, UID: n.access.UID, GID: n.access.GID,
		Size: st.Size, Blocks: st.Blocks, Atime: st.Atim, Mtime: st.Mtim, Ctime: st.Ctim,
	}, nil
}

// SetStat can change nothing but the size: the file is not the sandbox's.
func (n *inode) SetStat(_ vfs.Caller, change vfs.Change) error {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if change.Mask != vfs.ChangeSize || n.opens == 0 {
		return unix.EPERM
	}
	return unix.Ftruncate(n.fd, change.Size)
}

// Open grants no access that the descriptor lacks.
func (n *inode) Open(_ vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.opens == 0:
		return nil, unix.ENXIO
	case flags.Readable() && !n.flags.Readable(), flags.Writable() && !n.flags.Writable():
		return nil, unix.EACCES
	}
	if n.opens++; n.stream != nil {
		return n.stream, nil
	}
	return &regular{inode: n, narrowed: n.flags.Writable() && !flags.Writable()}, nil
}

// release ends one open. The last one calls last, and closes the descriptor.
func (n *inode) release(last func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.opens--; n.opens == 0 {
		last()
		unix.Close(n.fd)
	}
}

// transfer repeats a read or a write that a signal to the Sentry cut short.
func transfer(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR {
			return max(n, 0), err
		}
	}
}
