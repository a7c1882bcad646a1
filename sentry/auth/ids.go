package auth

import (
	"slices"

	"golang.org/x/sys/unix"
)

// MaxGroups is NGROUPS_MAX.
const MaxGroups = 65536

// An id is a user or a group, which follow the same rules.
type id interface{ UID | GID }

// ids is the four identities of one kind.
type ids[T id] struct {
	real, effective, saved, fs T
}

func (c *Credentials) uids() ids[UID] {
	return ids[UID]{c.RealUID, c.EffectiveUID, c.SavedUID, c.FSUID}
}

func (c *Credentials) gids() ids[GID] {
	return ids[GID]{c.RealGID, c.EffectiveGID, c.SavedGID, c.FSGID}
}

func unset[T id](v T) bool { return v == ^T(0) }

// holds reports whether v is the real, effective or saved identity.
func (s ids[T]) holds(v T) bool { return v == s.real || v == s.effective || v == s.saved }

func (s ids[T]) set(v T, privileged bool) (ids[T], error) {
	switch {
	case unset(v):
		return s, unix.EINVAL
	case privileged:
		s.real, s.saved = v, v
	case v != s.real && v != s.saved:
		return s, unix.EPERM
	}
	s.effective, s.fs = v, v
	return s, nil
}

func (s ids[T]) setRE(real, effective T, privileged bool) (ids[T], error) {
	next := s
	if !unset(real) {
		if !privileged && real != s.real && real != s.effective {
			return s, unix.EPERM
		}
		next.real = real
	}
	if !unset(effective) {
		if !privileged && !s.holds(effective) {
			return s, unix.EPERM
		}
		next.effective = effective
	}
	if !unset(real) || !unset(effective) && effective != s.real {
		next.saved = next.effective
	}
	next.fs = next.effective
	return next, nil
}

func (s ids[T]) setRES(real, effective, saved T, privileged bool) (ids[T], error) {
	next := s
	for _, change := range []struct {
		field *T
		value T
	}{{&next.real, real}, {&next.effective, effective}, {&next.saved, saved}} {
		if unset(change.value) {
			continue
		}
		if !privileged && !s.holds(change.value) {
			return s, unix.EPERM
		}
		*change.field = change.value
	}
	// A call that changes nothing else leaves the filesystem identity too.
	if next != s || !unset(effective) {
		next.fs = next.effective
	}
	return next, nil
}

func (s ids[T]) maySetFS(v T, privileged bool) bool {
	return !unset(v) && (privileged || s.holds(v) || v == s.fs)
}

// HasUID reports whether uid is the real, effective or saved user.
func (c *Credentials) HasUID(uid UID) bool { return c.uids().holds(uid) }

// HasGID is HasUID for a group.
func (c *Credentials) HasGID(gid GID) bool { return c.gids().holds(gid) }

// IsOnly reports whether the real, effective and saved ids are all uid and gid.
func (c *Credentials) IsOnly(uid UID, gid GID) bool {
	return uid == c.RealUID && uid == c.EffectiveUID && uid == c.SavedUID &&
		gid == c.RealGID && gid == c.EffectiveGID && gid == c.SavedGID
}

// AsRealUser returns the credentials with which access(2) checks.
func (c *Credentials) AsRealUser() *Credentials {
	user := *c
	user.FSUID, user.FSGID = c.RealUID, c.RealGID
	if c.SecureBits&secureNoSetuidFixup == 0 {
		if user.Effective = 0; c.RealUID == c.UserNamespace.Root() {
			user.Effective = c.Permitted
		}
	}
	return &user
}

// withUIDs applies new users, and what leaving or becoming root does to capabilities.
func (c *Credentials) withUIDs(s ids[UID], err error) (*Credentials, error) {
	if err != nil {
		return nil, err
	}
	next := *c
	next.RealUID, next.EffectiveUID, next.SavedUID, next.FSUID = s.real, s.effective, s.saved, s.fs
	if c.SecureBits&secureNoSetuidFixup != 0 {
		return &next, nil
	}
	root := c.UserNamespace.Root()
	if c.uids().holds(root) && !s.holds(root) {
		if c.SecureBits&secureKeepCaps == 0 {
			next.Permitted, next.Effective = 0, 0
		}
		next.Ambient = 0
	}
	switch {
	case c.EffectiveUID == root && s.effective != root:
		next.Effective = 0
	case c.EffectiveUID != root && s.effective == root:
		next.Effective = next.Permitted
	}
	return &next, nil
}

func (c *Credentials) withGIDs(s ids[GID], err error) (*Credentials, error) {
	if err != nil {
		return nil, err
	}
	next := *c
	next.RealGID, next.EffectiveGID, next.SavedGID, next.FSGID = s.real, s.effective, s.saved, s.fs
	return &next, nil
}

// SetUID returns the credentials after setuid.
func (c *Credentials) SetUID(uid UID) (*Credentials, error) {
	return c.withUIDs(c.uids().set(uid, c.CanHere(unix.CAP_SETUID)))
}

// SetREUID returns the credentials after setreuid.
func (c *Credentials) SetREUID(real, effective UID) (*Credentials, error) {
	return c.withUIDs(c.uids().setRE(real, effective, c.CanHere(unix.CAP_SETUID)))
}

// SetRESUID returns the credentials after setresuid.
func (c *Credentials) SetRESUID(real, effective, saved UID) (*Credentials, error) {
	return c.withUIDs(c.uids().setRES(real, effective, saved, c.CanHere(unix.CAP_SETUID)))
}

// SetFSUID returns the credentials after setfsuid, which ignores a change that
// it may not make.
func (c *Credentials) SetFSUID(uid UID) *Credentials {
	if !c.uids().maySetFS(uid, c.CanHere(unix.CAP_SETUID)) {
		return c
	}
	next := *c
	next.FSUID = uid
	switch root := c.UserNamespace.Root(); {
	case c.SecureBits&secureNoSetuidFixup != 0:
	case c.FSUID == root && uid != root:
		next.Effective &^= fileCapabilities
	case c.FSUID != root && uid == root:
		next.Effective |= c.Permitted & fileCapabilities
	}
	return &next
}

// SetGID returns the credentials after setgid.
func (c *Credentials) SetGID(gid GID) (*Credentials, error) {
	return c.withGIDs(c.gids().set(gid, c.CanHere(unix.CAP_SETGID)))
}

// SetREGID returns the credentials after setregid.
func (c *Credentials) SetREGID(real, effective GID) (*Credentials, error) {
	return c.withGIDs(c.gids().setRE(real, effective, c.CanHere(unix.CAP_SETGID)))
}

// SetRESGID returns the credentials after setresgid.
func (c *Credentials) SetRESGID(real, effective, saved GID) (*Credentials, error) {
	return c.withGIDs(c.gids().setRES(real, effective, saved, c.CanHere(unix.CAP_SETGID)))
}

// SetFSGID returns the credentials after setfsgid, which ignores a change that
// it may not make.
func (c *Credentials) SetFSGID(gid GID) *Credentials {
	if !c.gids().maySetFS(gid, c.CanHere(unix.CAP_SETGID)) {
		return c
	}
	next := *c
	next.FSGID = gid
	return &next
}

// MaySetGroups reports whether setgroups is allowed.
func (c *Credentials) MaySetGroups() bool {
	ns := c.UserNamespace
	return c.CanHere(unix.CAP_SETGID) && (ns == nil || ns.gids.Load() != nil && ns.AllowsSetgroups())
}

// SetGroups returns the credentials after setgroups.
func (c *Credentials) SetGroups(groups []GID) (*Credentials, error) {
	if !c.MaySetGroups() {
		return nil, unix.EPERM
	}
	if len(groups) > MaxGroups || slices.Contains(groups, NoGID) {
		return nil, unix.EINVAL
	}
	next := *c
	next.Groups = slices.Sorted(slices.Values(groups))
	return &next, nil
}
