package broker

import (
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// A Client asks a broker for flows. The broker answers without waiting for the network.
type Client struct {
	mu      sync.Mutex
	control platform.HostFD
}

// NewClient takes the Sentry's end of the control socket.
func NewClient(control platform.HostFD) *Client { return &Client{control: control} }

// Dial starts a TCP connection. The flow's first message is Done or Failed.
func (c *Client) Dial(remote netip.AddrPort) (*Flow, error) {
	return c.ask(Message{Kind: dial, Protocol: TCP, Remote: remote})
}

// Open makes a socket for UDP or Ping, of an address's family.
func (c *Client) Open(protocol Protocol, like netip.Addr) (*Flow, error) {
	return c.ask(Message{Kind: open, Protocol: protocol, Local: netip.AddrPortFrom(like, 0)})
}

// Listen publishes a guest's TCP or UDP port. The flow is nil if that is to stay private.
func (c *Client) Listen(protocol Protocol, local netip.AddrPort, onlyIPv6 bool) (*Flow, error) {
	return c.ask(Message{Kind: listen, Protocol: protocol, Local: local, OnlyIPv6: onlyIPv6})
}

func (c *Client) ask(request Message) (*Flow, error) {
	b := NewBuffer()
	defer b.Release()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := fdpass.Send(int(c.control), b.encode(&request)); err != nil {
		return nil, unix.ENETDOWN
	}
	reply, err := receiveMessage(int(c.control), b, true)
	if err == nil && reply.Kind == Failed {
		err = reply.Errno
	}
	return reply.Flow, err
}
