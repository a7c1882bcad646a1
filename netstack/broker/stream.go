package broker

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// dial starts a TCP connection, whose outcome the flow reports.
func (s *server) dial(remote netip.AddrPort) (far int, err error) {
	fd, err := beginConnecting(TCP, remote)
	if err != nil {
		return noFlow, err
	}
	return s.start(fd, func(host descriptor, flow *Flow) {
		relayStream(host, flow, func() error {
			if err := host.write(connectOutcome); err != nil {
				return err
			}
			return flow.Send(Message{Kind: Done})
		})
	})
}

// connect waits for a connection, until a deadline if that is not zero.
func connect(protocol Protocol, remote netip.AddrPort, deadline time.Time) (descriptor, error) {
	fd, err := beginConnecting(protocol, remote)
	if err != nil {
		return descriptor{}, err
	}
	host := newDescriptor(fd)
	_ = host.file.SetWriteDeadline(deadline) // It is open.
	if err = host.write(connectOutcome); errors.Is(err, os.ErrDeadlineExceeded) {
		err = unix.ETIMEDOUT
	}
	if _ = host.file.SetWriteDeadline(time.Time{}); err != nil {
		host.close()
	}
	return host, err
}

func beginConnecting(protocol Protocol, remote netip.AddrPort) (fd int, err error) {
	if fd, err = newSocket(protocol, remote.Addr().Is6()); err != nil {
		return -1, err
	}
	if err := unix.Connect(fd, toSockaddr(remote, false)); err != nil && err != unix.EINPROGRESS {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func connectOutcome(fd int) error {
	if _, err := unix.Getpeername(fd); err == nil {
		return nil
	}
	errno, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return err
	} else if errno != 0 {
		return unix.Errno(errno)
	}
	return unix.EAGAIN
}

// relayStream carries a connection until the Sentry closes its flow. What the
// host sends is passed on once begin has returned.
func relayStream(host descriptor, flow *Flow, begin func() error) {
	fail := func(err error) { _ = flow.Send(Message{Kind: Failed, Errno: Errno(err)}) } // The Sentry may have gone.
	go func() {
		err := begin()
		if err == nil {
			err = pumpFromHost(host, flow)
		}
		if err != nil {
			fail(err)
		}
	}()
	ended, broken := false, false
	_ = flow.Receive(func(m Message) (err error) {
		switch {
		case broken:
		case m.Kind == Data && !ended:
			_, err = host.file.Write(m.Payload)
		case m.Kind == End && !ended:
			ended = true
			if err = host.use(func(fd int) error { return unix.Shutdown(fd, unix.SHUT_WR) }); err == nil {
				err = flow.Send(Message{Kind: Done})
			}
		default:
			return unix.EPROTO
		}
		if err != nil {
			// What the host sent before it broke the connection is still on its way.
			broken = true
			_ = flow.Send(Message{Kind: Refused})
		}
		return nil
	})
	if !ended {
		reset(host)
	}
}

// reset makes closing a socket send a reset.
func reset(host descriptor) {
	_ = host.use(func(fd int) error { // At worst the peer sees an orderly end.
		return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	})
}

func pumpFromHost(host descriptor, flow *Flow) error {
	for {
		var b *Buffer
		var n int
		if err := host.read(func(fd int) (err error) {
			b = NewBuffer()
			if n, err = unix.Read(fd, b.Payload()); err != nil {
				b.Release()
			}
			return err
		}); err != nil {
			return err
		}
		m := Message{Kind: Data, Payload: b.Payload()[:n]}
		if n == 0 {
			m.Kind = End
		}
		err := flow.SendFrom(b, m)
		if b.Release(); err != nil || n == 0 {
			return err
		}
	}
}

// listen publishes a TCP port until the Sentry closes its flow.
func (s *server) listen(local netip.AddrPort, onlyIPv6 bool) (far int, err error) {
	fd, err := newSocket(TCP, local.Addr().Is6(), option{unix.SOL_SOCKET, unix.SO_REUSEADDR})
	if err != nil {
		return noFlow, err
	}
	if err := bind(fd, local, onlyIPv6); err != nil {
		return noFlow, err
	}
	if err := unix.Listen(fd, unix.SOMAXCONN); err != nil {
		unix.Close(fd)
		return noFlow, err
	}
	return s.start(fd, func(host descriptor, flow *Flow) {
		go s.accept(host, flow)
		_ = flow.Receive(func(Message) error { return io.EOF })
	})
}

// crowdedPause is how long connections are left in the host's queue when there is no room.
const crowdedPause = 10 * time.Millisecond

func (s *server) accept(listener descriptor, flow *Flow) {
	for {
		var socket int
		var remote unix.Sockaddr
		err := listener.read(func(fd int) (err error) {
			if s.room.Load() <= 0 {
				return unix.ENOBUFS
			}
			socket, remote, err = unix.Accept4(fd, socketFlags)
			return err
		})
		if _, temporary := err.(unix.Errno); temporary {
			time.Sleep(crowdedPause)
			continue
		} else if err != nil {
			return
		}
		local, _ := unix.Getsockname(socket) // An open socket has a name.
		far, err := s.start(socket, func(host descriptor, flow *Flow) { relayStream(host, flow, func() error { return nil }) })
		if err == nil {
			b := NewBuffer()
			// If this fails, closing far resets the connection.
			_ = flow.send(b.encode(&Message{Kind: Accepted, Remote: fromSockaddr(remote), Local: fromSockaddr(local)}), far)
			b.Release()
			unix.Close(far)
		}
	}
}
