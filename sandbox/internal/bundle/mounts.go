package bundle

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// addFiles translates the root and the mounts.
func (b *Bundle) addFiles(spec *specs.Spec) error {
	root, isDir, err := b.hostPath(spec.Root.Path)
	if err == nil && !isDir {
		err = fmt.Errorf("%s: %w", root, unix.ENOTDIR)
	}
	if err != nil {
		return fmt.Errorf("root.path: %w", err)
	}
	// The overlay takes the mount points that a read-only root lacks.
	readOnly := spec.Root.Readonly
	b.Config.Root = boot.Mount{Kind: boot.Bind, Path: "/", ReadOnly: readOnly, ThrowAway: readOnly, Installed: true}
	b.Exports = []gofer.Export{{HostPath: root, ReadOnly: readOnly}}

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
	if b.Terminal && lacks("/dev/pts") {
		b.Config.Mounts = append(b.Config.Mounts, boot.Mount{Kind: boot.Devpts, Path: "/dev/pts", Mode: 0o620, UID: auth.NoUID, GID: auth.NoGID, PtmxMode: 0o666})
	}
	return nil
}

// hostPath resolves a path that may be relative to the bundle.
func (b *Bundle) hostPath(name string) (resolved string, isDir bool, err error) {
	if !filepath.IsAbs(name) {
		name = filepath.Join(b.Dir, name)
	}
	info, err := os.Stat(name)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(name)
	}
	switch {
	case err != nil:
		return "", false, fmt.Errorf("%s: %w", name, cause(err))
	case !info.IsDir() && !info.Mode().IsRegular():
		return "", false, fmt.Errorf("%s is neither a folder nor a regular file; the host's devices, sockets and FIFOs cannot be shared", name)
	}
	return resolved, info.IsDir(), nil
}

func (b *Bundle) addMount(spec specs.Mount) error {
	m := boot.Mount{Kind: boot.MountKind(spec.Type), Path: path.Join("/", spec.Destination)}
	if spec.Destination == "" {
		return errors.New("destination is missing")
	} else if m.Path == "/" {
		return errors.New("a mount cannot replace the root; use root.path")
	}
	if slices.Contains(spec.Options, "bind") || slices.Contains(spec.Options, "rbind") {
		m.Kind = boot.Bind
	}
	switch m.Kind {
	case "cgroup", "cgroup2":
		// Every default configuration has this mount. The guest is in no cgroup.
		return nil
	case boot.Tmpfs, boot.Mqueue:
		m.Mode = 0o1777
	case boot.Devpts:
		m.Mode, m.UID, m.GID = 0o600, auth.NoUID, auth.NoGID
	case boot.Bind, boot.Proc, boot.Sysfs:
	default:
		return fmt.Errorf("type %q is not supported; use bind, tmpfs, proc, sysfs, devpts or mqueue", spec.Type)
	}
	for _, option := range spec.Options {
		if err := setOption(&m, option); err != nil {
			return fmt.Errorf("option %q: %w", option, err)
		}
	}
	if m.Kind == boot.Bind {
		if err := b.export(&m, spec.Source); err != nil {
			return fmt.Errorf("source: %w", err)
		}
	}
	b.Config.Mounts = append(b.Config.Mounts, m)
	return nil
}

func (b *Bundle) export(m *boot.Mount, source string) error {
	if source == "" {
		return errors.New("it is missing")
	}
	source, _, err := b.hostPath(source)
	if err != nil {
		return err
	}
	// Rootless configurations bind /sys only because Linux would not let them mount it.
	if source == "/sys" && m.Path == "/sys" {
		m.Kind = boot.Sysfs
		return nil
	}
	var host unix.Statfs_t
	if unix.Statfs(source, &host) == nil && host.Type == unix.PROC_SUPER_MAGIC {
		return fmt.Errorf("%s is in the host's /proc, which cannot be shared; use a mount of type proc", source)
	}
	m.Export = len(b.Exports)
	b.Exports = append(b.Exports, gofer.Export{HostPath: source, ReadOnly: m.ReadOnly})
	return nil
}

func setOption(m *boot.Mount, option string) error {
	switch option {
	case "ro", "rro", "rw", "rrw":
		m.ReadOnly = strings.HasSuffix(option, "ro")
	case "noexec", "rnoexec", "exec", "rexec":
		m.NoExec = strings.Contains(option, "no")
	case "nosuid", "rnosuid", "suid", "rsuid":
		m.NoSUID = strings.Contains(option, "no")
	case "nodev", "rnodev", "dev", "rdev":
		m.NoDev = strings.Contains(option, "no")
	case "bind", "rbind", "defaults", "newinstance", "async",
		"private", "rprivate", "slave", "rslave", "unbindable", "runbindable",
		"atime", "noatime", "diratime", "nodiratime", "relatime", "norelatime", "strictatime", "nostrictatime":
		// These ask for what is so already, or concern only access times.
	default:
		return setValue(m, option)
	}
	return nil
}

// setValue takes an option of the form name=value.
func setValue(m *boot.Mount, option string) (err error) {
	name, value, _ := strings.Cut(option, "=")
	number := func(base, bits int) uint32 {
		n, bad := strconv.ParseUint(value, base, bits)
		if bad != nil {
			err = fmt.Errorf("%q is not a valid %s", value, name)
		}
		return uint32(n)
	}
	switch owned := m.Kind == boot.Tmpfs || m.Kind == boot.Devpts; {
	case name == "mode" && owned:
		m.Mode = vfs.Mode(number(8, 12))
	case name == "uid" && owned:
		m.UID = auth.UID(number(10, 32))
	case name == "gid" && owned:
		m.GID = auth.GID(number(10, 32))
	case name == "ptmxmode" && m.Kind == boot.Devpts:
		m.PtmxMode = vfs.Mode(number(8, 12))
	case name == "size" && m.Kind == boot.Tmpfs:
		m.Size, err = parseSize(value)
	default:
		err = fmt.Errorf("it is not supported on a %s mount", m.Kind)
	}
	return err
}

// parseSize reads a tmpfs's size: bytes with an optional k, m, g or t, or a
// percentage of the host's memory.
func parseSize(text string) (int64, error) {
	digits := strings.TrimRight(text, "kmgtKMGT%")
	unit := int64(1)
	switch suffix := strings.ToLower(text[len(digits):]); {
	case suffix == "%":
		var host unix.Sysinfo_t
		if err := unix.Sysinfo(&host); err != nil {
			return 0, err
		}
		unit = int64(host.Totalram) * int64(host.Unit) / 100
	case len(suffix) == 1:
		unit = 1024 << (10 * strings.Index("kmgt", suffix))
	case suffix != "":
		digits = ""
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 0 || n > math.MaxInt64/unit {
		return 0, fmt.Errorf("%q is not a valid size", text)
	}
	return n * unit, nil
}
