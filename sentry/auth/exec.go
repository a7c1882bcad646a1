package auth

import "golang.org/x/sys/unix"

// A Grant is the privileges that a file gives to whoever executes it.
type Grant struct {
	// UID and GID are from the set-ID bits, or else NoUID and NoGID.
	UID UID
	GID GID
	// Capabilities is nil if the file has none.
	Capabilities *FileCapabilities
}

// NoGrant is that of an ordinary file, and of any on a nosuid mount.
func NoGrant() Grant { return Grant{UID: NoUID, GID: NoGID} }

// AfterExec returns the credentials of a program that c executes. It fails for a
// program that relies on a capability which it cannot have.
//
// secure is AT_SECURE: the program has privileges that its caller lacked, so it
// must distrust its environment and may not be dumped.
func (c *Credentials) AfterExec(g Grant) (after *Credentials, secure bool, err error) {
	next, root := *c, c.UserNamespace.Root()
	if g.UID != NoUID && !c.NoNewPrivs {
		next.EffectiveUID = g.UID
	}
	if g.GID != NoGID && !c.NoNewPrivs {
		next.EffectiveGID = g.GID
	}

	next.Permitted = 0
	raised, file := false, g.Capabilities
	if file != nil && !c.UserNamespace.obeys(file.Root) {
		file = nil
	}
	if file != nil {
		next.Permitted, raised = file.Permitted&c.Bounding|file.Inheritable&c.Inheritable, file.Effective
		if raised && !file.Permitted.Within(next.Permitted) {
			return nil, false, unix.EPERM
		}
	}
	// A program that is set-user-ID root and has capabilities gets only those.
	if c.SecureBits&secureNoRoot == 0 && (next.RealUID == root || next.EffectiveUID == root && file == nil) {
		next.Permitted = c.Bounding | c.Inheritable
		raised = raised || next.EffectiveUID == root
	}

	setID := next.EffectiveUID != c.RealUID || next.EffectiveGID != c.RealGID
	if c.NoNewPrivs && (setID || !next.Permitted.Within(c.Permitted)) {
		next.EffectiveUID, next.EffectiveGID = c.RealUID, c.RealGID
		next.Permitted &= c.Permitted
	}
	next.SavedUID, next.FSUID = next.EffectiveUID, next.EffectiveUID
	next.SavedGID, next.FSGID = next.EffectiveGID, next.EffectiveGID

	if setID || file != nil {
		next.Ambient = 0
	}
	next.Permitted |= next.Ambient
	next.Effective = next.Ambient
	if raised {
		next.Effective = next.Permitted
	}
	next.SecureBits &^= secureKeepCaps
	return &next, setID || next.RealUID != root && (raised || !next.Permitted.Within(next.Ambient)), nil
}

// SetNoNewPrivs returns the credentials after PR_SET_NO_NEW_PRIVS.
func (c *Credentials) SetNoNewPrivs() *Credentials {
	next := *c
	next.NoNewPrivs = true
	return &next
}

// Exceeds reports whether c, which AfterExec made of old, has an id or a
// capability that old lacked.
func (c *Credentials) Exceeds(old *Credentials) bool {
	return c.EffectiveUID != old.EffectiveUID || c.EffectiveGID != old.EffectiveGID || !c.Permitted.Within(old.Permitted)
}

// HeldTo returns c without that by which it Exceeds old.
func (c *Credentials) HeldTo(old *Credentials) *Credentials {
	held := *c
	if old.NoNewPrivs || !old.CanHere(unix.CAP_SETUID) {
		held.EffectiveUID, held.SavedUID, held.FSUID = old.RealUID, old.RealUID, old.RealUID
		held.EffectiveGID, held.SavedGID, held.FSGID = old.RealGID, old.RealGID, old.RealGID
	}
	held.Permitted &= old.Permitted
	held.Effective &= old.Permitted
	return &held
}
