package boot

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/procs"
	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/aio"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/devices"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/socket/unixsock"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

// A sentry is the state of this process.
type sentry struct {
	config  Config
	control *session
	log     *logrus.Logger

	// descriptors is the host's limit on open files.
	descriptors int

	platform platform.Platform
	table    *syscalls.Table
	kernel   *kernel.Kernel
	vfs      *vfs.VFS
	network  *netstack.Network

	// allMemory has all files in memory. Its part memory has the first container's, and
	// those that no bundle asked for: memfds, and what guests mount.
	allMemory, memory *tmpfs.Store

	// The first container's gofer lasts as long as the sandbox.
	firstHost  atomic.Pointer[goferfs.Host]
	firstGofer atomic.Pointer[gofer.Client]

	profiles sync.Map // has each Profile that is being taken

	// unanswered counts the requests under way that could end the sandbox.
	unanswered atomic.Int32

	mu         sync.Mutex
	containers map[string]*container // nil for an ID whose container is in the making
}

// Main is the whole life of a Sentry, in a process that has the descriptors and
// the namespaces of one. It returns only errors that it could not send.
func Main() error {
	muteLibraries()
	s := &sentry{containers: map[string]*container{}}
	s.control = &session{sentry: s, channel: openChannel(ControlFD)}
	if err := gob.NewDecoder(os.Stdin).Decode(&s.config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	sampleHeap(s.config.Log.Debug)
	s.log = s.config.Log.NewLog(logWriter{}, "sentry")
	s.log.Debug("read the configuration")
	procs.GrowSoon()
	if err := s.start(); err != nil {
		return s.control.channel.send(report(opBroken, err))
	}
	s.control.serve()
	return nil
}

func (s *sentry) start() error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	s.descriptors = int(limit.Cur)
	p, err := s.startPlatform()
	if errors.Is(err, unix.EPERM) {
		return failf(causeUnconfined, "start the %s platform: %v", s.config.Platform, err)
	} else if err != nil {
		return fmt.Errorf("start the %s platform: %w", s.config.Platform, err)
	}
	s.log.Debugf("started the %s platform", s.config.Platform)
	if err := s.confineSelf(); err != nil {
		return failf(causeUnconfined, "confine the Sentry: %v", err)
	}
	s.platform = p
	return s.assemble(p)
}

// assemble makes a kernel that has no containers.
func (s *sentry) assemble(p platform.Platform) (err error) {
	s.allMemory, err = tmpfs.NewStore(s.descriptors/4, func(memfd platform.HostFD) (platform.HostFD, error) {
		fd, err := s.firstGofer.Load().ReopenReadOnly(int(memfd))
		return platform.HostFD(fd), err
	})
	if err != nil {
		return fmt.Errorf("size the filesystems in memory: %w", err)
	}
	s.memory = s.allMemory.Part()
	s.vfs = vfs.New()
	devices.Register(s.vfs)
	tty.Register(s.vfs)
	s.vfs.SetFilesystemTypes(s.filesystemTypes())
	pipes := new(pipe.Pool)
	s.vfs.SetFIFODriver(pipes.OpenFIFO)

	s.network = netstack.New()
	memfds := tmpfs.New(s.vfs, tmpfs.Options{Store: s.memory})
	newMemory := func(c vfs.Caller) (vfs.Inode, vfs.FileOps, error) { return memfds.NewMemfd(c, tmpfs.MemfdOptions{}) }
	objects := &ipc.Pool{VFS: s.vfs, NewMemory: newMemory}
	s.table = syscalls.NewTable(syscalls.Services{
		Pipes:       pipes,
		Memfds:      memfds,
		AIO:         &aio.Pool{NewMemory: newMemory},
		UnixSockets: unixsock.NewNamespace(),
	}, syscalls.Options{Log: s.log})
	s.kernel = kernel.New(kernel.Config{
		Platform: p, Syscalls: s.table, VFS: s.vfs, NoPatching: s.config.NoPatching,
		Network: s.network, NewNetwork: s.network.NewNamespace,
		IPC: objects.NewNamespace(nil), NewIPC: func(ns *kernel.SubsystemNamespace) kernel.Subsystem { return objects.NewNamespace(ns.Owner()) },
	})
	return nil
}

// finish follows the end of the first container, and so of the sandbox. It lets
// those who read the log see its end at once, since the host is slow to take this
// process apart. The number stays in use, so it gets a descriptor that leads nowhere.
func (s *sentry) finish() {
	s.log.Debug("the program has ended")
	s.table.LogUnsupported()
	_ = unix.Dup3(ConfigFD, LogFD, 0) // At worst the reader waits.
}

// find returns the container of an ID.
func (s *sentry) find(id string) (*container, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.containers[id]; c != nil {
		return c, nil
	}
	return nil, failf(causeNoContainer, "container %s does not exist in its sandbox", id)
}

// reserve claims an ID for a container in the making, which enter then enters or
// forget gives up.
func (s *sentry) reserve(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.containers[id]; taken {
		return fmt.Errorf("container %s exists in its sandbox already", id)
	}
	s.containers[id] = nil
	return nil
}

func (s *sentry) enter(c *container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.containers[c.id] = c
}

func (s *sentry) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.containers, id)
}
