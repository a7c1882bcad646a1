package broker

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// DNSPort is where a broker that has a Fence answers itself, at every address.
const DNSPort = 53

// A Fence is a user's rules for the network, with all that it takes to enforce them
// from an empty root.
type Fence struct {
	Rules    policy.Network
	Own      policy.Own
	Resolver Resolver

	// Guest has the guest's own addresses. What it sends there is not for the host.
	Guest []netip.Addr

	// PublishWidely opens published ports on every address, in a namespace that is the
	// container's own. Otherwise they are on loopback.
	PublishWidely bool

	// Secrets has one for each variable in Rules.
	Secrets []inspect.Secret
	// Certificate, in DER, is what the guest is shown for the hosts of secrets. Key is in PKCS #8.
	Certificate []byte
	Key         inspect.Value
	// Roots, in PEM, are what those hosts' own certificates must lead to.
	Roots []byte
}

// A guard enforces a Fence.
type guard struct {
	*Fence
	reporter *audit.Reporter
	names    *directory

	questions, passages atomic.Int32 // each has a bound

	roots    func() *x509.CertPool
	identity func() (tls.Certificate, error)
}

func newGuard(f *Fence, reporter *audit.Reporter) *guard {
	return &guard{
		Fence: f, reporter: reporter, names: newDirectory(f),
		roots: sync.OnceValue(func() *x509.CertPool {
			pool := x509.NewCertPool()
			pool.AppendCertsFromPEM(f.Roots)
			return pool
		}),
		identity: sync.OnceValues(func() (tls.Certificate, error) {
			key, err := x509.ParsePKCS8PrivateKey([]byte(f.Key))
			return tls.Certificate{Certificate: [][]byte{f.Certificate}, PrivateKey: key}, err
		}),
	}
}

// A verdict is the decision on where a guest wants to send.
type verdict struct {
	protocol Protocol
	to       netip.AddrPort
	name     policy.HostName // for which to's address stands, if any
	denied   audit.Reason
}

// decide has no effect. The real addresses of a name are decided as they are dialled.
func (g *guard) decide(protocol Protocol, to netip.AddrPort) verdict {
	v := verdict{protocol: protocol, to: to, name: g.names.nameAt(to.Addr())}
	switch {
	case v.name == "":
		if g.isInside(to.Addr()) || !g.Rules.AllowsAddress(to, g.Own) {
			v.denied = audit.NotAllowed
		}
	case protocol != TCP:
		// QUIC could ask the name's address for any other site that it serves.
		v.denied = audit.Unchecked
	case !g.Rules.AllowsName(v.name, to.Port()):
		v.denied = audit.NotAllowed
	}
	return v
}

func (g *guard) isInside(address netip.Addr) bool {
	return StandIns().Contains(address) || slices.Contains(g.Guest, address)
}

// report records a verdict, and returns the guest's error for it.
func (g *guard) report(v verdict) error {
	if v.name == "" && g.isInside(v.to.Addr()) {
		return unix.ECONNREFUSED // Nothing is there, whatever the rules.
	} else if v.denied == audit.Unchecked && v.protocol != TCP {
		v.to = netip.AddrPortFrom(g.names.lastAddress(v.name), v.to.Port())
	}
	heard := g.reporter.Report(audit.Event{Kind: audit.Connection, Op: v.protocol.String(), Host: audit.TextOf(string(v.name)), Address: v.to.String(), Denied: v.denied})
	switch {
	case v.denied == "" && !heard:
		return unix.ENETDOWN
	case v.denied == "":
		return nil
	case v.name == "" && v.to.Addr().IsLoopback():
		return unix.ECONNREFUSED // To the guest it is a port of its own that nothing listens on.
	}
	return unix.EACCES
}

// listen decides whether a guest's port is published, and where.
func (g *guard) listen(protocol Protocol, guest netip.AddrPort, onlyIPv6 bool) (host netip.AddrPort, published bool) {
	at := slices.IndexFunc(g.Rules.Publish, func(p policy.Port) bool { return p.Guest == guest.Port() && p.UDP == (protocol == UDP) })
	if at < 0 {
		return host, false
	}
	address := guest.Addr()
	switch {
	case g.PublishWidely:
	case address.Is6() && (onlyIPv6 || !address.IsUnspecified()):
		address = netip.IPv6Loopback()
	default:
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return netip.AddrPortFrom(address, g.Rules.Publish[at].Host), true
}

// isFor reports whether a variable's value may go where a connection leads.
func (g *guard) isFor(variable string, v verdict) bool {
	return slices.ContainsFunc(g.Rules.Secrets, func(s policy.Secret) bool { return s.Variable == variable && s.GoesTo(v.name, v.to) })
}

func (g *guard) getsSecrets(v verdict) bool {
	return slices.ContainsFunc(g.Secrets, func(s inspect.Secret) bool { return g.isFor(s.Variable, v) })
}
