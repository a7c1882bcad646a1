package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A home is all that a change of namespaces changes about a task.
type home struct {
	credentials *auth.Credentials
	namespaces  *HeldNamespaces
	fs          *vfs.Context
}

// newHome returns the task's own, with a new namespace for each of flags. The
// caller releases its namespaces.
func (t *Task) newHome(flags CloneFlags, ownFS bool) (h home, err error) {
	if h = (home{credentials: t.Credentials(), fs: t.fs}); ownFS {
		h.fs = t.fs.Clone()
	}
	if flags.Any(unix.CLONE_NEWUSER) {
		// The new namespace's root could break out of a chroot.
		if t.fs.Root() != t.MountNamespace().Root() {
			return h, unix.EPERM
		}
		users, err := t.kernel.NewUserNamespace(h.credentials)
		if err != nil {
			return h, err
		}
		h.credentials = h.credentials.Enter(users)
	}
	if flags &= NamespaceFlags &^ unix.CLONE_NEWUSER; flags == 0 {
		h.namespaces = t.namespaces.share()
		return h, nil
	}
	if !h.credentials.CanHere(unix.CAP_SYS_ADMIN) {
		return h, unix.EPERM
	}
	next := t.namespaces.Namespaces
	for kind := PIDKind; kind < NamespaceKinds; kind++ {
		if flags.Any(kind.Flag()) {
			if err := t.renew(&next, kind, h); err != nil {
				return h, err
			}
			defer next.Of(kind).Release()
		}
	}
	h.namespaces = next.Hold()
	return h, nil
}

// renew replaces one of n with a new one, for the caller to release.
func (t *Task) renew(n *Namespaces, kind NamespaceKind, h home) (err error) {
	switch k, maker := t.kernel, h.credentials; kind {
	case PIDKind:
		if n.PID != t.PIDNamespace() {
			return unix.EINVAL
		}
		n.PID, err = k.NewPIDNamespace(maker, n.PID)
	case UTSKind:
		n.UTS, err = k.NewUTSNamespace(maker, n.UTS.Hostname(), n.UTS.Domainname())
	case IPCKind:
		n.IPC, err = k.NewIPCNamespace(maker)
	case NetworkKind:
		n.Network, err = k.newNetworkNamespace(maker)
	case CgroupKind:
		n.Cgroup, err = k.NewCgroupNamespace(maker)
	case MountKind:
		var mounts *vfs.MountNamespace
		if mounts, err = n.Mount.mounts.Copy(maker.UserNamespace, h.fs); err == nil {
			n.Mount, err = k.NewMountNamespace(maker, mounts)
		}
	}
	return err
}

// moveTo takes over h.
func (t *Task) moveTo(h home) {
	if h.namespaces.IPC != t.namespaces.IPC {
		t.leaveUndoList()
	}
	t.process.mu.Lock()
	old := t.namespaces
	t.namespaces, t.fs = h.namespaces, h.fs
	t.process.mu.Unlock()
	t.SetCredentials(h.credentials)
	old.Release()
}

// Unshare is unshare(2). It changes nothing if it fails.
func (t *Task) Unshare(flags CloneFlags) error {
	// These only ask whether the task is alone already.
	const checked = unix.CLONE_THREAD | unix.CLONE_SIGHAND | unix.CLONE_VM
	switch {
	case flags&^(NamespaceFlags|checked|unix.CLONE_FS|unix.CLONE_FILES|unix.CLONE_SYSVSEM) != 0,
		flags.Any(checked|unix.CLONE_NEWUSER) && len(t.process.Tasks()) > 1,
		flags.Any(unix.CLONE_SIGHAND|unix.CLONE_VM) && t.memory.Users() > 1:
		return unix.EINVAL
	}
	h, err := t.newHome(flags, flags.Any(unix.CLONE_FS|unix.CLONE_NEWNS|unix.CLONE_NEWUSER))
	if err != nil {
		return err
	}
	if flags.Any(unix.CLONE_FILES) {
		if err := t.UnshareFiles(); err != nil {
			h.namespaces.Release()
			return err
		}
	}
	if flags.Any(unix.CLONE_SYSVSEM) {
		t.leaveUndoList()
	}
	t.moveTo(h)
	return nil
}

// Join is setns(2): the task enters all of targets, or none. A user namespace
// comes first among them, so that its capabilities count for the rest.
func (t *Task) Join(targets ...Namespace) error {
	h, next := home{credentials: t.Credentials(), fs: t.fs}, t.namespaces.Namespaces
	for _, target := range targets {
		if users, ok := target.(UserNamespace); ok {
			switch {
			case users.UserNamespace == t.UserNamespace(), len(t.process.Tasks()) > 1, t.sharesFS():
				return unix.EINVAL
			case !h.credentials.CanIn(users.UserNamespace, unix.CAP_SYS_ADMIN):
				return unix.EPERM
			}
			h.credentials = h.credentials.Enter(users.UserNamespace)
			continue
		}
		// As in Linux, the new credentials only say where the task must have its privilege.
		own, here := t.Credentials(), h.credentials.UserNamespace
		if !own.CanIn(target.Owner(), unix.CAP_SYS_ADMIN) || !own.CanIn(here, unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		switch ns := target.(type) {
		case *PIDNamespace:
			if !t.PIDNamespace().Contains(ns) {
				return unix.EINVAL
			}
		case *MountNamespace:
			if !own.CanIn(here, unix.CAP_SYS_CHROOT) {
				return unix.EPERM
			}
			if t.sharesFS() {
				return unix.EINVAL
			}
			h.fs = t.fs.Clone()
			ns.mounts.Enter(h.fs)
		}
		next.set(target)
	}
	h.namespaces = next.Hold()
	t.moveTo(h)
	return nil
}

// sharesFS reports whether another task has the same root and working directory
// by CLONE_FS. Only a task that has them can make another that does.
func (t *Task) sharesFS() bool {
	t.kernel.mu.RLock()
	defer t.kernel.mu.RUnlock()
	for _, id := range t.kernel.first.PID.ids {
		if id.task != nil && id.task != t && id.task.CurrentFS() == t.fs {
			return true
		}
	}
	return false
}
