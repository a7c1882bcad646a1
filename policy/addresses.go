package policy

import (
	"net/netip"
	"slices"
)

// privateRange returns the block that an address is in, if that is not the public Internet's.
func privateRange(address netip.Addr) (block netip.Prefix, private bool) {
	v4 := func(a, b, c, d byte, bits int) netip.Prefix {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte{a, b, c, d}), bits)
	}
	v6 := func(bits int, first ...byte) netip.Prefix {
		var a [16]byte
		copy(a[:], first)
		return netip.PrefixFrom(netip.AddrFrom16(a), bits)
	}
	for _, block := range [...]netip.Prefix{
		v4(0, 0, 0, 0, 32),       // unspecified, which Linux takes for loopback
		v4(0, 0, 0, 0, 8),        // "this network"
		v4(10, 0, 0, 0, 8),       // private
		v4(100, 64, 0, 0, 10),    // carriers' NAT, mesh VPNs and some clouds' metadata
		v4(127, 0, 0, 0, 8),      // loopback
		v4(168, 63, 129, 16, 32), // Azure's host agent
		v4(169, 254, 0, 0, 16),   // link-local, with most clouds' metadata
		v4(172, 16, 0, 0, 12),    // private
		v4(192, 0, 0, 0, 24),     // protocol assignments
		v4(192, 168, 0, 0, 16),   // private
		v4(198, 18, 0, 0, 15),    // benchmarks
		v4(240, 0, 0, 0, 4),      // reserved, and broadcast
		v6(32, 0x20, 0x01),       // Teredo, which tunnels to IPv4
		v6(16, 0x20, 0x02),       // 6to4, likewise
		v6(7, 0xfc),              // unique local
		v6(10, 0xfe, 0x80),       // link-local
	} {
		if block.Contains(address) {
			return block, true
		}
	}
	// A NAT64 gateway passes the last four bytes on as an IPv4 address.
	if v6(96, 0, 0x64, 0xff, 0x9b).Contains(address) {
		block, private = privateRange(behindNAT64(address))
		return netip.PrefixFrom(address, 96+block.Bits()).Masked(), private
	}
	// Outside 2000::/3 are loopback, site-local, local NAT64 and the forms that embed IPv4.
	if address.Is6() && !v6(3, 0x20).Contains(address) {
		return netip.PrefixFrom(address, 48).Masked(), true
	}
	return netip.Prefix{}, false
}

// behindNAT64 returns the IPv4 address for which one of 64:ff9b::/96 stands, and any other as it is.
func behindNAT64(address netip.Addr) netip.Addr {
	if b := address.As16(); [12]byte(b[:]) == [12]byte{0, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return address
}

// Own has the addresses of the host's interfaces. They lead to its services even if they are public.
type Own []netip.Addr

// narrowest returns how many bits a range must have to count as naming an address:
// 0 for a public one. So 0.0.0.0/0 is the Internet, and not the local network too.
func (own Own) narrowest(address netip.Addr) (bits int) {
	if block, private := privateRange(address); private {
		return block.Bits()
	} else if slices.Contains(own, behindNAT64(address)) {
		return address.BitLen()
	}
	return 0
}

// IsPrivate reports whether an address is reached only if a rule names it or a pin has it.
func (own Own) IsPrivate(address netip.Addr) bool { return own.narrowest(address.Unmap()) > 0 }
