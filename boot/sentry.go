package boot

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/devices"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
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
	control *Control
	log     *logrus.Logger
	relay   *os.File // TerminalFD, if there is a terminal

	// descriptors is the host's limit on open files.
	descriptors int

	table   *syscalls.Table
	kernel  *kernel.Kernel
	tree    *tree
	console *console
	first   *kernel.Process

	// stopKnown says that the supervisor knows of a stop, and will send SIGCONT.
	stopKnown atomic.Bool
}

// Main is the whole life of a Sentry, in a process that has the descriptors and
// the namespaces of one. It returns only errors that it could not send.
func Main() error {
	s := &sentry{control: NewControl(ControlFD)}
	if err := gob.NewDecoder(os.Stdin).Decode(&s.config); err != nil {
		return fmt.Errorf("read the configuration: %w", err)
	}
	s.log = s.config.Log.NewLog(logWriter{}, "sentry")
	s.log.Debug("read the configuration")
	if s.config.Terminal != nil {
		s.relay = os.NewFile(TerminalFD, "terminal")
	}
	last := s.run()
	s.releaseStreams()
	return s.control.Send(last)
}

// releaseStreams lets those who read the sandbox's output see its end at once,
// since the host is slow to take this process apart. Killed tasks may still use
// the numbers, so each is replaced with a descriptor that leads nowhere.
func (s *sentry) releaseStreams() {
	for stream := range 3 {
		if s.config.Terminal == nil || !s.config.Terminal.Streams[stream] {
			_ = unix.Dup3(ConfigFD, StdioFD+stream, 0) // At worst the reader waits.
		}
	}
	_ = unix.Dup3(ConfigFD, LogFD, 0)
	if s.relay != nil {
		s.relay.Close()
	}
}

// send drops a message if the supervisor has gone, as this process then dies too.
func (s *sentry) send(m Message) { _ = s.control.Send(m) }

// run returns the Sentry's last message.
func (s *sentry) run() Message {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return Message{Kind: Failed, Text: fmt.Sprintf("read the limit on open files: %v", err)}
	}
	s.descriptors = int(limit.Cur)
	p, err := s.startPlatform()
	if err != nil {
		return failure(fmt.Errorf("start the %s platform: %w", s.config.Platform, err))
	}
	s.log.Debugf("started the %s platform", s.config.Platform)
	if err := s.confineSelf(); err != nil {
		return Message{Kind: Unconfined, Text: fmt.Sprintf("confine the Sentry: %v", err)}
	}
	if err := s.assemble(p); err != nil {
		return failure(err)
	}
	if err := s.spawn(); err != nil {
		return failure(err)
	}
	s.log.Debug("started the program")
	go s.serve()
	if s.console != nil {
		go s.console.relayInput()
	}

	status := s.first.Wait()
	s.log.Debug("the program has ended")
	s.table.LogUnsupported()
	if s.console != nil {
		s.console.drain()
	}
	exited := Message{Kind: Exited, Status: uint8(status.ExitStatus()), Wrote: s.tree.workspaceChanged()}
	if status.Signaled() {
		exited.Status = 128 + uint8(status.Signal())
	}
	return exited
}

func failure(err error) Message {
	m := Message{Kind: Failed, Text: err.Error()}
	if bad, ok := errors.AsType[*programError](err); ok {
		m.Status = bad.status
	} else if errors.Is(err, unix.EFBIG) {
		m.Text += "; shared memory counts against the limit on file size, so raise that with `ulimit -f`"
	}
	return m
}

// assemble makes the kernel and its files.
func (s *sentry) assemble(p platform.Platform) error {
	client, err := gofer.NewClient(GoferFD)
	if err != nil {
		return err
	}
	s.log.Debug("the gofer is ready")
	store, err := tmpfs.NewStore(s.descriptors/4, func(memfd platform.HostFD) (platform.HostFD, error) {
		fd, err := client.ReopenReadOnly(int(memfd))
		return platform.HostFD(fd), err
	})
	if err != nil {
		return fmt.Errorf("size the filesystems in memory: %w", err)
	}
	v := vfs.New()
	devices.Register(v)
	tty.Register(v)
	pipes := new(pipe.Pool)
	v.SetFIFODriver(pipes.OpenFIFO)
	// This one is mounted nowhere. It holds memfds, and what overlays have changed.
	memory := tmpfs.New(v, tmpfs.Options{Store: store})

	network := netstack.New()
	s.table = syscalls.NewTable(syscalls.Services{
		Pipes:       pipes,
		Memfds:      memory,
		Network:     network,
		UnixSockets: unixsock.NewNamespace(),
	}, syscalls.Options{Log: s.log, Strace: s.config.Strace})
	s.kernel = kernel.New(kernel.Config{
		Platform: p, Syscalls: s.table, VFS: v, Hostname: s.config.Hostname, Domainname: s.config.Domainname,
		NoPatching: s.config.NoPatching,
	})
	s.tree = &tree{kernel: s.kernel, network: network, vfs: v, host: goferfs.NewHost(v, client, s.descriptors/2), store: store, memory: memory}
	if err := s.tree.build(&s.config); err != nil {
		return err
	}
	s.log.Debug("mounted the filesystems")
	return nil
}
