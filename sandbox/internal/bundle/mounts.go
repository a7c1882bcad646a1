package bundle

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// addFiles translates the root and the mounts.
func (b *Bundle) addFiles(spec *specs.Spec) error {
	root, stat, err := b.hostPath(spec.Root.Path)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		err = fmt.Errorf("%s: %w", root, unix.ENOTDIR)
	}
	if err != nil {
		return fmt.Errorf("root.path: %w", err)
	}
	// The overlay takes the mount points that a read-only root lacks.
	overlay := spec.Root.Readonly || b.options.OverlayRoot
	b.Config.Root = boot.Mount{
		Kind: boot.Bind, Path: "/", ReadOnly: spec.Root.Readonly, ThrowAway: overlay, Size: b.options.OverlaySize, Installed: !b.options.SharedRoot,
	}
	b.Files = gofer.Config{Exports: []gofer.Export{{HostPath: root, ReadOnly: overlay}}, HostSockets: b.options.HostSockets}
	switch how := spec.Linux.RootfsPropagation; how {
	case "":
	case "private", "rprivate", "shared", "rshared", "slave", "rslave", "unbindable", "runbindable":
		err = setOptions(&b.Config.Root, []string{how})
	default:
		err = fmt.Errorf("linux.rootfsPropagation is %q; use private, shared, slave or unbindable", how)
	}
	if err != nil {
		return err
	}

	if len(spec.Mounts) >= vfs.MaxMounts {
		return fmt.Errorf("mounts has %d entries, and a container can have %d mounts with its root", len(spec.Mounts), vfs.MaxMounts)
	}
	for i, m := range spec.Mounts {
		if err := b.addMount(m); err != nil {
			return fmt.Errorf("mounts[%d] (%s): %w", i, m.Destination, err)
		}
	}
	lacks := func(at string) bool {
		return !slices.ContainsFunc(b.Config.Mounts, func(m boot.Mount) bool { return m.Path == at })
	}
	// Devices are the Sentry's own, so they need a filesystem in memory.
	if lacks("/dev") {
		b.Config.Mounts = slices.Insert(b.Config.Mounts, 0, boot.Mount{Kind: boot.Tmpfs, Path: "/dev", Mode: 0o755, NoSUID: true})
	}
	// Any container may be given a terminal by `exec`.
	if lacks("/dev/pts") {
		b.Config.Mounts = append(b.Config.Mounts, boot.Mount{Kind: boot.Devpts, Path: "/dev/pts", Mode: 0o620, UID: auth.NoUID, GID: auth.NoGID, PtmxMode: 0o666})
	}
	return nil
}

// hostPath resolves a path that may be relative to the bundle.
func (b *Bundle) hostPath(name string) (resolved string, stat unix.Stat_t, err error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(b.Dir, name)
	}
	if err = unix.Stat(name, &stat); err == nil {
		resolved, err = filepath.EvalSymlinks(name)
	}
	if err != nil {
		return "", stat, fmt.Errorf("%s: %w", name, cause(err))
	}
	return resolved, stat, nil
}

func (b *Bundle) addMount(spec specs.Mount) error {
	m := boot.Mount{Kind: boot.MountKind(spec.Type), Path: path.Join("/", spec.Destination)}
	if spec.Destination == "" {
		return errors.New("destination is missing")
	} else if m.Path == "/" {
		return errors.New("a mount cannot replace the root; use root.path")
	}
	recursive := slices.Contains(spec.Options, "rbind")
	if recursive || slices.Contains(spec.Options, "bind") {
		m.Kind = boot.Bind
	}
	switch m.Kind {
	case "cgroup":
		m.Kind = boot.Cgroup
	case boot.Tmpfs, boot.Mqueue:
		m.Mode = 0o1777
	case boot.Devpts:
		m.Mode, m.UID, m.GID = 0o600, auth.NoUID, auth.NoGID
	case boot.Bind, boot.Proc, boot.Sysfs, boot.Cgroup:
	default:
		return fmt.Errorf("type %q is not supported; use bind, tmpfs, proc, sysfs, devpts, mqueue or cgroup", spec.Type)
	}
	if err := setOptions(&m, spec.Options); err != nil {
		return err
	}
	if m.Kind == boot.Bind {
		if err := b.bind(&m, spec.Source, recursive); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	} else if m.Source = spec.Source; hasZero(m.Source) || len(m.Source) >= unix.PathMax {
		return errors.New("source is too long, or holds a zero byte")
	}
	b.Config.Mounts = append(b.Config.Mounts, m)
	return nil
}

// bind exports the source of a mount, or puts the Sentry's own in its place.
func (b *Bundle) bind(m *boot.Mount, source string, recursive bool) error {
	if source == "" {
		return errors.New("it is missing")
	}
	source, stat, err := b.hostPath(source)
	if err != nil {
		return err
	}
	fileType := stat.Mode & unix.S_IFMT
	var host unix.Statfs_t
	if err := unix.Statfs(source, &host); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}
	// Rootless configurations bind these only because Linux would not let them be mounted.
	switch same := source == m.Path; {
	case same && source == "/sys":
		m.Kind = boot.Sysfs
	case same && source == "/sys/fs/cgroup":
		m.Kind = boot.Cgroup
	case same && source == "/dev/mqueue":
		m.Kind, m.Mode = boot.Mqueue, 0o1777
	case same && source == "/dev/pts":
		m.Kind, m.Mode, m.UID, m.GID, m.PtmxMode = boot.Devpts, 0o620, auth.NoUID, auth.NoGID, 0o666
	case host.Type == unix.PROC_SUPER_MAGIC:
		return fmt.Errorf("%s is in the host's /proc, which cannot be shared; use a mount of type proc", source)
	case fileType == unix.S_IFIFO:
		return fmt.Errorf("%s is a FIFO, which cannot be shared", source)
	case fileType == unix.S_IFCHR, fileType == unix.S_IFBLK:
		m.Kind, m.Mode, m.Major, m.Minor = boot.HostDevice, vfs.Mode(stat.Mode), unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	case fileType == unix.S_IFSOCK && b.options.HostSockets&gofer.OpenSockets == 0:
		return fmt.Errorf("%s is a socket, which leads out of the sandbox; allow that with --host-uds=open", source)
	default:
		m.Export, m.Installed = len(b.Files.Exports), b.options.ExclusiveMounts
		if b.options.OverlayMounts && !m.ReadOnly && fileType != unix.S_IFSOCK {
			m.ThrowAway, m.Size = true, b.options.OverlaySize
		}
		b.Files.Exports = append(b.Files.Exports, gofer.Export{HostPath: source, ReadOnly: m.ReadOnly || m.ThrowAway, Shallow: !recursive})
	}
	return nil
}

// HostView returns the container's files as far as the host has them, the root first.
func (b *Bundle) HostView() (view []namespace.Mount) {
	for _, m := range append([]boot.Mount{b.Config.Root}, b.Config.Mounts...) {
		place := namespace.Mount{Path: m.Path}
		if m.Kind == boot.Bind {
			export := b.Files.Exports[m.Export]
			place.Source, place.ReadOnly = export.HostPath, export.ReadOnly
		}
		view = append(view, place)
	}
	return view
}
