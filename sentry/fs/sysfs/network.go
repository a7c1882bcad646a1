package sysfs

import (
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// interfaces is a folder with an entry for each interface.
type interfaces struct {
	network  socket.Network
	describe func(socket.Interface) textfs.Node
}

func (l interfaces) folder() textfs.Node {
	dir := textfs.Dir("net", nil)
	dir.Live = l
	return dir
}

func (l interfaces) Find(name string) (textfs.Node, bool) {
	for _, n := range l.All() {
		if n.Name == name {
			return n, true
		}
	}
	return textfs.Node{}, false
}

func (l interfaces) All() (nodes []textfs.Node) {
	for _, i := range l.network.Interfaces() {
		n := l.describe(i)
		n.Identity = i.Index
		nodes = append(nodes, n)
	}
	return nodes
}

// interfaceLinks describes /sys/class/net.
func interfaceLinks(network socket.Network) textfs.Node {
	return interfaces{network, func(i socket.Interface) textfs.Node {
		return textfs.Link(i.Name, func(vfs.Caller) (string, error) { return "../../devices/virtual/net/" + i.Name, nil })
	}}.folder()
}

// interfaceDevices describes /sys/devices/virtual/net.
func interfaceDevices(network socket.Network) textfs.Node {
	return interfaces{network, func(i socket.Interface) textfs.Node {
		return textfs.Dir(i.Name, device{network, i.Index}.files)
	}}.folder()
}

// A device is one interface, whose files show it as it is now.
type device struct {
	network socket.Network
	index   int
}

// property describes a file of one line. An empty value cannot be read.
func property[T any](d device, name string, value func(socket.Interface) T) textfs.Node {
	return textfs.File(name, func(_ vfs.Caller, out *textfs.Text) error {
		for _, i := range d.network.Interfaces() {
			if text := fmt.Sprint(value(i)); i.Index == d.index && text != "" {
				out.Printf("%s\n", text)
				return nil
			}
		}
		return unix.EINVAL
	})
}

func hardwareText(address [6]byte) string { return net.HardwareAddr(address[:]).String() }

func (d device) files() []textfs.Node {
	counters := []textfs.Node{
		property(d, "rx_bytes", func(i socket.Interface) uint64 { return i.Received.Bytes }),
		property(d, "rx_packets", func(i socket.Interface) uint64 { return i.Received.Packets }),
		property(d, "tx_bytes", func(i socket.Interface) uint64 { return i.Sent.Bytes }),
		property(d, "tx_packets", func(i socket.Interface) uint64 { return i.Sent.Packets }),
	}
	for _, uncounted := range []string{"collisions", "multicast", "rx_dropped", "rx_errors", "tx_dropped", "tx_errors"} {
		counters = append(counters, textfs.Constant(uncounted, 0))
	}
	return []textfs.Node{
		property(d, "addr_len", func(i socket.Interface) int { return len(i.HardwareAddress) }),
		property(d, "address", func(i socket.Interface) string { return hardwareText(i.HardwareAddress) }),
		property(d, "broadcast", func(i socket.Interface) string { return hardwareText(i.BroadcastAddress()) }),
		property(d, "carrier", func(i socket.Interface) string {
			if i.IsUp() {
				return "1"
			}
			return ""
		}),
		// IFF_RUNNING is not among the flags that Linux stores.
		property(d, "flags", func(i socket.Interface) string { return fmt.Sprintf("%#x", i.Flags&^unix.IFF_RUNNING) }),
		textfs.Constant("ifindex", d.index),
		textfs.Constant("iflink", d.index),
		property(d, "mtu", func(i socket.Interface) int { return i.MTU }),
		property(d, "operstate", socket.Interface.Condition),
		property(d, "tx_queue_len", func(i socket.Interface) int { return i.QueueLength }),
		property(d, "type", func(i socket.Interface) uint16 { return i.HardwareType }),
		property(d, "uevent", func(i socket.Interface) string { return fmt.Sprintf("INTERFACE=%s\nIFINDEX=%d", i.Name, i.Index) }),
		textfs.DirOf("statistics", counters...),
	}
}
