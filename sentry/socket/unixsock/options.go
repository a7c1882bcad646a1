package unixsock

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// An identity describes a process as it connects or listens.
type identity struct {
	socket.Credentials
	groups []auth.GID
}

func identityOf(c vfs.Caller) *identity {
	who := c.Credentials()
	return &identity{socket.Credentials{Process: c.(*kernel.Task).Process(), UID: who.EffectiveUID, GID: who.EffectiveGID}, who.Groups}
}

// Option implements socket.Socket.
func (s *Socket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	s.mu.Lock()
	listening, peer, offset := s.listening, s.peerIdentity, s.peekOffset
	s.mu.Unlock()
	switch {
	case o.Level != unix.SOL_SOCKET:
	case o.Name == unix.SO_ACCEPTCONN:
		return socket.Bool(listening), nil
	case o.Name == unix.SO_PEEK_OFF:
		return socket.Int(offset), nil
	case o.Name == unix.SO_PEERCRED && peer != nil:
		return socket.Encode(peer.For(c.(*kernel.Task))), nil
	case o.Name == unix.SO_PEERGROUPS && peer != nil:
		return guest.SliceBytes(c.Credentials().UserNamespace.ShownGIDs(peer.groups)), nil
	}
	return s.Base.Option(c, o)
}

// SetOption implements socket.Socket.
func (s *Socket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	if o == (socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_PEEK_OFF}) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.peekOffset.Set(value)
	}
	err := s.Base.SetOption(c, o, value)
	if err == nil && o.Name == unix.SO_SNDBUF {
		s.Notify(waiter.WritableEvents)
	}
	return err
}

// Ioctl implements vfs.Ioctler.
func (s *Socket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	switch request {
	case unix.SIOCINQ:
		s.mu.Lock()
		listening, unread := s.listening, s.unread()
		s.mu.Unlock()
		if listening {
			return 0, unix.EINVAL
		}
		return socket.StoreCount(c, arg, unread)
	case unix.SIOCOUTQ:
		return socket.StoreCount(c, arg, int(s.charged.Load()))
	}
	return s.network.Ioctl(c, request, arg)
}

// unread is FIONREAD. The caller holds mu.
func (s *Socket) unread() int {
	total := 0
	for _, m := range s.inbox {
		if total += len(m.data); s.isDatagram() {
			break
		}
	}
	return total
}

// Status implements socket.Reporter.
func (s *Socket) Status() socket.Status {
	status := s.BaseStatus()
	if n := s.name.Load(); n != nil {
		if status.Name = n.key.abstract; status.Name == "" {
			status.Name = unix.ByteSliceToString(n.address[pathOffset:])
		}
	}
	if peer := s.peer.Load(); peer != nil {
		status.State, status.PeerInode = socket.Established, peer.Identity().Inode
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Shut, status.Unread, status.Unsent = s.shut, s.unread(), int(s.charged.Load())
	if s.listening {
		status.State, status.Unread, status.Unsent = socket.Listening, len(s.backlog), s.maxBacklog
	}
	return status
}
