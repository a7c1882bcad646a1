// Package network connects a sandbox to a host network namespace. It is not an API.
//
// A namespace that is the container's alone is taken over: packet sockets carry
// its frames to netstack, and a filter keeps them from the host's stack. Any other
// is left as it is, and the broker uses it as an ordinary program would. Under a
// user's rules it is always the broker, and Prepare readies the guest for that.
package network

import (
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A Mode is a value of --network.
type Mode string

// The modes.
const (
	// Sandbox gives the guest the network of the container's namespace.
	Sandbox Mode = "sandbox"
	// Host gives it the same, but always through the broker.
	Host Mode = "host"
	// None gives it only loopback.
	None Mode = "none"
)

// Check returns an error that lists the modes, if m is not one.
func (m Mode) Check() error {
	if m != Sandbox && m != Host && m != None {
		return fmt.Errorf("unknown network %q; use sandbox, host or none", string(m))
	}
	return nil
}

// A Request says which network a sandbox is to have.
type Request struct {
	Mode Mode

	// Namespace is the container's network namespace. It is nil if the bundle asks
	// for none, and so shares the caller's.
	Namespace *os.File
	// Fresh says that Namespace was made for this container, not joined by its path.
	Fresh bool
	// Shared is what InUse said of a Namespace that is not Fresh.
	Shared bool
	// Rootless says that a Fresh namespace will stay empty, as for want of privilege.
	// The broker then uses the caller's. Namespace may be nil.
	Rootless bool

	// Fence, if not nil, has the user's rules. Audit then takes the broker's reports,
	// and Attach closes it.
	Fence *Fence
	Audit *Audit

	// Adopt, if not nil, is called with the broker's pid before the guest can reach it.
	Adopt func(pid int) error
	// Resident says that the caller keeps the host's files, and so can start a broker later.
	Resident bool

	Log *logrus.Logger

	late bool // see AttachLate
}

// An Attachment is what a monitor keeps of a sandbox's network. Closing it opens
// no path and enters no namespace.
type Attachment struct {
	// Parcel is for the Sentry, and may be closed once it is sent. It is nil if
	// the guest will have only loopback.
	Parcel *os.File

	log      *logrus.Logger
	fresh    bool
	claim    *os.File
	traffic  *trafficControl
	diverted []int // the interfaces' indexes
	resolver *resolver
	broker   *brokerProcess
	standby  *standby
}

// Attach is called by the first container's monitor, once the hooks have filled
// the namespace, and while /proc is in reach.
func Attach(r Request) (*Attachment, error) {
	a := &Attachment{log: r.Log, fresh: r.Fresh}
	if r.Mode == None {
		r.Audit.close()
		return a, nil
	} else if r.Rootless {
		r.Namespace = nil
	}
	var u netstack.Uplink
	var policy *broker.Policy
	err := inside(r.Namespace, func() (err error) {
		if r.Fence != nil {
			policy, err = a.connectFenced(r, &u)
		} else {
			policy, err = a.connect(r, &u)
		}
		return err
	})
	if err == nil && policy != nil {
		u.Broker, err = a.startBroker(r, *policy)
	} else {
		r.Audit.close()
	}
	if err == nil && (len(u.Links) > 0 || u.Broker != nil || u.Awaited) {
		a.Parcel, err = boot.PackUplink(u)
	}
	// The parcel has copies, so these closes are quick.
	for _, fd := range boot.UplinkDescriptors(&u) {
		unix.Close(int(*fd))
	}
	if err != nil {
		a.Close()
		return nil, fmt.Errorf("network: %w", err)
	}
	return a, nil
}

// connect describes this thread's namespace in u, and takes it over if it may. It
// returns the broker's policy, or nil if no broker is needed.
func (a *Attachment) connect(r Request, u *netstack.Uplink) (*broker.Policy, error) {
	links, err := listLinks()
	if err != nil {
		return nil, err
	}
	shared := r.Namespace == nil || r.Shared || !r.Fresh && isInitial()
	if len(links) == 0 && !shared {
		u.Awaited = r.Fresh && !r.late
		return nil, nil
	}
	if *u, err = survey(links); err != nil {
		return nil, err
	}
	reason := whyNotTakeOver(r, shared, links)
	if reason != "" {
		if claimed() {
			return nil, errClaimed
		}
		a.log.Debugf("the broker carries the network, as %s", reason)
		forBroker(u)
		if r.Rootless && r.Mode != Host {
			return &broker.Policy{Outside: true, Loopback: onPort(broker.DNSPort)}, nil
		}
		return &broker.Policy{Outside: true, Loopback: onPort(0), Listen: true}, nil
	}
	if a.claim, err = claim(); err != nil {
		return nil, err
	}
	if a.resolver, err = adoptResolver(); err != nil {
		return nil, err
	}
	if err := a.takeOver(links, u); err != nil {
		return nil, err
	}
	a.log.Debugf("took over %d interfaces", len(links))
	if a.resolver == nil {
		return nil, nil
	}
	return &broker.Policy{Loopback: broker.Services{resolverAddress()}}, nil
}

// whyNotTakeOver returns "" for a namespace that is to be taken over.
func whyNotTakeOver(r Request, shared bool, links []netlink.Link) string {
	switch {
	case r.Mode == Host:
		return "--network=host asks"
	case r.Rootless || !hasRootsPowers():
		// Rootless engines publish ports from within the namespace.
		return "the sandbox is rootless"
	case shared:
		return "other processes use the namespace"
	}
	for _, l := range links {
		if reason := obstacle(l); reason != "" {
			return reason
		}
	}
	return ""
}

// forBroker leaves out what the broker has no use for: interfaces that have only
// link-local addresses, as the host's ends of veth pairs do, and neighbours.
func forBroker(u *netstack.Uplink) {
	kept := map[int]bool{}
	for i, l := range u.Links {
		u.Links[i].Neighbours = nil
		kept[l.Index] = slices.ContainsFunc(l.Addresses, func(a netip.Prefix) bool { return a.Addr().Is4() || !a.Addr().IsLinkLocalUnicast() })
	}
	u.Links = slices.DeleteFunc(u.Links, func(l netstack.Link) bool { return !kept[l.Index] })
	u.Routes = slices.DeleteFunc(u.Routes, func(r socket.Route) bool { return !kept[r.Interface] })
}

// onPort is the services of every address on a port, or on all if it is 0.
func onPort(port uint16) broker.Services {
	return broker.Services{netip.AddrPortFrom(netip.Addr{}, port)}
}

// brokerPID is 0 if there is no broker.
func (a *Attachment) brokerPID() int {
	if a.broker == nil {
		return 0
	}
	return a.broker.PID
}

// Close ends the broker, and gives the namespace back as it was. It may be called
// again, and on nil.
func (a *Attachment) Close() {
	if a == nil {
		return
	}
	if a.standby != nil {
		a.broker = a.standby.end()
	}
	if a.broker != nil {
		a.broker.end(a.log)
	}
	if a.traffic != nil {
		for _, index := range a.diverted {
			a.traffic.undivert(index, a.fresh)
		}
		a.traffic.close()
	}
	if a.resolver != nil {
		a.resolver.restore()
	}
	for _, file := range []*os.File{a.Parcel, a.claim} {
		if file != nil {
			file.Close()
		}
	}
	*a = Attachment{}
}

// Restore gives back the namespace at path, if a monitor was killed while it had it.
func Restore(path string) error {
	if !hasRootsPowers() {
		return nil // It cannot have been taken.
	}
	namespace, err := os.Open(path)
	if err != nil {
		return nil // It has gone.
	}
	defer namespace.Close()
	return inside(namespace, func() error {
		if isInitial() {
			return nil
		}
		a := new(Attachment)
		defer a.Close()
		if a.claim, err = claim(); err == errClaimed {
			return nil
		} else if err != nil {
			return err
		}
		links, err := dump(netlink.LinkList)
		for _, l := range links {
			a.diverted = append(a.diverted, l.Attrs().Index)
		}
		if err == nil {
			a.traffic, err = openTrafficControl()
		}
		return err
	})
}
