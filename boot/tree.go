package boot

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/devices"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/overlay"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxLinks is how many symlinks Linux follows in one path.
const maxLinks = 40

// A tree builds a container's files. Every path is resolved by the guest's own
// VFS, so a symlink in an image cannot lead outside it.
type tree struct {
	*container
	root    vfs.Caller // has every capability, and is the container's root
	context *vfs.Context

	// restrictions has the flags of each mount, which it gets once the mount points in it
	// have been made.
	restrictions map[vfs.Location]Mount
}

// build mounts and creates all that is described. seal comes next.
func (t *tree) build(config *Container) error {
	fs, err := t.ofKind(config.Root)
	if err == nil {
		fs, err = t.overlaid(fs, config.Root)
	}
	if err != nil {
		return fmt.Errorf("mount the root: %w", err)
	}
	root := t.vfs.NewRoot(fs, t.options(config.Root))
	if err := t.adoptMounts(root); err != nil {
		return err
	}
	t.context = vfs.NewContext(root)
	t.context.SetUmask(0)
	t.restrictions = map[vfs.Location]Mount{root: config.Root}
	for _, m := range config.Mounts {
		if _, err := t.mount(m); err != nil {
			return err
		}
	}
	for _, device := range config.Devices {
		if err := t.makeDevice(device); err != nil {
			return fmt.Errorf("create the device %s: %w", device.Path, err)
		}
	}
	for _, node := range config.Nodes {
		if err := t.create(node); err != nil {
			return fmt.Errorf("create %s: %w", node.Path, err)
		}
	}
	var inner []Mount
	for _, m := range config.Added {
		if config.Workspace == nil || !strings.HasPrefix(config.Workspace.Path, m.Path+"/") {
			inner = append(inner, m)
		} else if _, err := t.mount(m); err != nil {
			return err
		}
	}
	if config.Workspace != nil {
		top, err := t.mount(*config.Workspace)
		if err != nil {
			return err
		}
		t.workspace, _ = top.Filesystem().(*overlay.Filesystem)
	}
	for _, m := range inner {
		if _, err := t.mount(m); err != nil {
			return err
		}
	}
	if _, err := t.ensure(config.Process.Dir, unix.S_IFDIR, maxLinks); err != nil {
		return fmt.Errorf("working directory %s: %w", config.Process.Dir, err)
	}
	return nil
}

// seal applies all that restricts the tree.
func (t *tree) seal(config *Container) error {
	for top, m := range t.restrictions {
		t.vfs.Restrict(top, flags(m))
	}
	if err := t.cover(config.ReadOnlyPaths, "make read-only", t.protect); err != nil {
		return err
	}
	if err := t.cover(config.MaskedPaths, "mask", t.mask); err != nil {
		return err
	}
	for top, m := range t.restrictions {
		t.propagate(top, m.Propagation)
	}
	return nil
}

func (t *tree) resolve(name string) (vfs.Location, error) {
	return t.context.Resolve(t.root, vfs.Path{Name: name})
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
	uid, gid, err := t.owner(node.UID, node.GID)
	if err != nil {
		return err
	}
	return at.Chown(t.root, uid, gid)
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
	if at.Type().IsDir() {
		empty := tmpfs.New(t.vfs, tmpfs.Options{Mode: 0o555, Store: t.store})
		return t.vfs.Mount(at, empty, vfs.MountOptions{Flags: vfs.ReadOnly, Source: string(Tmpfs), Owner: t.users})
	}
	// The guest's /dev/null might be anything that the bundle has bound there.
	null, err := t.looseDevice(unix.S_IFCHR|0o666, devices.Null)
	if err != nil {
		return err
	}
	return t.vfs.Bind(at, null, vfs.MountOptions{})
}
