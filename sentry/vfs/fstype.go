package vfs

import (
	"slices"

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
