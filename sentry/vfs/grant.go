package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Grant returns the privileges that c gets by executing the file at l.
func (l Location) Grant(c Caller) (auth.Grant, error) {
	g, users := auth.NoGrant(), c.Credentials().UserNamespace
	if !l.mayGrant(c) {
		return g, nil
	}
	if file := l.Inode().Access(); users.Maps(file.UID, file.GID) {
		if file.Mode&unix.S_ISUID != 0 {
			g.UID = file.UID
		}
		if file.Mode.runsAsGroup() {
			g.GID = file.GID
		}
	}
	x, ok := l.Inode().(Xattrs)
	if !ok {
		return g, nil
	}
	value, err := x.GetXattr(c, auth.CapabilityAttribute)
	switch err {
	case nil:
		g.Capabilities, err = auth.ParseFileCapabilities(value)
	case unix.ENODATA, unix.EOPNOTSUPP:
		err = nil
	}
	return g, err
}

// mayGrant distrusts the mounts of other namespaces, where a user may have lifted
// nosuid, and filesystems that a user namespace beside or below the caller's made.
func (l Location) mayGrant(c Caller) bool {
	if task, ok := c.(NamespacedCaller); ok && !l.pathless() && !task.MountNamespace().contains(l) {
		return false
	}
	return !l.MountFlags().Has(NoSUID) && l.mount.tree.owner.Contains(c.Credentials().UserNamespace)
}

// dropCapabilities precedes a change to a regular file's contents or owner.
func (l Location) dropCapabilities(c Caller) error {
	state := l.Inode().State()
	if !state.capable.Load() {
		return nil
	}
	if err := l.Inode().(Xattrs).RemoveXattr(c, auth.CapabilityAttribute); err != nil && err != unix.ENODATA && err != unix.EOPNOTSUPP {
		return err
	}
	state.capable.Store(false)
	return nil
}
