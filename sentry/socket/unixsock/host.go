package unixsock

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A HostFile is a socket's file that the host has too. If the sandbox is allowed to,
// connections cross there. The far end of each is a Socket whose data a goroutine
// relays, so no descriptor and no identity passes. All descriptors are non-blocking.
type HostFile interface {
	// ConnectHost fails with unix.ECONNREFUSED if it is not allowed.
	ConnectHost(kind int32) (platform.HostFD, error)
	// TakeHostListener returns the host's listener of a file that bind has just made, if any.
	TakeHostListener() (platform.HostFD, bool)
	AcceptHost(listener platform.HostFD) (platform.HostFD, error)
}

const (
	// maxHostSockets bounds a sandbox's connections to the host, and its listeners there.
	maxHostSockets = 1024

	// relayChunk is what a stream is relayed in, and maxRelayedPacket the most that
	// Linux's default buffer lets a packet have.
	relayChunk       = 32 << 10
	maxRelayedPacket = 208 << 10
)

// stranger is how the guest sees a peer on the host.
func stranger() *identity {
	return &identity{Credentials: socket.Credentials{UID: auth.OverflowUID, GID: auth.OverflowGID}}
}

func (ns *Namespace) reserveHostSocket() bool {
	if ns.hostSockets.Add(1) > maxHostSockets {
		ns.hostSockets.Add(-1)
		return false
	}
	return true
}

// connectHost connects s to the host's socket of a name on which no guest listens.
func (s *Socket) connectHost(c vfs.Caller, address socket.Address) error {
	path, _, _ := parseAddress(address) // It has been parsed before.
	inode, err := findFile(c.(*kernel.Task), path)
	file, onHost := inode.(HostFile)
	if err != nil || !onHost {
		return unix.ECONNREFUSED
	}
	if !s.ns.reserveHostSocket() {
		return unix.ENOBUFS
	}
	fd, err := file.ConnectHost(int32(s.Kind().Type))
	if err != nil {
		s.ns.hostSockets.Add(-1)
		if err == unix.EAGAIN {
			return unix.ECONNREFUSED // Nothing would say when the listener has room.
		}
		return err
	}
	far := s.ns.newSocket(s.network, s.Kind(), nil)
	far.name.Store(&name{address: formatAddress(path + "\x00")})
	err = s.pairWith(far)
	go far.relay(fd)
	if err == nil {
		s.Notify(waiter.WritableEvents)
	}
	return err
}

func (s *Socket) pairWith(far *Socket) error {
	s.ns.mu.Lock()
	defer s.ns.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peer.Load() != nil {
		return unix.EISCONN
	} else if s.listening {
		return unix.EINVAL
	}
	far.peer.Store(s)
	s.peer.Store(far)
	s.peerIdentity = stranger()
	return nil
}

// A hostListener is where the host connects to a bound socket.
type hostListener struct {
	file      HostFile
	listener  *os.File
	accepting sync.Once
}

// adoptHostListener takes what came with the file that s is being bound to.
func (s *Socket) adoptHostListener(inode vfs.Inode) error {
	file, ok := inode.(HostFile)
	if !ok {
		return nil
	}
	fd, ok := file.TakeHostListener()
	if !ok {
		return nil
	}
	if !s.ns.reserveHostSocket() {
		unix.Close(int(fd))
		return unix.ENOBUFS
	}
	s.onHost.Store(&hostListener{file: file, listener: os.NewFile(uintptr(fd), "listener")})
	return nil
}

// listenOnHost starts taking the host's connections, which have waited until now.
func (s *Socket) listenOnHost() {
	if l := s.onHost.Load(); l != nil {
		l.accepting.Do(func() { go s.acceptFromHost(l) })
	}
}

func (s *Socket) closeOnHost() {
	if l := s.onHost.Swap(nil); l != nil {
		s.ns.hostSockets.Add(-1)
		l.listener.Close()
	}
}

func (s *Socket) acceptFromHost(l *hostListener) {
	raw, _ := l.listener.SyscallConn() // It fails only for a nil file.
	for {
		var fd platform.HostFD
		var err error
		if closed := raw.Read(func(listener uintptr) bool {
			fd, err = l.file.AcceptHost(platform.HostFD(listener))
			return err != unix.EAGAIN
		}); closed != nil || err != nil && err != unix.ECONNABORTED {
			s.closeOnHost()
			return
		} else if err != nil {
			continue
		}
		if !s.ns.reserveHostSocket() {
			unix.Close(int(fd))
			continue
		}
		// If the guest never takes the connection, the relay finds it over.
		far := s.ns.newSocket(s.network, s.Kind(), nil)
		if far.retry(waiter.AllEvents, func() error { return far.join(stranger(), s) }) == nil {
			s.Notify(waiter.ReadableEvents)
		}
		go far.relay(fd)
	}
}

// retry repeats try while it returns unix.EAGAIN.
func (s *Socket) retry(events waiter.EventMask, try func() error) error {
	if err := try(); err != unix.EAGAIN {
		return err
	}
	entry, ready := waiter.NewChannelEntry(events | waiter.EventErr | waiter.EventHUp)
	s.Subscribe(&entry)
	defer s.Unsubscribe(&entry)
	for {
		if err := try(); err != unix.EAGAIN {
			return err
		}
		<-ready
	}
}

func (s *Socket) relayBuffer() []byte {
	if s.KeepsBoundaries() {
		return make([]byte, maxRelayedPacket)
	}
	return make([]byte, relayChunk)
}

// relay makes s stand for a connection on the host, and closes both when that is over.
func (s *Socket) relay(fd platform.HostFD) {
	defer s.ns.hostSockets.Add(-1)
	defer s.close()
	host := os.NewFile(uintptr(fd), "connection")
	var inward sync.WaitGroup
	defer inward.Wait()
	defer host.Close()
	if s.peer.Load() == nil {
		return
	}
	inward.Go(func() { s.relayInward(host) })
	s.relayOutward(host)
	// The other direction may go on. These fail only if the connection is over anyway.
	_ = s.Shutdown(socket.Receiving)
	raw, _ := host.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	_ = s.retry(waiter.AllEvents, func() error {
		if s.Ready(waiter.EventHUp)&waiter.EventHUp == 0 {
			return unix.EAGAIN
		}
		return nil
	})
}

func (s *Socket) relayOutward(host *os.File) {
	for buffer := s.relayBuffer(); ; {
		var n int
		err := s.retry(waiter.ReadableEvents, func() (err error) {
			n, err = socket.Read(s, buffer)
			return err
		})
		if err == unix.ECONNRESET {
			continue // What the guest sent before it closed is still to come.
		} else if err != nil || n == 0 {
			return
		}
		if _, err := host.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// relayInward reads with no room for descriptors, so the host closes any that come.
func (s *Socket) relayInward(host *os.File) {
	from := socket.Outgoing{Credentials: &stranger().Credentials}
	for buffer := s.relayBuffer(); ; {
		n, err := host.Read(buffer)
		for rest := buffer[:n]; err == nil && len(rest) > 0; rest = rest[n:] {
			err = s.retry(waiter.WritableEvents, func() (err error) {
				n, err = s.Send(nil, rest, from)
				return err
			})
		}
		if err != nil {
			_ = s.Shutdown(socket.Sending) // It cannot fail.
			return
		}
	}
}
