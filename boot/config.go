// Package boot assembles a Sentry from the kernel's parts, confines it, and
// serves its control socket. It is not an API.
//
// The process that starts a Sentry, its supervisor, is the same binary. It
// writes a Config to the Sentry's standard input, and the two then exchange
// Messages. No guest code runs before every layer of confinement is in place.
package boot

import (
	"encoding/gob"
	"io"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The descriptors that a Sentry starts with.
const (
	ConfigFD   = 0
	LogFD      = 2
	ControlFD  = 3
	StdioFD    = 4 // and the next two: the guest's streams, unless they are the terminal
	TerminalFD = 7 // a stream socket that carries the terminal's input and output
	GoferFD    = 8
)

// A Config describes a sandbox.
type Config struct {
	Platform Platform
	Log      LogConfig
	Strace   bool

	// NoPatching leaves hot syscall instructions as they are.
	NoPatching bool

	Hostname, Domainname string

	// The tree of files is built in the order of these fields.
	Root   Mount
	Mounts []Mount
	Nodes  []Node
	// Workspace, if not nil, is a throw-away mount whose changes Exited reports.
	Workspace     *Mount
	ReadOnlyPaths []string
	MaskedPaths   []string

	Process  Process
	Terminal *Terminal // nil if the guest has none
}

// Write sends c to a Sentry. The encoding is gob because, unlike JSON, it keeps
// arguments and paths that are not UTF-8.
func (c *Config) Write(w io.Writer) error { return gob.NewEncoder(w).Encode(c) }

// MountKind is a type of filesystem.
type MountKind string

// The filesystems that can be mounted.
const (
	Bind   MountKind = "bind"
	Tmpfs  MountKind = "tmpfs"
	Proc   MountKind = "proc"
	Sysfs  MountKind = "sysfs"
	Devpts MountKind = "devpts"
	Mqueue MountKind = "mqueue"
)

// A Mount is a filesystem and its place. A missing mount point is created.
type Mount struct {
	Kind MountKind
	Path string

	ReadOnly, NoExec, NoSUID, NoDev bool

	// Export is the index of a Bind's files among the gofer's exports.
	Export int

	// ThrowAway adds an overlay, which keeps changes in memory and notes that there are some.
	ThrowAway bool

	// Installed says that the host changes a Bind's files only as a package manager
	// does, so that their attributes can be cached until the host reports a change.
	Installed bool

	// Mode, UID and GID are those of a Tmpfs's root, or a Devpts's terminals,
	// for which auth.NoUID and auth.NoGID mean those of whoever makes one.
	Mode     vfs.Mode
	UID      auth.UID
	GID      auth.GID
	Size     int64    // of a Tmpfs, in bytes; 0 is the default
	PtmxMode vfs.Mode // of a Devpts
}

// A Node is a folder, a symlink or a regular file to create, with any missing
// parents. A regular file replaces what is there.
type Node struct {
	Path string
	Mode vfs.Mode
	UID  auth.UID
	GID  auth.GID
	Data string // the contents, or the target
}

// Process describes the first process.
type Process struct {
	Args, Env   []string
	Dir         string
	Umask       vfs.Mode
	Credentials auth.Credentials
	Limits      map[int]unix.Rlimit // by RLIMIT_*; the others have Linux's defaults

	// Init makes it behave as the init of a container: it ignores signals that it
	// does not handle. Otherwise it is like a command that a shell has started.
	Init bool
}

// Terminal describes the pty that is the first process's controlling terminal.
type Terminal struct {
	Streams  [3]bool // which of the standard streams it is
	Settings unix.Termios
	Size     unix.Winsize
}
