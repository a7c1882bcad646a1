package boot

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/cgroupfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/procfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/sysfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// filesystemTypes is what a guest can mount.
func (s *sentry) filesystemTypes() []vfs.FilesystemType {
	return []vfs.FilesystemType{
		viewOfNamespace("sysfs", func(t *kernel.Task) vfs.Instance {
			return vfs.Instance{Filesystem: sysfs.New(s.kernel, netstack.Of(t)), Owner: t.Namespaces().Network.Owner(), Revealing: true}
		}),
		tmpfs.Type(s.vfs, s.memory),
		viewOfNamespace("proc", func(t *kernel.Task) vfs.Instance {
			return vfs.Instance{Filesystem: procfs.New(t.PIDNamespace()), Owner: t.PIDNamespace().Owner(), Revealing: true}
		}),
		tty.Type(s.vfs),
		viewOfNamespace("cgroup2", func(t *kernel.Task) vfs.Instance {
			return vfs.Instance{Filesystem: cgroupfs.New(s.vfs, t.Container()), Owner: t.Namespaces().Cgroup.Owner()}
		}),
		viewOfNamespace("mqueue", func(t *kernel.Task) vfs.Instance {
			return vfs.Instance{Filesystem: ipc.Of(t).Filesystem(), Owner: ipc.Of(t).Owner()}
		}),
	}
}

// viewOfNamespace describes a filesystem that has no options, and shows one of the
// namespaces of the task that mounts it.
func viewOfNamespace(name string, view func(t *kernel.Task) vfs.Instance) vfs.FilesystemType {
	return vfs.FilesystemType{Name: name, New: func(c vfs.Caller, _ vfs.Options) (vfs.Instance, error) {
		if t, ok := c.(*kernel.Task); ok {
			return view(t), nil
		}
		return vfs.Instance{}, unix.EPERM
	}}
}
