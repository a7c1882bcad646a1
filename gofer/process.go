package gofer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
	"github.com/redoubt-sandbox/redoubt/internal/procs"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// Config is what one gofer serves.
type Config struct {
	Exports []Export

	// HostSockets is what the guest may do with the host's Unix sockets in the exports.
	HostSockets HostSockets

	// Workspace, if not nil, keeps the changes to one of the exports.
	Workspace *Workspace

	// NoDoorbell makes every request wait on a socket.
	NoDoorbell bool

	// AuditFD, unless it is 0, is the gofer's socket for an audit.Reporter. It is told
	// of denials, and with AuditAll of changes too.
	AuditFD  FD
	AuditAll bool
}

// HasRules reports whether any export hides anything.
func (c Config) HasRules() bool {
	return slices.ContainsFunc(c.Exports, func(e Export) bool { return !e.Rules.Empty() })
}

// An Export is a host directory, with the mounts beneath it, or a single file,
// which may be a socket.
type Export struct {
	// HostPath is absolute. Symlinks in it are followed, once, at start-up, but with
	// Rules there must be none.
	HostPath string
	ReadOnly bool

	// Shallow leaves out the mounts beneath HostPath, as "bind" without "rbind" does.
	Shallow bool

	// Rules hide paths, which need not exist. Each seems absent and cannot be created,
	// and no rename takes it out of their reach. What a path that they spell out
	// leads to at start-up stays hidden under any other name.
	Rules policy.FileRules

	// NoSetID keeps the guest from leaving a file that runs with privilege.
	NoSetID bool

	// PublicOnly serves no more than any user of the host could read, whoever
	// started the gofer. It goes with ReadOnly.
	PublicOnly bool

	// Inventory, unless it is empty, is the host path of an image's inventory, which
	// gives the files their owners, modes and extended attributes. It goes with ReadOnly.
	Inventory string

	StandIn StandIn
}

// fileCapabilities let the gofer act for any guest user, whose rights the Sentry
// checks. In a user namespace they reach only the invoking user's own files.
func fileCapabilities() []uintptr {
	return []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID}
}

// capabilities leaves out those for changing files if nothing can be changed.
func (c Config) capabilities() []uintptr {
	if slices.ContainsFunc(c.Exports, func(e Export) bool { return !e.ReadOnly }) {
		return fileCapabilities()
	}
	return []uintptr{unix.CAP_DAC_OVERRIDE}
}

// ProcessAttributes says how to start the process that will call Serve.
//
// If the caller has root's powers the gofer stays in its user namespace, so the
// guest sees real owners and can change them. Otherwise it gets a namespace in
// which the invoking user is uid and gid, and any other owner is nobody.
func ProcessAttributes(uid, gid uint32) *syscall.SysProcAttr {
	// A session of its own keeps the terminal's signals away.
	attr := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID}
	needed := append(fileCapabilities(), unix.CAP_SYS_ADMIN)
	if os.Geteuid() != 0 || !hasCapabilities(needed) {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: int(uid), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: int(gid), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = needed
	}
	return attr
}

func hasCapabilities(capabilities []uintptr) bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	for _, c := range capabilities {
		if sets[c/32].Effective&(1<<(c%32)) == 0 {
			return false
		}
	}
	return true
}

// Socketpair returns two connected sockets, close-on-exec: one for Serve and one
// for NewClient.
func Socketpair() ([2]int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return pair, fmt.Errorf("make a socket for the gofer: %w", err)
	}
	return pair, nil
}

// Serve is the whole life of a process started with ProcessAttributes. It
// confines the process, answers on socket until the other end closes, and
// returns; the process should then exit. An error in starting also reaches the
// Sentry, as NewClient's error.
//
// That exit closes an inotify instance, which takes 10 ms or more. So nobody
// should wait for it, and the gofer should not hold the user's standard streams.
func Serve(socket int, config Config) error {
	s, err := isolate(config)
	if err == nil {
		err = confine.Restrict(confine.Rights{Capabilities: config.capabilities(), Trees: s.trees})
	}
	var o *opening
	if err == nil {
		o, err = s.openLanes(socketTransport(socket), !config.NoDoorbell)
	}
	if errors.Is(err, unix.EPERM) {
		err = fmt.Errorf("%w; run outside any container or service whose seccomp or AppArmor profile forbids that", err)
	}
	if err != nil {
		return errors.Join(err, fdpass.Send(socket, appendString(appendFixed(nil, &hello{}), err.Error())))
	}
	ended := make(chan error, laneCount)
	for _, lane := range o.lanes {
		go func() { ended <- s.serve(lane) }()
	}
	if err := fdpass.Send(socket, appendString(appendFixed(nil, &o.hello), ""), o.fds...); err != nil {
		return fmt.Errorf("greet the Sentry: %w", err)
	}
	for _, fd := range o.fds {
		if FD(fd) != s.watches.fd {
			unix.Close(fd)
		}
	}
	err = <-ended
	s.unreported.Lock() // Another lane may have made a change.
	if err != io.EOF && err != unix.EPIPE {
		return fmt.Errorf("serve the Sentry: %w", err)
	}
	return nil
}

// An opening is the gofer's lanes, and what it tells the Sentry of them.
type opening struct {
	lanes []transport
	hello hello
	fds   []int
}

// openLanes makes the lanes, and finishes confining the process.
func (s *server) openLanes(first socketTransport, wantDoorbell bool) (*opening, error) {
	o := &opening{lanes: []transport{first}, hello: hello{Relays: s.relays, MustPoll: listenerOutlivesGofer()}}
	var last socketTransport
	for range laneCount - 1 {
		pair, err := Socketpair()
		if err != nil {
			return nil, err
		}
		last = socketTransport(pair[0])
		o.lanes, o.fds = append(o.lanes, last), append(o.fds, pair[1])
	}
	if events, err := s.watches.open(s.relays); err != nil {
		return nil, fmt.Errorf("wait for the host's changes: %w", err)
	} else if events != NoFD {
		o.hello.HasEvents, o.fds = true, append(o.fds, int(events))
	}
	mailbox, err := newMailbox()
	if err != nil {
		return nil, err
	}
	bell, err := newDoorbell(last, mailbox)
	if err != nil {
		return nil, err
	}
	procs.GrowSoon()
	listener, err := installFilter(wantDoorbell, append(ServerCalls(s.sockets), s.workspace.rules()...))
	if listener != NoFD {
		o.lanes[laneCount-1] = bell
		o.hello.HasDoorbell, o.fds = true, append(o.fds, int(mailbox), int(listener))
	}
	return o, err
}

// isolate leaves the process with nothing of the host's files but the exports.
// Each is a tree of mounts that is attached nowhere, so that even ".." cannot
// leave it. The current directory is likewise /proc/self/fd alone.
func isolate(config Config) (*server, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the gofer was not started in namespaces of its own")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make the gofer's mounts private (is a security module forbidding mounts in user namespaces?): %w", err)
	}
	s := &server{sockets: config.HostSockets, relays: config.HasRules(), mounts: map[uint64]mount{}}
	if config.AuditFD != 0 {
		s.reporter = audit.NewReporter(int(config.AuditFD), config.AuditAll)
	}
	for _, e := range config.Exports {
		opened, err := openExport(e, s.reporter)
		if err != nil {
			return nil, fmt.Errorf("export %s: %w", e.HostPath, err)
		}
		s.exports = append(s.exports, opened)
		s.trees = append(s.trees, confine.Tree{FD: int(opened.root), Writable: !e.ReadOnly})
	}
	if err := s.openWorkspace(config.Workspace); err != nil {
		return nil, err
	}
	descriptors, err := unix.OpenTree(unix.AT_FDCWD, "/proc/self/fd", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("bind /proc/self/fd (is /proc mounted?): %w", err)
	}
	if err := confine.EmptyRoot(); err != nil {
		return nil, err
	}
	if err := unix.Fchdir(descriptors); err != nil {
		return nil, fmt.Errorf("enter /proc/self/fd: %w", err)
	}
	unix.Umask(0)
	return s, nil
}
