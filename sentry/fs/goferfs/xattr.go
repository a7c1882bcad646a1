package goferfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// askXattr spares the round trip for the labels and ACLs that ls and cp look for
// on every file.
func (n *inode) askXattr(name string, request func(gofer.Ref) error) error {
	if !gofer.ServesXattr(name) {
		return unix.EOPNOTSUPP
	}
	return orAbsent(n.ask(func(ref gofer.Ref, _ tick) error { return request(ref) }))
}

// GetXattr implements vfs.Xattrs.
func (n *inode) GetXattr(_ vfs.Caller, name string) (value []byte, err error) {
	if name == auth.CapabilityAttribute {
		return n.capabilities()
	}
	err = n.askXattr(name, func(ref gofer.Ref) error {
		value, err = n.fs.host.client.GetXattr(ref, name)
		return err
	})
	return value, err
}

// SetXattr implements vfs.Xattrs.
func (n *inode) SetXattr(_ vfs.Caller, name string, value []byte, flags vfs.XattrFlags) error {
	outside := &n.fs.host.outside
	defer outside.end(outside.begin(unix.IN_ATTRIB, n, nil))
	return n.askXattr(name, func(ref gofer.Ref) error { return n.fs.host.client.SetXattr(ref, name, value, int(flags)) })
}

// RemoveXattr implements vfs.Xattrs.
func (n *inode) RemoveXattr(_ vfs.Caller, name string) error {
	outside := &n.fs.host.outside
	defer outside.end(outside.begin(unix.IN_ATTRIB, n, nil))
	return n.askXattr(name, func(ref gofer.Ref) error { return n.fs.host.client.RemoveXattr(ref, name) })
}

// ListXattrs implements vfs.Xattrs.
func (n *inode) ListXattrs(vfs.Caller) (names []string, err error) {
	err = n.ask(func(ref gofer.Ref, _ tick) error {
		names, err = n.fs.host.client.ListXattrs(ref)
		return err
	})
	return names, orAbsent(err)
}
