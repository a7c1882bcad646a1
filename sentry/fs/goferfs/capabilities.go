package goferfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A version differs after any change to a file that has been noticed.
type version struct {
	changedAt tick
	ctime     vfs.Time
}

// knownCapabilities is what the gofer said of one version of a file.
type knownCapabilities struct {
	of    version
	value []byte
	err   error
}

// capabilities reads security.capability, which every execve asks for, once for
// each version of the file.
func (n *inode) capabilities() ([]byte, error) {
	n.fs.host.mu.RLock()
	now := version{n.changedAt, n.node.Ctime}
	n.fs.host.mu.RUnlock()
	if known := n.knownCapabilities.Load(); known != nil && known.of == now {
		return known.value, known.err
	}
	known := &knownCapabilities{of: now}
	known.err = n.ask(func(ref gofer.Ref, _ tick) (err error) {
		known.value, err = n.fs.host.client.GetXattr(ref, auth.CapabilityAttribute)
		return err
	})
	switch known.err {
	case nil, unix.ENODATA, unix.EOPNOTSUPP:
		n.knownCapabilities.Store(known)
	case unix.EOVERFLOW, unix.ESTALE:
		// They belong to a user namespace that the gofer cannot see, or the file has lost its name.
		known.err = unix.ENODATA
	}
	return known.value, known.err
}
