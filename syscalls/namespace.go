package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func namespaceCalls() []entry {
	return []entry{
		call1(unix.SYS_UNSHARE, unshare).partial(noTime),
		call2(unix.SYS_SETNS, setns).partial(noTime),
	}
}

const noTime = "CLONE_NEWTIME returns EINVAL"

func unshare(t *kernel.Task, flags kernel.CloneFlags) (int, error) { return 0, t.Unshare(flags) }

func setns(t *kernel.Task, fd vfs.FD, kinds cloneWord) (int, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer file.Release()
	flags := kernel.CloneFlags(kinds)
	switch f := file.Ops().(type) {
	case kernel.NamespaceFile:
		if flags == 0 || flags == f.Namespace.Kind().Flag() {
			return 0, t.Join(f.Namespace)
		}
	case kernel.PIDFD:
		if flags != 0 && flags&^kernel.NamespaceFlags == 0 {
			return 0, joinNamespacesOf(t, f.ID().Task(), flags)
		}
	}
	return 0, unix.EINVAL
}

func joinNamespacesOf(t, target *kernel.Task, flags kernel.CloneFlags) error {
	if target == nil || target.CurrentFS() == nil {
		return unix.ESRCH
	}
	var chosen []kernel.Namespace
	for kind := range kernel.NamespaceKinds {
		if flags.Any(kind.Flag()) {
			ns := target.HoldNamespace(kind)
			if ns == nil {
				return unix.ESRCH
			}
			defer ns.Release()
			chosen = append(chosen, ns)
		}
	}
	if !t.MayAttach(target) {
		return unix.EPERM
	}
	return t.Join(chosen...)
}
