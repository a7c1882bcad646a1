package tmpfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// hostSeals are enforced by the file's memfd, since only the host sees writes
// through a mapping.
const hostSeals vfs.Seals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_WRITE | unix.F_SEAL_FUTURE_WRITE

// MemfdOptions are what the flags of memfd_create ask for.
type MemfdOptions struct {
	AllowSealing bool
	NoExec       bool // implies AllowSealing
}

// NewMemfd returns the inode of a new memfd, and that inode opened for reading
// and writing.
func (fs *Filesystem) NewMemfd(c vfs.Caller, options MemfdOptions) (vfs.Inode, vfs.FileOps, error) {
	creds := c.Credentials()
	spec := vfs.NewNode{Mode: unix.S_IFREG | 0o777, UID: creds.FSUID, GID: creds.FSGID}
	if options.NoExec {
		spec.Mode &^= 0o111
	}
	n, err := fs.NewTemp(spec)
	if err != nil {
		return nil, nil, err
	}
	if options.NoExec {
		n.seals = unix.F_SEAL_EXEC
	} else if options.AllowSealing {
		n.seals = 0
	}
	file, err := n.Open(c, unix.O_RDWR)
	return n, file, err
}

// Seals implements vfs.Sealer.
func (f *File) Seals() (vfs.Seals, error) {
	f.node.mu.RLock()
	defer f.node.mu.RUnlock()
	return f.node.seals, nil
}

// AddSeals implements vfs.Sealer.
func (f *File) AddSeals(seals vfs.Seals) error {
	n := f.node
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case seals&^(hostSeals|unix.F_SEAL_SEAL|unix.F_SEAL_EXEC) != 0:
		return unix.EINVAL
	case n.seals&unix.F_SEAL_SEAL != 0:
		return unix.EPERM
	}
	// Sealing an executable file's mode also seals its contents.
	if seals&unix.F_SEAL_EXEC != 0 && n.stat.Mode&0o111 != 0 {
		seals |= hostSeals
	}
	if seals&hostSeals != 0 {
		if err := n.data.spill(); err != nil {
			return err
		}
		if _, err := unix.FcntlInt(uintptr(n.data.host.fd), unix.F_ADD_SEALS, int(seals&hostSeals)); err != nil {
			return err
		}
	}
	n.seals |= seals
	return nil
}
