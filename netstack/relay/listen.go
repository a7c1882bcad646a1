package relay

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

type port struct {
	protocol broker.Protocol
	number   uint16
}

// A listener is a published address. Sockets that share one with SO_REUSEPORT share it.
type listener struct {
	address  netip.Addr
	onlyIPv6 bool
	flow     *broker.Flow
	closed   chan struct{} // by the broker
	sockets  int           // guarded by the relay's mu
}

// covers reports whether what is sent to an address reaches l.
func (l *listener) covers(a netip.Addr) bool {
	return l.address == a || l.address.IsUnspecified() && (l.address.Is4() == a.Is4() || a.Is4() && !l.onlyIPv6)
}

// Publish tells the broker that the guest listens on an address. The error is the
// host's. withdraw may be called again.
func (r *Relay) Publish(protocol broker.Protocol, local netip.AddrPort, onlyIPv6 bool) (withdraw func(), err error) {
	key := port{protocol, local.Port()}
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.listeners[key], func(l *listener) bool { return l.address == local.Addr() && l.onlyIPv6 == onlyIPv6 })
	if at < 0 {
		flow, err := r.client.Listen(protocol, local, onlyIPv6)
		if err != nil {
			return nil, broker.Errno(err)
		} else if flow == nil {
			return func() {}, nil
		}
		at = len(r.listeners[key])
		l := &listener{address: local.Addr(), onlyIPv6: onlyIPv6, flow: flow, closed: make(chan struct{})}
		r.listeners[key] = append(r.listeners[key], l)
		go func() {
			r.serveListener(protocol, local, flow)
			flow.Close()
			close(l.closed)
		}()
	}
	l := r.listeners[key][at]
	l.sockets++
	return sync.OnceFunc(func() { r.withdraw(key, l) }), nil
}

func (r *Relay) withdraw(key port, l *listener) {
	r.mu.Lock()
	if l.sockets--; l.sockets > 0 {
		r.mu.Unlock()
		return
	}
	if r.listeners[key] = slices.DeleteFunc(r.listeners[key], func(other *listener) bool { return other == l }); len(r.listeners[key]) == 0 {
		delete(r.listeners, key)
	}
	r.mu.Unlock()
	// The host's port is free by the time that the guest's close returns.
	l.flow.End()
	<-l.closed
}

func (r *Relay) serveListener(protocol broker.Protocol, local netip.AddrPort, flow *broker.Flow) {
	// asked is the guest's address for what came to one of the host's.
	asked := func(m broker.Message) netip.AddrPort {
		if local.Addr().IsUnspecified() {
			return netip.AddrPortFrom(m.Local.Addr(), local.Port())
		}
		return local
	}
	_ = flow.ReceiveFlows(func(m broker.Message) error {
		if m.Kind == broker.Accepted && m.Flow != nil {
			go r.accept(m.Flow, m.Remote, asked(m))
		} else if protocol == broker.UDP {
			r.receiveDatagram(m, asked(m))
		}
		return nil
	})
}
