package boot

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/cgroupfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/devices"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/overlay"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/procfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/sysfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func flags(m Mount) (f vfs.MountFlags) {
	for _, option := range [...]struct {
		flag vfs.MountFlags
		set  bool
	}{
		{vfs.ReadOnly, m.ReadOnly || m.Kind == Cgroup}, {vfs.NoExec, m.NoExec}, {vfs.NoSUID, m.NoSUID}, {vfs.NoDev, m.NoDev},
		{vfs.NoSymFollow, m.NoSymlinks}, {vfs.NoAtime, m.NoAtime && !m.StrictAtime}, {vfs.NoDirAtime, m.NoDirAtime},
		{vfs.StrictAtime, m.StrictAtime},
	} {
		if option.set {
			f |= option.flag
		}
	}
	return f
}

// options keeps the host's paths out of /proc/mounts.
func (t *tree) options(m Mount) vfs.MountOptions {
	if m.Kind == Bind {
		return vfs.MountOptions{Source: "host"}
	}
	return vfs.MountOptions{Source: cmp.Or(m.Source, string(m.Kind)), Owner: t.users}
}

// overlaid puts the overlay on fs that a mount may ask for.
func (t *tree) overlaid(fs vfs.Filesystem, m Mount) (vfs.Filesystem, error) {
	if !m.ThrowAway {
		return fs, nil
	} else if m.OnDisk {
		return overlay.NewOnDisk(t.root, fs, t.changes, overlay.Disk{WorkspaceClient: t.host.Workspace(), Budget: t.host})
	}
	upper := t.changes
	if m.Kind == Bind && (m.Size != 0 || m.Inodes != 0) {
		upper = tmpfs.New(t.vfs, tmpfs.Options{Size: m.Size, Inodes: m.Inodes, Store: t.store})
	}
	return overlay.New(fs, upper), nil
}

func (t *tree) ofKind(m Mount) (vfs.Filesystem, error) {
	uid, gid, err := t.owner(m.UID, m.GID)
	if err != nil {
		return nil, err
	}
	switch m.Kind {
	case Bind:
		return t.host.New(m.Export, goferfs.Options{TrustEvents: m.Installed, ReportRefusals: m.ReadOnlyByRule})
	case Mqueue:
		return t.namespaces.IPC.State().(*ipc.Namespace).Filesystem(), nil
	case Tmpfs:
		return tmpfs.New(t.vfs, tmpfs.Options{Mode: m.Mode, UID: uid, GID: gid, Size: m.Size, Inodes: m.Inodes, Store: t.store}), nil
	case Proc:
		return procfs.New(t.namespaces.PID), nil
	case Sysfs:
		return sysfs.New(t.kernel, t.network), nil
	case Cgroup:
		return cgroupfs.New(t.vfs, t.group), nil
	case Devpts:
		return tty.NewDevpts(t.vfs, tty.Options{Mode: m.Mode, UID: uid, GID: gid, PtmxMode: m.PtmxMode}), nil
	}
	return nil, unix.ENODEV
}

// source returns the file or the folder that a mount shows, which is attached nowhere.
func (t *tree) source(m Mount) (vfs.Location, error) {
	if m.Kind == HostDevice {
		return t.looseDevice(m.Mode, vfs.Device(unix.Mkdev(m.Major, m.Minor)))
	}
	fs, err := t.ofKind(m)
	if err == nil && m.Kind == Tmpfs && m.Path == "/dev" {
		err = devices.Populate(t.root, fs.Root())
	}
	if err != nil {
		return vfs.Location{}, err
	}
	shown, err := t.overlaid(fs, m)
	if err != nil {
		return vfs.Location{}, err
	}
	top := t.vfs.NewRoot(shown, t.options(m))
	if export, ok := fs.(*goferfs.Filesystem); ok && export.IsFile() {
		return t.context.Resolve(t.root, vfs.Path{From: top, Name: goferfs.FileName, NoFollow: true})
	}
	return top, nil
}

// mount returns the top of the new mount.
func (t *tree) mount(m Mount) (top vfs.Location, err error) {
	if top, err = t.source(m); err == nil {
		top, err = t.attach(top, m)
	}
	if err != nil {
		return top, fmt.Errorf("mount %s on %s: %w", m.Kind, m.Path, err)
	}
	t.restrictions[top] = m
	return top, nil
}

func (t *tree) attach(source vfs.Location, m Mount) (vfs.Location, error) {
	kind := vfs.Mode(unix.S_IFREG)
	if source.Type().IsDir() {
		kind = unix.S_IFDIR
	}
	at, err := t.ensure(m.Path, kind, maxLinks)
	switch {
	case err != nil:
	case at == t.context.Root():
		err = errors.New("it leads to the root")
	case at.Type().IsDir() && !kind.IsDir():
		err = unix.EISDIR
	case m.CopyUp && m.Kind == Tmpfs && at.Type().IsDir():
		err = t.copyFolder(source, at, maxCopyDepth)
	}
	if err == nil {
		err = t.vfs.Bind(at, source, vfs.MountOptions{})
	}
	if err != nil {
		return at, err
	}
	return t.resolve(m.Path)
}

// propagate leaves a slave private: it would hear nothing from the host's mount.
func (t *tree) propagate(top vfs.Location, p Propagation) {
	switch p {
	case Shared:
		t.vfs.Propagate(top, vfs.Shared)
	case Unbindable:
		t.vfs.Propagate(top, vfs.Unbindable)
	}
}

// looseDevice returns a device node that is in no tree.
func (t *tree) looseDevice(mode vfs.Mode, number vfs.Device) (vfs.Location, error) {
	fs := tmpfs.New(t.vfs, tmpfs.Options{Mode: 0o555, Store: t.store})
	top := t.vfs.NewRoot(fs, vfs.MountOptions{Source: string(Tmpfs)})
	return t.context.Create(t.root, vfs.Path{From: top, Name: "device"}, vfs.NewNode{Mode: mode, Rdev: number})
}

// makeDevice binds a node where the filesystem cannot hold one, as the host's cannot.
func (t *tree) makeDevice(d Device) error {
	uid, gid, err := t.owner(d.UID, d.GID)
	if err != nil {
		return err
	}
	parent, err := t.ensure(path.Dir(d.Path), unix.S_IFDIR, maxLinks)
	if err != nil {
		return err
	}
	name, number := vfs.Path{From: parent, Name: path.Base(d.Path), NoFollow: true}, vfs.Device(unix.Mkdev(d.Major, d.Minor))
	var at vfs.Location
	if _, inMemory := parent.Filesystem().(*tmpfs.Filesystem); !inMemory {
		if at, err = t.looseDevice(d.Mode, number); err == nil {
			at, err = t.attach(at, Mount{Path: d.Path})
		}
	} else if old, missing := t.context.Resolve(t.root, name); missing == nil && (old.IsMountRoot() || d.Path == "/dev/ptmx") {
		return nil // What a mount put there stays, and so does the link into /dev/pts.
	} else if err = t.context.Unlink(t.root, name); err == nil || err == unix.ENOENT {
		at, err = t.context.Create(t.root, name, vfs.NewNode{Mode: d.Mode, Rdev: number})
	}
	if err != nil {
		return err
	}
	return at.Chown(t.root, uid, gid)
}

// bindConsole makes a terminal /dev/console.
func (t *tree) bindConsole(master *tty.Master) error {
	replica, err := t.resolve("/dev/pts/" + strconv.Itoa(master.Index()))
	if err == nil {
		_, err = t.attach(replica, Mount{Path: "/dev/console"})
	}
	if err != nil {
		return fmt.Errorf("bind /dev/console: %w", err)
	}
	return nil
}
