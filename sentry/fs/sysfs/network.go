package sysfs

import (
	"fmt"
	"net"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// interfaceLinks describes /sys/class/net.
func interfaceLinks(network socket.Network) textfs.Node {
	return textfs.Dir("net", func() (links []textfs.Node) {
		for _, i := range network.Interfaces() {
			links = append(links, textfs.Link(i.Name, func(vfs.Caller) (string, error) { return "../../devices/virtual/net/" + i.Name, nil }))
		}
		return links
	})
}

// interfaceDevices describes /sys/devices/virtual/net.
func interfaceDevices(network socket.Network) textfs.Node {
	return textfs.Dir("net", func() (devices []textfs.Node) {
		for _, i := range network.Interfaces() {
			devices = append(devices, textfs.DirOf(i.Name,
				textfs.Constant("addr_len", len(i.HardwareAddress)),
				textfs.Constant("address", net.HardwareAddr(i.HardwareAddress[:]).String()),
				textfs.Constant("carrier", 1),
				// IFF_RUNNING is not among the flags that Linux stores.
				textfs.Constant("flags", fmt.Sprintf("%#x", i.Flags&^unix.IFF_RUNNING)),
				textfs.Constant("ifindex", i.Index),
				textfs.Constant("iflink", i.Index),
				textfs.Constant("mtu", i.MTU),
				textfs.Constant("operstate", "unknown"),
				textfs.Constant("tx_queue_len", i.QueueLength),
				textfs.Constant("type", int(i.HardwareType)),
				statistics(network, i.Index),
			))
		}
		return devices
	})
}

func statistics(network socket.Network, index int) textfs.Node {
	counter := func(name string, value func(socket.Interface) uint64) textfs.Node {
		return textfs.Report(name, func(out *textfs.Text) {
			for _, i := range network.Interfaces() {
				if i.Index == index {
					out.Printf("%d\n", value(i))
				}
			}
		})
	}
	return textfs.DirOf("statistics",
		counter("rx_bytes", func(i socket.Interface) uint64 { return i.Received.Bytes }),
		counter("rx_packets", func(i socket.Interface) uint64 { return i.Received.Packets }),
		counter("tx_bytes", func(i socket.Interface) uint64 { return i.Sent.Bytes }),
		counter("tx_packets", func(i socket.Interface) uint64 { return i.Sent.Packets }),
	)
}
