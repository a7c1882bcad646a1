package procfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// networkFiles describes /proc/PID/net. It has the interfaces, but no tables of sockets.
func networkFiles(network socket.Network) textfs.Node {
	return textfs.Dir("net", func() []textfs.Node {
		return []textfs.Node{
			textfs.Report("dev", func(out *textfs.Text) { showTraffic(out, network.Interfaces()) }),
			textfs.Report("if_inet6", func(out *textfs.Text) { showIPv6Addresses(out, network.Interfaces()) }),
		}
	})
}

func showTraffic(out *textfs.Text, interfaces []socket.Interface) {
	out.Printf("Inter-|   Receive                                                |  Transmit\n")
	out.Printf(" face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed\n")
	for _, i := range interfaces {
		out.Printf("%6s: %7d %7d    0    0    0     0          0         0 %8d %7d    0    0    0     0       0          0\n",
			i.Name, i.Received.Bytes, i.Received.Packets, i.Sent.Bytes, i.Sent.Packets)
	}
}

func showIPv6Addresses(out *textfs.Text, interfaces []socket.Interface) {
	const hostScope, linkScope = 0x10, 0x20
	for _, i := range interfaces {
		for _, prefix := range i.Addresses {
			address, scope := prefix.Addr(), 0
			switch {
			case address.Is4():
				continue
			case address.IsLoopback():
				scope = hostScope
			case address.IsLinkLocalUnicast():
				scope = linkScope
			}
			out.Printf("%x %02x %02x %02x %02x %8s\n", address.As16(), i.Index, prefix.Bits(), scope, unix.IFA_F_PERMANENT, i.Name)
		}
	}
}
