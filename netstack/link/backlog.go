package link

import (
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// maxBacklog is at most 64 MiB, which TCP's send buffers hold anyway.
const maxBacklog = 1024

// A backlog is the TCP packets that wait for the receiving goroutine to send them.
// It is open during a bulk transfer. The host's side of the sending, and a local
// peer that it wakes, then run on that goroutine's core, beside the guest.
type backlog struct {
	open atomic.Bool // closed under mu

	mu      sync.Mutex
	packets []*stack.PacketBuffer
	spare   []*stack.PacketBuffer // the receiving goroutine's
}

// add reports whether it has taken charge of a packet. If it is full, it drops it.
func (b *backlog) add(pkt *stack.PacketBuffer) bool {
	if !b.open.Load() || pkt.TransportProtocolNumber != header.TCPProtocolNumber {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	open := b.open.Load()
	if open && len(b.packets) < maxBacklog {
		b.packets = append(b.packets, pkt.IncRef())
	}
	return open
}

// flush sends what waits, and reports whether there was any. If there was none,
// the backlog is then open or closed as asked, so no packet overtakes another.
func (b *backlog) flush(open bool, send func(*stack.PacketBuffer)) bool {
	b.mu.Lock()
	packets := b.packets
	if b.packets = b.spare[:0]; len(packets) == 0 {
		b.open.Store(open)
	}
	b.mu.Unlock()
	for _, pkt := range packets {
		send(pkt)
		pkt.DecRef()
	}
	clear(packets)
	b.spare = packets
	return len(packets) > 0
}

// Backlogged reports whether packets may be waiting to be sent.
func (e *Ethernet) Backlogged() bool { return e.backlog.open.Load() }
