package auth

import "golang.org/x/sys/unix"

// LastCapability is the highest capability that exists.
const LastCapability Capability = unix.CAP_CHECKPOINT_RESTORE

// allCapabilities has every capability that exists.
const allCapabilities CapSet = 1<<(LastCapability+1) - 1

// fileCapabilities come and go with a filesystem user of root.
const fileCapabilities CapSet = 1<<unix.CAP_CHOWN | 1<<unix.CAP_MKNOD | 1<<unix.CAP_DAC_OVERRIDE |
	1<<unix.CAP_DAC_READ_SEARCH | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID |
	1<<unix.CAP_MAC_OVERRIDE | 1<<unix.CAP_LINUX_IMMUTABLE

// SecureBits is a set of SECBIT_*, which turn off the special treatment of root.
type SecureBits uint32

// The next bit above each of these locks it.
const (
	secureNoRoot         SecureBits = 1 << 0
	secureNoSetuidFixup  SecureBits = 1 << 2
	secureKeepCaps       SecureBits = 1 << 4
	secureNoAmbientRaise SecureBits = 1 << 6

	secureSettings = secureNoRoot | secureNoSetuidFixup | secureKeepCaps | secureNoAmbientRaise
	secureLocks    = secureSettings << 1
)

// Within reports whether every capability of s is in other.
func (s CapSet) Within(other CapSet) bool { return s&^other == 0 }

// SetCapabilities returns the credentials after capset.
func (c *Credentials) SetCapabilities(effective, permitted, inheritable CapSet) (*Credentials, error) {
	next := *c
	next.Effective = effective & allCapabilities
	next.Permitted = permitted & allCapabilities
	next.Inheritable = inheritable & allCapabilities
	next.Ambient &= next.Permitted & next.Inheritable
	if !c.CanHere(unix.CAP_SETPCAP) && !next.Inheritable.Within(c.Inheritable|c.Permitted) ||
		!next.Inheritable.Within(c.Inheritable|c.Bounding) ||
		!next.Permitted.Within(c.Permitted) ||
		!next.Effective.Within(next.Permitted) {
		return nil, unix.EPERM
	}
	return &next, nil
}

// DropBounding returns the credentials after PR_CAPBSET_DROP.
func (c *Credentials) DropBounding(capability Capability) (*Credentials, error) {
	if !c.CanHere(unix.CAP_SETPCAP) {
		return nil, unix.EPERM
	}
	if capability > LastCapability {
		return nil, unix.EINVAL
	}
	next := *c
	next.Bounding &^= 1 << capability
	return &next, nil
}

// SetSecureBits returns the credentials after PR_SET_SECUREBITS, whose argument is word.
func (c *Credentials) SetSecureBits(word uint64) (*Credentials, error) {
	bits, locks := SecureBits(word), c.SecureBits&secureLocks
	if (c.SecureBits^bits)&(locks|locks>>1) != 0 || word&^uint64(secureSettings|secureLocks) != 0 || !c.CanHere(unix.CAP_SETPCAP) {
		return nil, unix.EPERM
	}
	next := *c
	next.SecureBits = bits
	return &next, nil
}

// KeepsCaps is PR_GET_KEEPCAPS.
func (c *Credentials) KeepsCaps() bool { return c.SecureBits&secureKeepCaps != 0 }

// SetKeepCaps returns the credentials after PR_SET_KEEPCAPS.
func (c *Credentials) SetKeepCaps(keep bool) (*Credentials, error) {
	if c.SecureBits&(secureKeepCaps<<1) != 0 {
		return nil, unix.EPERM
	}
	next := *c
	next.SecureBits &^= secureKeepCaps
	if keep {
		next.SecureBits |= secureKeepCaps
	}
	return &next, nil
}

// RaiseAmbient returns the credentials after PR_CAP_AMBIENT_RAISE.
func (c *Credentials) RaiseAmbient(capability Capability) (*Credentials, error) {
	if capability > LastCapability {
		return nil, unix.EINVAL
	}
	if !(c.Permitted & c.Inheritable).Has(capability) || c.SecureBits&secureNoAmbientRaise != 0 {
		return nil, unix.EPERM
	}
	next := *c
	next.Ambient |= 1 << capability
	return &next, nil
}

// LowerAmbient returns the credentials without some ambient capabilities.
func (c *Credentials) LowerAmbient(capabilities CapSet) *Credentials {
	next := *c
	next.Ambient &^= capabilities
	return &next
}
