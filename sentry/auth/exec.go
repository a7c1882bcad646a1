package auth

// AfterExec returns the credentials of a program that c executes. uid and gid
// are those that the file's set-ID bits confer, or NoUID and NoGID: for a file
// without the bit, or on a nosuid mount. Files carry no capabilities.
//
// secure is AT_SECURE: the program has privileges that its caller lacked, so it
// must distrust its environment and may not be dumped.
func (c *Credentials) AfterExec(uid UID, gid GID) (after *Credentials, secure bool) {
	next := *c
	if uid != NoUID && !c.NoNewPrivs {
		next.EffectiveUID = uid
	}
	if gid != NoGID && !c.NoNewPrivs {
		next.EffectiveGID = gid
	}

	next.Permitted = 0
	raised := false
	if c.SecureBits&SecureNoRoot == 0 {
		if next.RealUID == 0 || next.EffectiveUID == 0 {
			next.Permitted = c.Bounding | c.Inheritable
		}
		raised = next.EffectiveUID == 0
	}

	setID := next.EffectiveUID != c.RealUID || next.EffectiveGID != c.RealGID
	if c.NoNewPrivs && (setID || !next.Permitted.Within(c.Permitted)) {
		next.EffectiveUID, next.EffectiveGID = c.RealUID, c.RealGID
		next.Permitted &= c.Permitted
	}
	next.SavedUID, next.FSUID = next.EffectiveUID, next.EffectiveUID
	next.SavedGID, next.FSGID = next.EffectiveGID, next.EffectiveGID

	if setID {
		next.Ambient = 0
	}
	next.Permitted |= next.Ambient
	next.Effective = next.Ambient
	if raised {
		next.Effective = next.Permitted
	}
	next.SecureBits &^= SecureKeepCaps
	return &next, setID || next.RealUID != 0 && (raised || !next.Permitted.Within(next.Ambient))
}
