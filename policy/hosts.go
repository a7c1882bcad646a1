package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// A HostRule is a value of --allow-host. It has either Addresses, or a Name or Wildcard.
type HostRule struct {
	// With Wildcard the rule has the names beneath Name, or every name if that is empty.
	Name     HostName
	Wildcard bool

	Addresses netip.Prefix

	// Port is 0 for every port.
	Port uint16
}

// ParseHostRule reads a name, *.name, *, an address or a CIDR range, and perhaps :PORT.
// IPv6 is in brackets if a port follows.
func ParseHostRule(text string) (HostRule, error) {
	rule, err := parseHostRule(strings.TrimSpace(text))
	if err != nil {
		return HostRule{}, fmt.Errorf("host %q: %w", text, err)
	}
	return rule, nil
}

func parseHostRule(text string) (rule HostRule, err error) {
	if strings.Contains(text, "://") {
		return rule, errors.New("it is a URL; give only the host, and a port if you wish")
	}
	host := text
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 && (strings.Count(text, ":") == 1 || strings.HasSuffix(text[:colon], "]")) {
		host = text[:colon]
		if rule.Port, err = parsePortNumber(text[colon+1:]); err != nil {
			return rule, err
		}
	}
	if first, bits, isRange := strings.Cut(unbracket(host), "/"); isRange {
		rule.Addresses, err = parseRange(first, bits)
	} else if address, notAddress := parseAddress(host); notAddress == nil {
		rule.Addresses = netip.PrefixFrom(address, address.BitLen())
	} else if strings.ContainsAny(host, ":[") {
		err = notAddress
	} else if host == "*" {
		rule.Wildcard = true
	} else if host, rule.Wildcard = strings.CutPrefix(host, "*."); strings.Contains(host, "*") {
		err = errors.New("* can stand only for the first parts of a name, as in *.example.com")
	} else {
		rule.Name, err = ParseHostName(host)
	}
	if err == nil && rule.Addresses.Addr().IsMulticast() {
		err = errors.New("multicast is not carried")
	}
	return rule, err
}

func unbracket(text string) string {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1]
	}
	return text
}

// parseAddress gives an IPv4 address one spelling.
func parseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(unbracket(text))
	if err != nil {
		return address, fmt.Errorf("%q is not an IP address", text)
	} else if address.Zone() != "" {
		return address, errors.New("an address cannot have a zone")
	}
	return address.Unmap(), nil
}

func parseRange(first, bits string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(first + "/" + bits)
	switch {
	case err != nil:
		return prefix, errors.New("it is not a range such as 10.0.0.0/8, and a host cannot have a path")
	case prefix.Addr().Is4In6():
		return prefix, errors.New("write an IPv4 range as IPv4")
	case prefix != prefix.Masked():
		return prefix, fmt.Errorf("the range starts at %s; write %s, or %s for the one address", prefix.Masked().Addr(), prefix.Masked(), prefix.Addr())
	}
	return prefix, nil
}

func parsePortNumber(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("the port %q is not a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

// String is what ParseHostRule reads.
func (r HostRule) String() string {
	host := string(r.Name)
	switch {
	case r.Addresses.IsSingleIP():
		host = r.Addresses.Addr().String()
	case r.Addresses.IsValid():
		host = r.Addresses.String()
	case r.Wildcard:
		host = strings.TrimSuffix("*."+host, ".")
	}
	if r.Port == 0 {
		return host
	} else if r.Addresses.Addr().Is6() {
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(int(r.Port))
}

// IsOpen reports whether a rule has so much of the Internet that anyone can be found
// there: every name, a whole top-level domain, or a public range of /8 or more.
func (r HostRule) IsOpen() bool {
	if r.Addresses.IsValid() {
		_, private := privateRange(r.Addresses.Addr())
		return r.Addresses.Bits() < 8 && !r.Addresses.Addr().IsPrivate() || !private && r.Addresses.Bits() <= 8
	}
	return r.Wildcard && !strings.Contains(string(r.Name), ".")
}

func (r HostRule) hasPort(port uint16) bool { return r.Port == 0 || r.Port == port }

func (r HostRule) hasName(name HostName) bool {
	if r.Wildcard {
		return r.Name == "" || name.Beneath(r.Name)
	}
	return r.Name != "" && name == r.Name
}

// IsLocalhost reports whether r is for the name localhost. A guest never asks DNS
// for that, so the rule stands for 127.0.0.1 and ::1.
func (r HostRule) IsLocalhost() bool { return r.Name == "localhost" && !r.Wildcard }

// A Pin is a value of --add-host: Name has Address, whatever DNS says. It allows nothing.
type Pin struct {
	Name    HostName
	Address netip.Addr
}

// ParsePin reads NAME:IP, or NAME=IP.
func ParsePin(text string) (pin Pin, err error) {
	trimmed := strings.TrimSpace(text)
	if at := strings.IndexAny(trimmed, ":="); at < 0 {
		err = errors.New("write NAME:IP, as in db.test:127.0.0.1")
	} else if pin.Name, err = ParseHostName(trimmed[:at]); err == nil {
		pin.Address, err = parseAddress(trimmed[at+1:])
	}
	if err == nil && pin.Address.IsMulticast() {
		err = errors.New("multicast is not carried")
	}
	if err != nil {
		return Pin{}, fmt.Errorf("pinned host %q: %w", text, err)
	}
	return pin, nil
}

// String is what ParsePin reads.
func (p Pin) String() string { return string(p.Name) + ":" + p.Address.String() }
