package boot

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Container describes a tree of files and the processes in it. Every user and
// group ID in it is one that the container itself sees.
type Container struct {
	// ID is unique in its sandbox. It may be empty.
	ID string

	Join Join

	// Hostname and Domainname are left alone if they are empty.
	Hostname, Domainname string

	// UIDMappings and GIDMappings, if not empty, make a user namespace. The gofer
	// sees their HostIDs as the owners of files.
	UIDMappings, GIDMappings []specs.LinuxIDMapping

	// The tree of files is built in the order of these fields.
	Root    Mount
	Mounts  []Mount
	Devices []Device
	Nodes   []Node
	// Workspace, if not nil, is a throw-away mount whose changes Exit reports.
	Workspace *Mount
	// Added has each mount before those in it. Any that Workspace is in precede that.
	Added         []Mount
	ReadOnlyPaths []string
	MaskedPaths   []string

	// Sysctls has names such as "net.core.somaxconn". Create fails, naming it, for
	// one that the kernel does not honour.
	Sysctls map[string]string

	// Seccomp, if not nil, filters the first process and those of Exec.
	Seccomp *specs.LinuxSeccomp

	Resources Resources
	Process   Process

	// Deny and Fake are the rules of an experiment, for observer.NewExperiment.
	Deny, Fake []string
}

// Join has, for each namespace that a container shares, the ID of a container that
// is in it. The others are new, but for the network: a sandbox has one.
type Join struct {
	PID, IPC, UTS, User string
}

// Owner is the host's name for the user and group of the first process.
func (c *Container) Owner() (uid, gid uint32) {
	return hostID(c.UIDMappings, uint32(c.Process.Credentials.RealUID)), hostID(c.GIDMappings, uint32(c.Process.Credentials.RealGID))
}

func hostID(mappings []specs.LinuxIDMapping, id uint32) uint32 {
	for _, m := range mappings {
		if id >= m.ContainerID && id-m.ContainerID < m.Size {
			return m.HostID + id - m.ContainerID
		}
	}
	return id
}

// Resources are a container's limits, with 0 for none. The guest sees all of them.
// The Sentry enforces Tasks, and keeps files in memory within Memory. The rest is for
// the sandbox's cgroup on the host. A container that joins a sandbox has no cgroup of
// its own, so the Sentry kills a process of it that is over Memory by itself.
type Resources struct {
	Tasks int64

	// Memory and MemoryAndSwap are in bytes.
	Memory, MemoryAndSwap int64

	// CPUQuota is the microseconds that it may run in each CPUPeriod.
	CPUQuota, CPUPeriod int64
	CPUShares           int64

	// CPUs is a list of the host's processors, such as "0-2,5".
	CPUs string
}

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

	// Cgroup shows the container's Resources and usage in the files of cgroup v2.
	// It stands for both "cgroup" and "cgroup2".
	Cgroup MountKind = "cgroup2"

	// HostDevice is a bind mount of one of the host's device nodes. The guest gets
	// the Sentry's own device of that number.
	HostDevice MountKind = "device"
)

// Propagation says whether mounts beneath a mount show in the guest's copies of it.
type Propagation string

// The kinds of propagation. The host never sees a guest's mounts, nor the guest the
// host's later ones.
const (
	Private    Propagation = ""
	Shared     Propagation = "shared"
	Slave      Propagation = "slave"
	Unbindable Propagation = "unbindable"
)

// A Mount is a filesystem and its place. A missing mount point is created.
type Mount struct {
	Kind MountKind
	Path string

	// Source is its name in /proc/mounts, if that is not its Kind. A Bind has none.
	Source string

	ReadOnly, NoExec, NoSUID, NoDev, NoSymlinks bool
	NoAtime, NoDirAtime, StrictAtime            bool
	Propagation                                 Propagation

	// Export is the index of a Bind's files among the gofer's exports.
	Export int

	// ThrowAway adds an overlay, which keeps changes in memory and notes that there
	// are some. The export should be read-only.
	ThrowAway bool

	// OnDisk makes the overlay of Container.Workspace keep its changes in the gofer's workspace.
	OnDisk bool

	// Installed says that the host changes a Bind's files only as a package manager
	// does, so that their attributes can be cached until the host reports a change.
	// It is what runsc calls exclusive file access.
	Installed bool

	// ReadOnlyByRule says that a change which a Bind refuses is a denial, for the user to hear of.
	ReadOnlyByRule bool

	// Mode, UID and GID are those of a Tmpfs's root, or a Devpts's terminals,
	// for which auth.NoUID and auth.NoGID mean those of whoever makes one.
	Mode vfs.Mode
	UID  auth.UID
	GID  auth.GID

	// Size bounds the bytes of a Tmpfs or of a ThrowAway's changes, and Inodes its
	// files. 0 is the default.
	Size, Inodes int64

	// CopyUp fills a Tmpfs with a copy of the folder that it covers.
	CopyUp bool

	PtmxMode     vfs.Mode // of a Devpts
	Major, Minor uint32   // of a HostDevice, whose Mode has its type
}

// A Device is a node to create, in place of what is there. Opening it fails with
// ENXIO unless the Sentry has a device of that number: the host's are never shared.
type Device struct {
	Path         string
	Mode         vfs.Mode // S_IFCHR, S_IFBLK or S_IFIFO, and the permissions
	Major, Minor uint32
	UID          auth.UID
	GID          auth.GID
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

// Process describes a container's first process, or one that Exec adds.
type Process struct {
	Args, Env   []string
	Dir         string
	Umask       vfs.Mode
	Credentials auth.Credentials
	Limits      map[int]unix.Rlimit // by RLIMIT_*; the others have Linux's defaults
	OOMScoreAdj int
	Personality uint32

	// Terminal, if not nil, gives it a pty. That of a first process is also /dev/console.
	Terminal *Terminal

	// Init makes a first process behave as the init of a container: it ignores signals
	// that it does not handle. Otherwise it is like a command that a shell has started.
	Init bool

	// Idle runs, in place of Args, an init that only waits. A container that is given
	// its work by Exec then needs no program of its own.
	Idle bool

	// Unobserved leaves it and its descendants out of traces and experiments.
	Unobserved bool
}

// SetEnv gives the process each NAME=VALUE, in place of any other value. A copy of p keeps its own.
func (p *Process) SetEnv(variables ...string) {
	p.Env = slices.Clone(p.Env)
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		p.Env = append(slices.DeleteFunc(p.Env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
}

// Terminal describes the pty that is a process's controlling terminal.
type Terminal struct {
	Streams  [3]bool      // which of the standard streams it is
	Settings unix.Termios // the zero value is Linux's defaults
	Size     unix.Winsize
}

// Streams are the host descriptors of a process. The Sentry gets copies, and closes
// each when the guest has finished with it.
type Streams struct {
	// Standard is ignored for those that are the terminal.
	Standard [3]int

	// Terminal is a non-blocking stream socket that carries the terminal's input and
	// output, if the process has one. Its end of input hangs the terminal up.
	Terminal int

	// Extra become the guest's descriptors from 3 up.
	Extra []int
}
