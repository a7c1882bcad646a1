// Package link has the endpoints that carry a network stack's packets: to a host
// interface, or to another stack. It is not an API.
//
// A packet leaves on the goroutine that sends it, except during a bulk transfer.
package link

import (
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// maxOffload leaves room for the headers in the library's largest pooled buffer.
const maxOffload = 1<<16 - 1

// device is what the endpoints share. Each lasts as long as the Sentry.
type device struct {
	address    tcpip.LinkAddress
	mtu        atomic.Uint32
	dispatcher atomic.Pointer[stack.NetworkDispatcher]
}

func (d *device) init(address [6]byte, mtu int) {
	d.address = tcpip.LinkAddress(address[:])
	d.mtu.Store(uint32(mtu))
}

func (d *device) MTU() uint32                    { return d.mtu.Load() }
func (d *device) SetMTU(mtu uint32)              { d.mtu.Store(mtu) }
func (d *device) LinkAddress() tcpip.LinkAddress { return d.address }
func (d *device) IsAttached() bool               { return d.dispatcher.Load() != nil }

// SetLinkAddress is never called: the address is the host interface's.
func (*device) SetLinkAddress(tcpip.LinkAddress) {}

func (*device) Wait()                   {}
func (*device) Close()                  {}
func (*device) SetOnCloseAction(func()) {}

func (*device) SupportedGSO() stack.SupportedGSO { return stack.HostGSOSupported }

func (d *device) Attach(dispatcher stack.NetworkDispatcher) {
	if dispatcher == nil {
		d.dispatcher.Store(nil)
	} else {
		d.dispatcher.Store(&dispatcher)
	}
}

func (d *device) deliver(protocol tcpip.NetworkProtocolNumber, pkt *stack.PacketBuffer) {
	if dispatcher := d.dispatcher.Load(); dispatcher != nil {
		(*dispatcher).DeliverNetworkPacket(protocol, pkt)
	}
}
