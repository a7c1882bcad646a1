package boot

import (
	"fmt"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// forward takes over a host stream, and joins it to a port on loopback.
func (c *container) forward(port uint16, stream int) error {
	host := os.NewFile(uintptr(stream), "forwarded stream")
	guest, err := c.dial(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))
	if err == unix.ECONNREFUSED {
		if guest6, err6 := c.dial(netip.AddrPortFrom(netip.IPv6Loopback(), port)); err6 == nil {
			guest, err = guest6, nil
		}
	}
	if err != nil {
		host.Close()
		return fmt.Errorf("connect to port %d: %w", port, err)
	}
	go c.relay(host, guest)
	return nil
}

func (c *container) dial(to netip.AddrPort) (socket.Socket, error) {
	port := to.Port()<<8 | to.Port()>>8
	kind := socket.Kind{Family: unix.AF_INET6, Type: unix.SOCK_STREAM}
	address := socket.Encode(unix.RawSockaddrInet6{Family: unix.AF_INET6, Port: port, Addr: to.Addr().As16()})
	if to.Addr().Is4() {
		kind.Family, address = unix.AF_INET, socket.Encode(unix.RawSockaddrInet4{Family: unix.AF_INET, Port: port, Addr: to.Addr().As4()})
	}
	s, err := c.network.Socket(c.builder(), kind)
	if err != nil {
		return nil, err
	}
	err = retry(s, waiter.WritableEvents, c.ending, func() error {
		if err := s.Connect(c.builder(), address); err != unix.EINPROGRESS && err != unix.EALREADY {
			return err
		}
		return unix.EAGAIN
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// retry repeats try while it returns unix.EAGAIN, until stop is closed.
func retry(s socket.Socket, events waiter.EventMask, stop <-chan struct{}, try func() error) error {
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
		select {
		case <-ready:
		case <-stop:
			return unix.ECONNABORTED
		}
	}
}

// relay copies both ways, and closes both ends once both directions have ended.
func (c *container) relay(host *os.File, guest socket.Socket) {
	defer guest.Close()
	var others sync.WaitGroup
	defer others.Wait()
	done := make(chan struct{})
	defer close(done)
	others.Go(func() {
		select {
		case <-c.ending:
		case <-done:
		}
		host.Close()
	})
	hostEnded := make(chan struct{})
	others.Go(func() {
		defer close(hostEnded)
		c.relayToGuest(host, guest, done)
	})
	buffer := make([]byte, 32<<10)
	for {
		var n int
		err := retry(guest, waiter.ReadableEvents, c.ending, func() (err error) {
			n, err = socket.Read(guest, buffer)
			return err
		})
		if err == nil && n == 0 && shutSending(host) == nil {
			<-hostEnded
		}
		if err != nil || n == 0 {
			return
		}
		if _, err := host.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func shutSending(host *os.File) (err error) {
	raw, _ := host.SyscallConn() // It fails only on nil.
	if closed := raw.Control(func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) }); closed != nil {
		return closed
	}
	return err
}

func (c *container) relayToGuest(host *os.File, guest socket.Socket, done <-chan struct{}) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := host.Read(buffer)
		if err != nil {
			_ = guest.Shutdown(socket.Sending) // It fails if the connection is over already.
			return
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[n:] {
			if retry(guest, waiter.WritableEvents, done, func() (err error) {
				n, err = guest.Send(c.builder(), rest, socket.Outgoing{Flags: unix.MSG_NOSIGNAL})
				return err
			}) != nil {
				return
			}
		}
	}
}
