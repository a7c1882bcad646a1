package kernel

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// NamespaceName is the text of a link in /proc/PID/ns.
func NamespaceName(ns Namespace) string { return fmt.Sprintf("%v:[%d]", ns.Kind(), ns.Number()) }

// NamespaceLocation is where such a link leads. Opening or mounting it keeps the
// namespace alive.
func (k *Kernel) NamespaceLocation(ns Namespace) vfs.Location {
	inode := &namespaceInode{kernel: k, ns: ns}
	return k.vfs.NewLoneFile(inode, NamespaceName(ns), inode)
}

// A namespaceInode is also a filesystem of its own, and so hears of its mounts.
type namespaceInode struct {
	vfs.InodeDefaults
	kernel *Kernel
	ns     Namespace
	held   bool // by mounts; guarded by the VFS
}

func (*namespaceInode) Type() string        { return "nsfs" }
func (*namespaceInode) Root() vfs.Directory { return nil }

func (*namespaceInode) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	return unix.Statfs_t{Type: unix.NSFS_MAGIC, Bsize: platform.PageSize, Frsize: platform.PageSize, Namelen: unix.NAME_MAX}, nil
}

// Mounted implements vfs.Mounter.
func (i *namespaceInode) Mounted() { i.held = i.ns.tryHold() }

// Unmounted implements vfs.Unmounter. The end of a mount namespace takes the lock
// under which it is called.
func (i *namespaceInode) Unmounted() {
	if i.held {
		i.held = false
		go i.ns.Release()
	}
}

// Keeps implements vfs.MountKeeper.
func (i *namespaceInode) Keeps() *vfs.MountNamespace {
	if ns, ok := i.ns.(*MountNamespace); ok {
		return ns.mounts
	}
	return nil
}

func (*namespaceInode) Access() vfs.Access { return vfs.Access{Mode: unix.S_IFREG | 0o444} }

func (i *namespaceInode) Stat(vfs.Caller) (vfs.Stat, error) {
	made := unix.NsecToTimespec(i.kernel.started.UnixNano())
	return vfs.Stat{
		Dev: i.kernel.namespaces.device(i.kernel.vfs), Ino: i.ns.Number(), Mode: i.Access().Mode, Nlink: 1,
		Atime: made, Mtime: made, Ctime: made,
	}, nil
}

func (i *namespaceInode) Open(_ vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	switch {
	case flags.Writable():
		return nil, unix.EPERM
	case !i.ns.tryHold():
		return nil, unix.ENOENT
	}
	return NamespaceFile{Namespace: i.ns}, nil
}

// A NamespaceFile is an open namespace, for setns.
type NamespaceFile struct {
	vfs.AlwaysReady
	Namespace Namespace
}

// Close implements vfs.FileOps.
func (f NamespaceFile) Close() { f.Namespace.Release() }

// Ioctl implements vfs.Ioctler.
func (f NamespaceFile) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	t := c.(*Task)
	users, isUser := f.Namespace.(UserNamespace)
	pids, isPID := f.Namespace.(*PIDNamespace)
	switch {
	case request == unix.NS_GET_NSTYPE:
		return int(f.Namespace.Kind().Flag()), nil
	case request == unix.NS_GET_USERNS, request == unix.NS_GET_PARENT && isUser:
		owner := f.Namespace.Owner()
		if isUser && users.Level() == 0 || !t.UserNamespace().Contains(owner) {
			return 0, unix.EPERM
		}
		return t.openNamespace(UserNamespace{owner})
	case request == unix.NS_GET_PARENT && isPID:
		if pids.parent == nil || !t.PIDNamespace().Contains(pids.parent) {
			return 0, unix.EPERM
		}
		return t.openNamespace(pids.parent)
	case request == unix.NS_GET_OWNER_UID && isUser:
		return 0, guest.Ptr[auth.UID](arg).Store(t, t.UserNamespace().ShownUID(users.UserNamespace.Owner()))
	case request == unix.NS_GET_PARENT, request == unix.NS_GET_OWNER_UID:
		return 0, unix.EINVAL
	case request == unix.NS_GET_PID_FROM_PIDNS, request == unix.NS_GET_TGID_FROM_PIDNS:
		return translatePID(PID(arg), pids, t.PIDNamespace(), request == unix.NS_GET_TGID_FROM_PIDNS)
	case request == unix.NS_GET_PID_IN_PIDNS, request == unix.NS_GET_TGID_IN_PIDNS:
		return translatePID(PID(arg), t.PIDNamespace(), pids, request == unix.NS_GET_TGID_IN_PIDNS)
	}
	return 0, unix.ENOTTY
}

func translatePID(number PID, from, to *PIDNamespace, ofProcess bool) (int, error) {
	if from == nil || to == nil {
		return 0, unix.EINVAL
	}
	t := from.Task(number)
	if t == nil {
		return 0, unix.ESRCH
	}
	id := t.ID()
	if ofProcess {
		id = t.process.id
	}
	if id.In(to) == 0 {
		return 0, unix.ESRCH
	}
	return int(id.In(to)), nil
}

// openNamespace gives the task a descriptor of ns, as the result of an ioctl.
func (t *Task) openNamespace(ns Namespace) (int, error) {
	file, err := t.fs.Open(t, vfs.Path{From: t.kernel.NamespaceLocation(ns), AllowEmpty: true}, unix.O_RDONLY, 0)
	if err != nil {
		return 0, err
	}
	fd, err := t.files.Add(file, true)
	return int(fd), err
}
