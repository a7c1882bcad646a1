package network

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A Fence is what Prepare makes of a user's rules. It holds the values of secrets.
type Fence struct {
	Broker broker.Fence

	// Authority is the certificate, in PEM, that the guest trusts for the hosts of secrets.
	Authority string
	// ResolvConf is the host's path of the file that an engine gives the container, if any.
	ResolvConf string
}

// The addresses of a guest whose interface is made up.
func standInAddress(last byte) netip.Addr {
	address := broker.StandIns().Addr().As4()
	address[3] = last
	return netip.AddrFrom4(address)
}

func gateway4() netip.Addr { return standInAddress(1) }
func guest4() netip.Addr   { return standInAddress(2) }

// These are in the range for benchmarks, as the others are.
func gateway6() netip.Addr { return netip.AddrFrom16([16]byte{0x20, 0x01, 0, 2, 15: 1}) }
func guest6() netip.Addr   { return gateway6().Next() }

// madeUpUplink tells the guest nothing of the host's network.
func madeUpUplink() netstack.Uplink {
	const index = loopbackIndex + 1
	own4, own6 := netip.PrefixFrom(guest4(), 24), netip.PrefixFrom(guest6(), 64)
	return netstack.Uplink{
		Links: []netstack.Link{{Name: "eth0", Index: index, MTU: 1500, HardwareAddress: [6]byte{2, 5: 2}, Addresses: []netip.Prefix{own4, own6}}},
		Routes: []socket.Route{
			{Destination: own4.Masked(), Interface: index},
			{Destination: own6.Masked(), Interface: index},
			{Destination: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Gateway: gateway4(), Interface: index},
			{Destination: netip.PrefixFrom(netip.IPv6Unspecified(), 0), Gateway: gateway6(), Interface: index},
		},
	}
}

// connectFenced is connect under a user's rules. It never takes a namespace over, as
// nothing could check what the Sentry sent on a packet socket.
func (a *Attachment) connectFenced(r Request, u *netstack.Uplink) (*broker.Policy, error) {
	fence := r.Fence.Broker
	if *u = madeUpUplink(); r.Namespace != nil {
		if claimed() {
			return nil, errClaimed
		}
		links, err := listLinks()
		if err != nil {
			return nil, err
		}
		surveyed, err := survey(links)
		if err != nil {
			return nil, err
		}
		fence.Own = slices.Concat(fence.Own, addressesOf(surveyed))
		// An engine has told the container its address, and publishes ports from there.
		if fence.PublishWidely = r.Fresh || r.Mode == Sandbox && !r.Shared && !isInitial(); fence.PublishWidely {
			adoptLinks(u, surveyed)
		}
	}
	fence.Guest = addressesOf(*u)
	if len(fence.Rules.Hosts()) > 0 {
		fence.Resolver = r.Fence.resolver(r.Namespace == nil)
	}
	a.log.Debug("the broker carries the network, as there are rules for it")
	return &broker.Policy{Fence: &fence}, checkPorts(fence.Rules.Publish)
}

func addressesOf(u netstack.Uplink) (all []netip.Addr) {
	for _, l := range u.Links {
		for _, prefix := range l.Addresses {
			all = append(all, prefix.Addr())
		}
	}
	return all
}

// adoptLinks gives the guest a namespace's interfaces, if one can lead to the stand-ins.
func adoptLinks(u *netstack.Uplink, surveyed netstack.Uplink) {
	forBroker(&surveyed)
	for _, l := range surveyed.Links {
		if slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
			surveyed.Routes = slices.Insert(surveyed.Routes, 0, socket.Route{Destination: broker.StandIns(), Interface: l.Index})
			*u = surveyed
			return
		}
	}
}

// checkPorts fails now for a port that the guest would later find taken, under a number that it does not know.
func checkPorts(ports []policy.Port) error {
	for _, port := range ports {
		kind := unix.SOCK_STREAM
		if port.UDP {
			kind = unix.SOCK_DGRAM
		}
		probe, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
		if err == nil {
			if !port.UDP {
				_ = unix.SetsockoptInt(probe, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) // as the broker will
			}
			err = unix.Bind(probe, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port.Host)})
			unix.Close(probe)
		}
		// A new namespace's loopback may be down.
		if err != nil && err != unix.EADDRNOTAVAIL {
			return fmt.Errorf("publish port %d of the host's: %w; choose another, as in HOSTPORT:%d", port.Host, err, port.Guest)
		}
	}
	return nil
}
