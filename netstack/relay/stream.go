package relay

import (
	"bytes"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// A failure is the outcome of a dial.
type failure struct {
	to    netip.AddrPort
	errno unix.Errno
}

// dial answers the guest's SYN as the host's network answers the broker's.
func (r *Relay) dial(request *tcp.ForwarderRequest) {
	id := request.ID()
	to := addrPort(id.LocalAddress, id.LocalPort)
	flow, err := r.client.Dial(to)
	if err == nil {
		if err = flow.Receive(outcome); err != errConnected {
			flow.Close()
		}
	}
	if r.noteOutcome(id.RemotePort, to, broker.Errno(err)); err != errConnected {
		request.Complete(true)
		return
	}
	// The guest's connect returns before CreateEndpoint does.
	r.unsent.Add(1)
	s := &stream{flow: flow, queue: new(waiter.Queue)}
	var abandoned tcpip.Error
	s.endpoint, abandoned = request.CreateEndpoint(s.queue)
	request.Complete(abandoned != nil)
	if abandoned != nil {
		flow.Close()
		r.unsent.Add(-1)
		return
	}
	s.run(func() { r.unsent.Add(-1) })
}

const errConnected = unix.EISCONN

func outcome(m broker.Message) error {
	if m.Kind == broker.Done {
		return errConnected
	}
	return m.Errno
}

// noteOutcome keeps an error that a reset cannot express, until the port dials again.
func (r *Relay) noteOutcome(port uint16, to netip.AddrPort, errno unix.Errno) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.failures, port); errno != unix.ECONNREFUSED && errno != errConnected {
		r.failures[port] = failure{to, errno}
	}
}

// Refusal returns the host's error for a connection of the guest's that was refused.
func (r *Relay) Refusal(id stack.TransportEndpointID) unix.Errno {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.failures[id.LocalPort]; f.errno != 0 && f.to == addrPort(id.RemoteAddress, id.RemotePort) {
		return f.errno
	}
	return unix.ECONNREFUSED
}

// accept connects to the guest's listener on behalf of a peer of the host's.
func (r *Relay) accept(flow *broker.Flow, peer, listener netip.AddrPort) {
	s := &stream{flow: flow, queue: new(waiter.Queue)}
	var err tcpip.Error = &tcpip.ErrNetworkUnreachable{}
	if st := r.stackOf(peer.Addr()); st != nil && peer.Addr().Is4() == listener.Addr().Is4() {
		s.endpoint, err = st.NewEndpoint(tcp.ProtocolNumber, network(peer.Addr()), s.queue)
	}
	if err != nil {
		flow.Close()
		return
	}
	// The guest sees the peer's own port, unless it has a use for that number.
	s.endpoint.SocketOptions().SetReuseAddress(true)
	if err = s.endpoint.Bind(fullAddress(peer)); err != nil {
		err = s.endpoint.Bind(fullAddress(netip.AddrPortFrom(peer.Addr(), 0)))
	}
	r.unsent.Add(1)
	if err == nil {
		err = connect(s.endpoint, s.queue, fullAddress(listener))
	}
	if err != nil {
		s.endpoint.Close()
		flow.Close()
		r.unsent.Add(-1)
		return
	}
	s.run(func() { r.unsent.Add(-1) })
}

// connect returns when a TCP endpoint has connected, or has failed to.
func connect(endpoint tcpip.Endpoint, queue *waiter.Queue, to tcpip.FullAddress) tcpip.Error {
	entry, ready := waiter.NewChannelEntry(waiter.WritableEvents | waiter.EventErr | waiter.EventHUp)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)
	err := endpoint.Connect(to)
	if _, started := err.(*tcpip.ErrConnectStarted); !started {
		return err
	}
	<-ready
	return endpoint.LastError()
}

// A stream joins the far end of a guest's connection to a flow.
type stream struct {
	endpoint tcpip.Endpoint
	queue    *waiter.Queue
	flow     *broker.Flow
}

// probeAfter is when a quiet connection is checked, since a guest's socket that
// was closed long ago goes without a word.
const probeAfter = 2 * time.Minute

// run returns when both directions have ended. It calls flushed once, when nothing
// is left to tell the host.
func (s *stream) run(flushed func()) {
	flushed = sync.OnceFunc(flushed)
	defer flushed()
	idle := tcpip.KeepaliveIdleOption(probeAfter)
	_ = s.endpoint.SetSockOpt(&idle) // Any time is valid.
	s.endpoint.SocketOptions().SetKeepAlive(true)

	over := make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		if !s.toHost(over) {
			s.flow.Close() // which resets the host's connection, and ends toGuest
		}
	})
	if !s.toGuest(flushed) {
		s.endpoint.Abort()
	}
	close(over)
	s.flow.Close()
	sending.Wait()
	s.endpoint.Close()
}

// toHost reports whether the guest's connection stayed sound until it was over.
func (s *stream) toHost(over <-chan struct{}) bool {
	entry, ready := waiter.NewChannelEntry(waiter.ReadableEvents | waiter.EventErr | waiter.EventHUp)
	s.queue.EventRegister(&entry)
	defer s.queue.EventUnregister(&entry)
	for ended := false; ; {
		b := broker.NewBuffer()
		room := tcpip.SliceWriter(b.Payload())
		result, nothing := s.endpoint.Read(&room, tcpip.ReadOptions{})
		_, atEnd := nothing.(*tcpip.ErrClosedForReceive)
		var err error
		switch {
		case nothing == nil:
			err = s.flow.SendFrom(b, broker.Message{Kind: broker.Data, Payload: b.Payload()[:result.Count]})
		case tcp.EndpointState(s.endpoint.State()) == tcp.StateError:
			err = unix.ECONNRESET
		case atEnd && !ended:
			ended, err = true, s.flow.SendFrom(b, broker.Message{Kind: broker.End})
		}
		if b.Release(); err != nil {
			return false
		} else if nothing != nil {
			select {
			case <-ready:
			case <-over:
				return true
			}
		}
	}
}

// toGuest reports whether the host's connection ended in order, in both directions.
func (s *stream) toGuest(flushed func()) bool {
	entry, ready := waiter.NewChannelEntry(waiter.WritableEvents | waiter.EventErr | waiter.EventHUp)
	s.queue.EventRegister(&entry)
	defer s.queue.EventUnregister(&entry)
	var ended, delivered, refused bool
	_ = s.flow.Receive(func(m broker.Message) error {
		switch m.Kind {
		case broker.Data:
			return write(s.endpoint, m.Payload, ready)
		case broker.End:
			ended = true
			_ = s.endpoint.Shutdown(tcpip.ShutdownWrite) // toHost notices a reset.
		case broker.Done:
			delivered = true
			flushed()
		case broker.Refused:
			refused = true
			flushed()
		default:
			return m.Errno
		}
		if ended && (delivered || refused) {
			return unix.ESHUTDOWN
		}
		return nil
	})
	return ended && delivered
}

// write gives all of data to a TCP endpoint. writable wakes it when there is room.
func write(endpoint tcpip.Endpoint, data []byte, writable <-chan struct{}) error {
	for len(data) > 0 {
		n, err := endpoint.Write(bytes.NewReader(data), tcpip.WriteOptions{Atomic: true})
		if _, full := err.(*tcpip.ErrWouldBlock); full {
			<-writable
		} else if err != nil {
			return unix.EPIPE
		}
		data = data[n:]
	}
	return nil
}
