package boot

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/devices"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/overlay"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/procfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/sysfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxLinks is how many symlinks Linux follows in one path.
const maxLinks = 40

// A tree builds the guest's files. Every path is resolved by the guest's own
// VFS, so a symlink in an image cannot lead outside it.
type tree struct {
	kernel  *kernel.Kernel
	network socket.Network
	vfs     *vfs.VFS
	host    *goferfs.Host
	store   *tmpfs.Store
	memory  *tmpfs.Filesystem

	root      vfs.Caller // has every capability
	context   *vfs.Context
	workspace *overlay.Filesystem
}

func (t *tree) build(config *Config) error {
	root := auth.New(0, 0)
	root.Effective = auth.AllCapabilities
	t.root = caller{root}

	fs, err := t.filesystem(config.Root)
	if err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	t.context = vfs.NewContext(t.vfs.NewRoot(fs, vfs.MountOptions{Source: source(config.Root)}))
	t.context.SetUmask(0)
	// A mount becomes read-only once the mount points in it have been made.
	restrictions := map[vfs.Location]vfs.MountFlags{t.context.Root(): flags(config.Root)}
	mount := func(m Mount) (vfs.Location, error) {
		top, err := t.mount(m)
		if err != nil {
			return top, fmt.Errorf("mount %s on %s: %w", m.Kind, m.Path, err)
		}
		restrictions[top] = flags(m)
		return top, nil
	}
	for _, m := range config.Mounts {
		if _, err := mount(m); err != nil {
			return err
		}
	}
	for _, node := range config.Nodes {
		if err := t.create(node); err != nil {
			return fmt.Errorf("create %s: %w", node.Path, err)
		}
	}
	if config.Workspace != nil {
		top, err := mount(*config.Workspace)
		if err != nil {
			return err
		}
		t.workspace, _ = top.Filesystem().(*overlay.Filesystem)
	}
	if _, err := t.ensure(config.Process.Dir, unix.S_IFDIR, maxLinks); err != nil {
		return fmt.Errorf("working directory %s: %w", config.Process.Dir, err)
	}
	for top, flags := range restrictions {
		t.vfs.Restrict(top, flags)
	}
	if err := t.cover(config.ReadOnlyPaths, "make read-only", t.protect); err != nil {
		return err
	}
	return t.cover(config.MaskedPaths, "mask", t.mask)
}

func (t *tree) workspaceChanged() bool { return t.workspace != nil && t.workspace.Changed() }

func (t *tree) resolve(name string) (vfs.Location, error) {
	return t.context.Resolve(t.root, vfs.Path{Name: name})
}

func flags(m Mount) (f vfs.MountFlags) {
	for flag, set := range map[vfs.MountFlags]bool{vfs.ReadOnly: m.ReadOnly, vfs.NoExec: m.NoExec, vfs.NoSUID: m.NoSUID, vfs.NoDev: m.NoDev} {
		if set {
			f |= flag
		}
	}
	return f
}

// source is the first field of /proc/mounts, which keeps the host's paths out of it.
func source(m Mount) string {
	if m.Kind == Bind {
		return "host"
	}
	return string(m.Kind)
}

func (t *tree) filesystem(m Mount) (vfs.Filesystem, error) {
	fs, err := t.ofKind(m)
	if err != nil || !m.ThrowAway {
		return fs, err
	}
	return overlay.New(fs, t.memory), nil
}

func (t *tree) ofKind(m Mount) (vfs.Filesystem, error) {
	switch m.Kind {
	case Bind:
		return t.host.New(m.Export, goferfs.Options{TrustEvents: m.Installed})
	case Tmpfs, Mqueue:
		fs := tmpfs.New(t.vfs, tmpfs.Options{Mode: m.Mode, UID: m.UID, GID: m.GID, Size: m.Size, Store: t.store})
		if m.Path == "/dev" {
			return fs, devices.Populate(t.root, fs.Root())
		}
		return fs, nil
	case Proc:
		return procfs.New(t.kernel.PIDNamespace(), t.network), nil
	case Sysfs:
		return sysfs.New(t.kernel, t.network), nil
	case Devpts:
		return tty.NewDevpts(t.vfs, tty.Options{Mode: m.Mode, UID: m.UID, GID: m.GID, PtmxMode: m.PtmxMode}), nil
	}
	return nil, unix.ENODEV
}

// mount returns the top of the new mount.
func (t *tree) mount(m Mount) (vfs.Location, error) {
	fs, err := t.filesystem(m)
	if err != nil {
		return vfs.Location{}, err
	}
	options := vfs.MountOptions{Source: source(m)}
	top := t.vfs.NewRoot(fs, options)
	if export, ok := fs.(*goferfs.Filesystem); ok && export.IsFile() {
		if top, err = t.context.Resolve(t.root, vfs.Path{From: top, Name: goferfs.FileName}); err != nil {
			return top, err
		}
	}
	at, err := t.ensure(m.Path, top.Type(), maxLinks)
	switch {
	case err != nil:
	case at == t.context.Root():
		err = errors.New("it leads to the root")
	case at.Type().IsDir() && !top.Type().IsDir():
		err = unix.EISDIR
	default:
		err = t.vfs.Bind(at, top, options)
	}
	if err != nil {
		return at, err
	}
	return t.resolve(m.Path)
}

// ensure returns what is at a path. If there is nothing, it makes an empty file
// of a type, and its parents. For a dangling symlink it makes the target.
func (t *tree) ensure(name string, fileType vfs.Mode, links int) (vfs.Location, error) {
	name = path.Clean(name)
	at, err := t.resolve(name)
	if err != unix.ENOENT {
		return at, err
	}
	parent, err := t.ensure(path.Dir(name), unix.S_IFDIR, links)
	if err != nil {
		return at, err
	}
	last := vfs.Path{From: parent, Name: path.Base(name), NoFollow: true}
	if at, err = t.context.Create(t.root, last, vfs.NewNode{Mode: fileType | 0o755}); err != unix.EEXIST {
		return at, err
	}
	if at, err = t.context.Resolve(t.root, last); err != nil || at.Type() != unix.S_IFLNK {
		return at, err
	}
	target, err := at.Readlink(t.root)
	if err != nil {
		return at, err
	} else if links == 0 {
		return at, unix.ELOOP
	}
	if !path.IsAbs(target) {
		target = path.Join(t.context.PathOf(parent), target)
	}
	return t.ensure(target, fileType, links-1)
}

func (t *tree) create(node Node) error {
	parent, err := t.ensure(path.Dir(node.Path), unix.S_IFDIR, maxLinks)
	if err != nil {
		return err
	}
	name := vfs.Path{From: parent, Name: path.Base(node.Path)}
	if node.Mode.IsRegular() {
		return t.write(name, node)
	}
	at, err := t.context.Create(t.root, name, vfs.NewNode{Mode: node.Mode, Target: node.Data})
	if err == unix.EEXIST && node.Mode.IsDir() {
		at, err = t.context.Resolve(t.root, name)
	}
	if err != nil || node.UID == 0 && node.GID == 0 {
		return err
	}
	return at.Chown(t.root, node.UID, node.GID)
}

func (t *tree) write(name vfs.Path, node Node) error {
	if err := t.context.Unlink(t.root, name); err != nil && err != unix.ENOENT {
		return err
	}
	file, err := t.context.Open(t.root, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, node.Mode.Permissions())
	if err != nil {
		return err
	}
	defer file.Release()
	_, err = file.Write(t.root, []byte(node.Data))
	return err
}

// cover applies a change to those of paths that exist.
func (t *tree) cover(paths []string, what string, change func(vfs.Location) error) error {
	for _, name := range paths {
		at, err := t.resolve(name)
		if err == unix.ENOENT || err == unix.ENOTDIR {
			continue
		}
		if err == nil {
			err = change(at)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", what, name, err)
		}
	}
	return nil
}

// protect makes a path read-only. The mounts beneath it stay as they are.
func (t *tree) protect(at vfs.Location) error {
	if at.IsMountRoot() {
		t.vfs.Restrict(at, vfs.ReadOnly)
		return nil
	}
	// A bind mount hides the mounts beneath its source, so they are bound again.
	prefix := t.context.PathOf(at) + "/"
	var beneath []vfs.MountInfo
	for _, m := range t.context.Mounts() {
		if top, err := t.resolve(m.Path); strings.HasPrefix(m.Path, prefix) && err == nil && top == m.Top {
			beneath = append(beneath, m)
		}
	}
	if err := t.vfs.Bind(at, at, vfs.MountOptions{Flags: vfs.ReadOnly}); err != nil {
		return err
	}
	for _, m := range beneath {
		point, err := t.resolve(m.Path)
		if err == nil {
			err = t.vfs.Bind(point, m.Top, vfs.MountOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mask covers a folder with an empty one, and anything else with /dev/null.
func (t *tree) mask(at vfs.Location) error {
	if at == t.context.Root() {
		return errors.New("it is the root")
	}
	empty := tmpfs.New(t.vfs, tmpfs.Options{Mode: 0o555, Store: t.store})
	if at.Type().IsDir() {
		return t.vfs.Mount(at, empty, vfs.MountOptions{Flags: vfs.ReadOnly, Source: string(Tmpfs)})
	}
	// The guest's /dev/null might be anything that the bundle has bound there.
	private := vfs.NewContext(t.vfs.NewRoot(empty, vfs.MountOptions{Source: string(Tmpfs)}))
	private.SetUmask(0)
	null, err := private.Create(t.root, vfs.Path{Name: "null"}, vfs.NewNode{Mode: unix.S_IFCHR | 0o666, Rdev: devices.Null})
	if err != nil {
		return err
	}
	return t.vfs.Bind(at, null, vfs.MountOptions{})
}
