package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// perLinux32 is the personality under which uname names a 32-bit machine.
const perLinux32 = 8

// addLinux translates the object linux.
func (b *Bundle) addLinux(linux *specs.Linux) (err error) {
	c := &b.Config
	c.ReadOnlyPaths, c.MaskedPaths, c.Seccomp = linux.ReadonlyPaths, linux.MaskedPaths, linux.Seccomp
	if c.Resources, err = Limit(boot.Resources{}, linux.Resources); err != nil {
		return err
	}
	for name, value := range linux.Sysctl {
		if c.Sysctls == nil {
			c.Sysctls = map[string]string{}
		}
		c.Sysctls[dotted(name)] = value
	}
	if p := linux.Personality; p != nil && p.Domain == specs.PerLinux32 {
		c.Process.Personality = perLinux32
	} else if p != nil && p.Domain != specs.PerLinux {
		return fmt.Errorf("linux.personality.domain is %q; use LINUX or LINUX32", p.Domain)
	}
	for i, d := range linux.Devices {
		if err := b.addDevice(d); err != nil {
			return fmt.Errorf("linux.devices[%d] (%s): %w", i, d.Path, err)
		}
	}
	return cmp.Or(
		checkPaths("linux.readonlyPaths", linux.ReadonlyPaths), checkPaths("linux.maskedPaths", linux.MaskedPaths),
		checkNamespaces(linux.Namespaces), b.addMappings(linux))
}

// dotted takes either of sysctl's spellings. In the other, dots and slashes change places.
func dotted(name string) string {
	if i := strings.IndexAny(name, "./"); i < 0 || name[i] == '.' {
		return name
	}
	return strings.NewReplacer("/", ".", ".", "/").Replace(name)
}

func checkNamespaces(list []specs.LinuxNamespace) error {
	for i, ns := range list {
		switch {
		case ns == specs.LinuxNamespace{Type: specs.TimeNamespace}:
			// With no offsets it is like the host's.
		case !namespace.Known(ns.Type):
			return fmt.Errorf("linux.namespaces[%d]: type %q is not supported", i, ns.Type)
		case slices.ContainsFunc(list[:i], func(other specs.LinuxNamespace) bool { return other.Type == ns.Type }):
			return fmt.Errorf("linux.namespaces[%d]: %s is given twice", i, ns.Type)
		case ns.Path != "" && !path.IsAbs(ns.Path):
			return fmt.Errorf("linux.namespaces[%d].path is %q, and must be an absolute path", i, ns.Path)
		}
	}
	return nil
}

func (b *Bundle) addDevice(d specs.LinuxDevice) error {
	types := map[string]vfs.Mode{"c": unix.S_IFCHR, "u": unix.S_IFCHR, "b": unix.S_IFBLK, "p": unix.S_IFIFO}
	switch {
	case !path.IsAbs(d.Path):
		return errors.New("path must be absolute")
	case types[d.Type] == 0:
		return fmt.Errorf("type is %q; use c, u, b or p", d.Type)
	case d.Major < 0 || d.Major >= 1<<12 || d.Minor < 0 || d.Minor >= 1<<20:
		return fmt.Errorf("Linux has no device %d:%d", d.Major, d.Minor) //nolint:staticcheck // It is a name.
	}
	device := boot.Device{Path: path.Clean(d.Path), Mode: types[d.Type] | 0o666, Major: uint32(d.Major), Minor: uint32(d.Minor)}
	if d.FileMode != nil {
		device.Mode = types[d.Type] | vfs.Mode(*d.FileMode&0o7777)
	}
	device.UID, device.GID = auth.UID(orZero(d.UID)), auth.GID(orZero(d.GID))
	b.Config.Devices = append(b.Config.Devices, device)
	return nil
}

func (b *Bundle) addMappings(linux *specs.Linux) error {
	uids, gids := linux.UIDMappings, linux.GIDMappings
	// Every sandbox of an ordinary user has this much, and then any process.user will do.
	onlySelf := func(mappings []specs.LinuxIDMapping, id int) bool {
		return len(mappings) == 0 || slices.Equal(mappings, []specs.LinuxIDMapping{{HostID: uint32(id), Size: 1}})
	}
	if len(uids)+len(gids) == 0 || os.Geteuid() != 0 && onlySelf(uids, os.Geteuid()) && onlySelf(gids, os.Getegid()) {
		return nil
	}
	if !slices.ContainsFunc(linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == specs.UserNamespace }) {
		return errors.New("linux.uidMappings and linux.gidMappings need a namespace of type user")
	}
	b.Config.UIDMappings, b.Config.GIDMappings = uids, gids
	user := b.Spec.Process.User
	return cmp.Or(checkMappings("linux.uidMappings", uids, "uid", user.UID), checkMappings("linux.gidMappings", gids, "gid", user.GID))
}

func checkMappings(field string, mappings []specs.LinuxIDMapping, kind string, id uint32) error {
	mapped := false
	for i, m := range mappings {
		if m.Size == 0 || max(m.ContainerID, m.HostID) > math.MaxUint32-m.Size {
			return fmt.Errorf("%s[%d] is empty, or runs past the last ID", field, i)
		}
		mapped = mapped || id >= m.ContainerID && id-m.ContainerID < m.Size
	}
	if !mapped {
		return fmt.Errorf("%s does not map process.user.%s, which is %d", field, kind, id)
	}
	return nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
