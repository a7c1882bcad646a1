package netstack

import (
	"context"
	"io"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/netstack/relay"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// forwardBuffer is the size of each of a forwarded connection's two buffers.
const forwardBuffer = 64 << 10

// Forward connects to a TCP port on loopback, and returns. It then relays between
// that connection and stream, until both directions have ended or ctx has. stream
// is a connected, non-blocking socket of the host's, and is closed in any case.
func (n *Network) Forward(ctx context.Context, port uint16, stream platform.HostFD) error {
	host := os.NewFile(uintptr(stream), "forwarded stream")
	guest, queue, err := n.dialLoopback(loopbackIPv4(), port)
	if err == unix.ECONNREFUSED {
		if guest, queue, err = n.dialLoopback(netip.IPv6Loopback(), port); err != nil {
			err = unix.ECONNREFUSED
		}
	}
	if err != nil {
		host.Close()
		return err
	}
	abort := func() {
		guest.Abort()
		host.Close()
	}
	go func() {
		defer context.AfterFunc(ctx, abort)()
		var directions sync.WaitGroup
		for _, carry := range []func(*os.File, tcpip.Endpoint, *waiter.Queue) error{carryIn, carryOut} {
			directions.Go(func() {
				if carry(host, guest, queue) != nil {
					abort()
				}
			})
		}
		directions.Wait()
		guest.Close()
		host.Close()
	}()
	return nil
}

func (n *Network) dialLoopback(address netip.Addr, port uint16) (tcpip.Endpoint, *waiter.Queue, error) {
	s, err := n.stack()
	if err != nil {
		return nil, nil, err
	}
	queue := new(waiter.Queue)
	ep, failure := s.NewEndpoint(tcp.ProtocolNumber, protocolOf(address), queue)
	if failure != nil {
		return nil, nil, translate(failure)
	}
	if failure := relay.Connect(ep, queue, tcpip.FullAddress{Addr: fromNetIP(address), Port: port}); failure != nil {
		ep.Close()
		return nil, nil, translate(failure)
	}
	return ep, queue, nil
}

func carryIn(host *os.File, guest tcpip.Endpoint, queue *waiter.Queue) error {
	entry, writable := waiter.NewChannelEntry(waiter.WritableEvents | waiter.EventErr | waiter.EventHUp)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)
	for data := make([]byte, forwardBuffer); ; {
		n, err := host.Read(data)
		if err == io.EOF {
			return translate(guest.Shutdown(tcpip.ShutdownWrite))
		} else if err == nil {
			err = relay.Write(guest, data[:n], writable)
		}
		if err != nil {
			return err
		}
	}
}

func carryOut(host *os.File, guest tcpip.Endpoint, queue *waiter.Queue) error {
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents | waiter.EventErr | waiter.EventHUp)
	queue.EventRegister(&entry)
	defer queue.EventUnregister(&entry)
	for data := make([]byte, forwardBuffer); ; {
		room := tcpip.SliceWriter(data)
		switch result, err := guest.Read(&room, tcpip.ReadOptions{}); err.(type) {
		case nil:
			if _, err := host.Write(data[:result.Count]); err != nil {
				return err
			}
		case *tcpip.ErrWouldBlock:
			<-readable
		case *tcpip.ErrClosedForReceive:
			raw, _ := host.SyscallConn() // It fails only on nil.
			// If the host's end has gone, carryIn finds out.
			return raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
		default:
			return translate(err)
		}
	}
}
