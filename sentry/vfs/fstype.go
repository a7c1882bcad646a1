package vfs

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// A FilesystemType is a kind of filesystem that a guest can mount.
type FilesystemType struct {
	Name string

	// Check refuses an option that New would not take. Nil refuses them all.
	Check func(c Caller, o Option) error

	// New gets options that Check has passed. The VFS then requires CAP_SYS_ADMIN
	// over the instance's owner.
	New func(c Caller, options Options) (Instance, error)
}

// An Instance is a filesystem that is about to be mounted.
type Instance struct {
	Filesystem

	// Owner is the user namespace that owns what the filesystem shows.
	Owner *auth.UserNamespace

	// Revealing says that every instance shows the same files, as with /proc. A
	// user namespace can then mount one only if no other has parts masked.
	Revealing bool
}

// SetFilesystemTypes says what can be mounted. It is called before any guest runs.
func (v *VFS) SetFilesystemTypes(types []FilesystemType) { v.types = types }

// FilesystemTypes returns what can be mounted.
func (v *VFS) FilesystemTypes() []FilesystemType { return v.types }

// FilesystemType finds a type by its name.
func (v *VFS) FilesystemType(name string) (FilesystemType, error) {
	i := slices.IndexFunc(v.types, func(t FilesystemType) bool { return t.Name == name })
	if i < 0 {
		return FilesystemType{}, unix.ENODEV
	}
	return v.types[i], nil
}

// Accepts checks an option.
func (t FilesystemType) Accepts(c Caller, o Option) error {
	if t.Check == nil {
		return unix.EINVAL
	}
	return t.Check(c, o)
}

// Create makes or finds a filesystem of the type, if c may.
func (t FilesystemType) Create(c Caller, options Options) (Instance, error) {
	for _, o := range options {
		if err := t.Accepts(c, o); err != nil {
			return Instance{}, err
		}
	}
	fs, err := t.New(c, options)
	if err == nil && !c.Credentials().CanIn(fs.Owner, unix.CAP_SYS_ADMIN) {
		return Instance{}, unix.EPERM
	}
	return fs, err
}

// An OptionLister is a Filesystem that has options to show in /proc/mounts.
type OptionLister interface {
	Options() Options
}

// A Reconfigurer is a Filesystem whose options can change while it is mounted.
type Reconfigurer interface {
	// Reconfigure applies all of options or none.
	Reconfigure(c Caller, options Options) error
}

// An Option is one of a filesystem's own, as "size=1m" is.
type Option struct {
	Key, Value string
	HasValue   bool
}

// Options is a list in which a later option overrides an earlier one.
type Options []Option

// ParseOptions splits the data of mount(2).
func ParseOptions(data string) (options Options) {
	for field := range strings.SplitSeq(data, ",") {
		if key, value, has := strings.Cut(field, "="); key != "" {
			options = append(options, Option{key, value, has})
		}
	}
	return options
}

// String spells each option after a comma.
func (options Options) String() (text string) {
	for _, o := range options {
		if text += "," + o.Key; o.HasValue {
			text += "=" + o.Value
		}
	}
	return text
}

// Mode reads the value as permissions, in octal.
func (o Option) Mode() (Mode, error) {
	n, err := o.Number(8)
	return Mode(n).Permissions(), err
}

// Number reads the value in a base. Zero takes the base from its prefix.
func (o Option) Number(base int) (uint32, error) {
	n, err := strconv.ParseUint(o.Value, base, 32)
	if err != nil {
		return 0, unix.EINVAL
	}
	return uint32(n), nil
}

// UID reads the value as a user of c's namespace.
func (o Option) UID(c Caller) (auth.UID, error) {
	n, err := o.Number(0)
	if uid, ok := c.Credentials().UserNamespace.KernelUID(auth.UID(n)); ok && err == nil {
		return uid, nil
	}
	return 0, unix.EINVAL
}

// GID reads the value as a group of c's namespace.
func (o Option) GID(c Caller) (auth.GID, error) {
	n, err := o.Number(0)
	if gid, ok := c.Credentials().UserNamespace.KernelGID(auth.GID(n)); ok && err == nil {
		return gid, nil
	}
	return 0, unix.EINVAL
}

// Take applies an option that is the same for all filesystems, and reports whether
// o is one.
func (f *SuperFlags) Take(o Option) bool {
	switch o.Key {
	case "ro":
		*f |= unix.MS_RDONLY
	case "rw":
		*f &^= unix.MS_RDONLY
	case "sync":
		*f |= unix.MS_SYNCHRONOUS
	case "async":
		*f &^= unix.MS_SYNCHRONOUS
	case "dirsync":
		*f |= unix.MS_DIRSYNC
	case "mand":
		*f |= unix.MS_MANDLOCK
	case "nomand":
		*f &^= unix.MS_MANDLOCK
	case "lazytime":
		*f |= unix.MS_LAZYTIME
	case "nolazytime":
		*f &^= unix.MS_LAZYTIME
	default:
		return false
	}
	return true
}
