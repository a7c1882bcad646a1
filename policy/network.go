package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Network says what a guest may reach and offer. The zero value allows nothing.
type Network struct {
	Allow   []HostRule
	Pins    []Pin
	Publish []Port
	// Secrets allow their hosts too.
	Secrets []Secret
}

// IsEmpty reports whether nothing can pass, in or out.
func (n *Network) IsEmpty() bool { return len(n.Allow)+len(n.Publish)+len(n.Secrets) == 0 }

// Hosts returns every rule that allows a host.
func (n *Network) Hosts() []HostRule {
	rules := slices.Clip(n.Allow)
	for _, s := range n.Secrets {
		rules = append(rules, s.Host)
	}
	return rules
}

// MayLookUp reports whether a name is allowed on any port.
func (n *Network) MayLookUp(name HostName) bool {
	return slices.ContainsFunc(n.Hosts(), func(r HostRule) bool { return r.hasName(name) })
}

// AllowsName reports whether a name is allowed on a port. AllowsAnswer then decides each of its addresses.
func (n *Network) AllowsName(name HostName, port uint16) bool {
	return slices.ContainsFunc(n.Hosts(), func(r HostRule) bool { return r.hasName(name) && r.hasPort(port) })
}

// Pinned returns the addresses that a name has in place of those in DNS.
func (n *Network) Pinned(name HostName) (addresses []netip.Addr) {
	for _, pin := range n.Pins {
		if pin.Name == name {
			addresses = append(addresses, pin.Address)
		}
	}
	return addresses
}

// AllowsAddress reports whether a rule has an address itself. Port 0, as for ping,
// takes a rule that has every port.
func (n *Network) AllowsAddress(to netip.AddrPort, own Own) bool {
	address := to.Addr().Unmap()
	localhost := address == netip.IPv6Loopback() || address == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	return !address.IsMulticast() && slices.ContainsFunc(n.Hosts(), func(r HostRule) bool {
		return r.hasPort(to.Port()) &&
			(localhost && r.IsLocalhost() || r.Addresses.Contains(address) && r.Addresses.Bits() >= own.narrowest(address))
	})
}

// AllowsAnswer reports whether a name may be dialled at an address that was found for it.
func (n *Network) AllowsAnswer(name HostName, to netip.AddrPort, own Own) bool {
	address := to.Addr().Unmap()
	return address.IsValid() && !address.IsMulticast() && n.AllowsName(name, to.Port()) &&
		(!own.IsPrivate(address) || slices.Contains(n.Pins, Pin{name, address}) || n.AllowsAddress(to, own))
}

// A Port is a value of --publish: the guest's port, and the one on the host's loopback that leads to it.
type Port struct {
	Host, Guest uint16
	UDP         bool
}

// ParsePort reads [HOST:]GUEST, and perhaps /tcp or /udp.
func ParsePort(text string) (Port, error) {
	numbers, protocol, _ := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	host, guest, both := strings.Cut(strings.TrimPrefix(numbers, "127.0.0.1:"), ":")
	if !both {
		guest = host
	}
	port := Port{UDP: protocol == "udp"}
	var err error
	if protocol != "" && protocol != "tcp" && !port.UDP {
		err = fmt.Errorf("the protocol %q is not tcp or udp", protocol)
	} else if strings.ContainsAny(host, ".[") || strings.Contains(guest, ":") {
		err = errors.New("write PORT or HOSTPORT:PORT; it is always on the host's loopback")
	} else if port.Host, err = parsePortNumber(host); err == nil {
		port.Guest, err = parsePortNumber(guest)
	}
	if err != nil {
		return Port{}, fmt.Errorf("published port %q: %w", text, err)
	}
	return port, nil
}

// String is what ParsePort reads.
func (p Port) String() string {
	text := strconv.Itoa(int(p.Guest))
	if p.Host != p.Guest {
		text = strconv.Itoa(int(p.Host)) + ":" + text
	}
	if p.UDP {
		text += "/udp"
	}
	return text
}

// A Secret is a value of --secret: the host that gets a variable's value. It does not hold the value.
type Secret struct {
	Variable string
	// Host is one name or one address.
	Host HostRule
}

// ParseSecret reads VAR=HOST[:PORT]. Its errors quote neither half, as one may be the value by mistake.
func ParseSecret(text string) (Secret, error) {
	variable, host, found := strings.Cut(strings.TrimSpace(text), "=")
	variable = strings.TrimSpace(variable)
	notInName := func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	if !found || variable == "" || variable[0] <= '9' || strings.ContainsFunc(variable, notInName) {
		return Secret{}, errors.New("a secret is the name of a variable and a host, as in API_KEY=api.example.com")
	}
	rule, err := parseHostRule(strings.TrimSpace(host))
	if err != nil {
		return Secret{}, fmt.Errorf("secret %s: what follows = must be a host such as api.example.com or api.example.com:8443, not a URL or the value", variable)
	} else if rule.Wildcard || rule.Addresses.IsValid() && !rule.Addresses.IsSingleIP() {
		return Secret{}, fmt.Errorf("secret %s: it goes to one host, not to %s; repeat it for each", variable, rule)
	}
	return Secret{variable, rule}, nil
}

// String is what ParseSecret reads.
func (s Secret) String() string { return s.Variable + "=" + s.Host.String() }

// Placeholder is what the guest has in place of the value. It need not be hard to
// guess, as it means nothing outside the sandbox. None is part of another.
func (s Secret) Placeholder() string { return "redoubt-secret-" + s.Variable + "-placeholder" }

// GoesTo reports whether s is for a name, or if that is empty for an address, at to's port.
func (s Secret) GoesTo(name HostName, to netip.AddrPort) bool {
	if name == "" {
		return s.Host.hasPort(to.Port()) && (s.Host.Addresses.Contains(to.Addr()) || s.Host.IsLocalhost() && to.Addr().IsLoopback())
	}
	return s.Host.hasPort(to.Port()) && s.Host.hasName(name)
}
