package broker

import (
	"errors"
	"io"
	"net/netip"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// A server is a broker's state.
type server struct {
	policy Policy
	guard  *guard       // if the policy has a Fence
	room   atomic.Int64 // for more flows
}

func newServer(policy Policy, reporter *audit.Reporter, room int64) *server {
	s := &server{policy: policy}
	if policy.Fence != nil {
		s.guard = newGuard(policy.Fence, reporter)
	}
	s.room.Store(room)
	return s
}

// serve answers requests until the Sentry has gone.
func (s *server) serve(control int) error {
	b := NewBuffer()
	for {
		request, err := receiveMessage(control, b, false)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var fds []int
		reply := Message{Kind: Done}
		if far, err := s.handle(request); err != nil {
			reply = Message{Kind: Failed, Errno: Errno(err)}
		} else if far != noFlow {
			fds = append(fds, far)
		}
		err = fdpass.Send(control, b.encode(&reply), fds...)
		for _, fd := range fds {
			unix.Close(fd)
		}
		if err == unix.EPIPE {
			return nil
		} else if err != nil {
			return err
		}
	}
}

const noFlow = -1

// handle returns the Sentry's end of a new flow, or noFlow.
func (s *server) handle(r Message) (far int, err error) {
	switch {
	case r.Kind == dial && r.Protocol == TCP && s.guard != nil:
		return s.dialFenced(r.Remote)
	case r.Kind == dial && r.Protocol == TCP:
		if err := s.policy.dial(r.Remote); err != nil {
			return noFlow, err
		}
		return s.dial(r.Remote)
	case r.Kind == open && (r.Protocol == UDP || r.Protocol == Ping) && r.Local.IsValid():
		return s.openDatagrams(r.Protocol, r.Local.Addr().Is6(), netip.AddrPort{}, true)
	case r.Kind == listen && (r.Protocol == TCP || r.Protocol == UDP) && r.Local.IsValid():
		host, published := r.Local, s.policy.Listen
		if s.guard != nil {
			host, published = s.guard.listen(r.Protocol, r.Local, r.OnlyIPv6)
		}
		if !published {
			return noFlow, nil
		} else if r.Protocol == TCP {
			return s.listen(host, r.OnlyIPv6)
		}
		return s.openDatagrams(UDP, host.Addr().Is6(), host, r.OnlyIPv6)
	}
	return noFlow, unix.EINVAL
}

// start takes over a host socket, makes a flow for it, and runs relay on both.
func (s *server) start(socket int, relay func(host descriptor, flow *Flow)) (far int, err error) {
	far, err = s.startFlow(func(flow *Flow) {
		host := newDescriptor(socket)
		relay(host, flow)
		host.close()
	})
	if err != nil {
		unix.Close(socket)
	}
	return far, err
}

// startFlow makes a flow, which lasts until serve returns.
func (s *server) startFlow(serve func(*Flow)) (far int, err error) {
	pair := [2]int{}
	if err = unix.ENOBUFS; s.room.Add(-1) >= 0 {
		pair, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
	}
	if err != nil {
		s.room.Add(1)
		return noFlow, err
	}
	go func() {
		flow := &Flow{newDescriptor(pair[0])}
		serve(flow)
		flow.Close()
		s.room.Add(1)
	}()
	return pair[1], nil
}
