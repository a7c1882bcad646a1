package goferfs

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The host clears a file's set-ID bits whenever the Sentry changes its contents,
// since the Sentry has no CAP_FSETID. Those that the guest's writer may keep are
// put back. No other change by the guest may come in between, or the bits would
// return over another user's data, or undo a chmod or a chown. Nothing holds off
// a writer on the host.

const setIDBits = unix.S_ISUID | unix.S_ISGID

// setIDLocks are shared to change a file's contents or attributes, and held to
// change the contents of a file with a set-ID bit. They go by inode number, since
// two exports can hold the same file.
type setIDLocks [64]sync.RWMutex

func (l *setIDLocks) of(ino uint64) *sync.RWMutex { return &l[ino%uint64(len(l))] }

// modify makes a call that changes the file's contents for c.
func (n *inode) modify(c vfs.Caller, call func() error) error {
	outside := &n.fs.host.outside
	defer outside.end(outside.begin(unix.IN_MODIFY|unix.IN_ATTRIB, n, nil))
	n.setID.RLock()
	if n.access.Load().Mode&setIDBits == 0 {
		defer n.setID.RUnlock()
		return uninterrupted(call)
	}
	n.setID.RUnlock()
	n.setID.Lock()
	defer n.setID.Unlock()
	before, err := n.Stat(c)
	if err != nil {
		return err
	}
	// The VFS may have looked while another writer had the bits off.
	kept := vfs.PermissionsAfterWrite(c.Credentials(), vfs.Access{Mode: before.Mode, UID: before.UID, GID: before.GID})
	restore := vfs.Change{Mask: vfs.ChangeMode, Mode: kept}
	if kept != before.Mode.Permissions() {
		if err := n.setStat(restore); err != nil {
			return err
		}
	}
	if err = uninterrupted(call); kept&setIDBits == 0 {
		return err
	}
	after, statErr := n.Stat(c)
	left := after.Mode.Permissions()
	if statErr == nil && after.UID == before.UID && after.GID == before.GID && left != kept && left|kept&setIDBits == kept {
		// A gofer that may not do so leaves what a native write would.
		_ = n.setStat(restore)
	}
	return err
}
