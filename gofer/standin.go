package gofer

import "golang.org/x/sys/unix"

// An Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// A StandIn is a guest user, such as an image's, who takes the place in an export of
// whoever started the gofer. The zero value changes nothing.
//
// For an ordinary caller, ProcessAttributes has made that so for the host's files. Root
// may use any file, so for root all seem to be the Guest's, and new ones are root's.
// In either case a workspace's ledger names the Caller, and so suits any later run.
type StandIn struct{ Guest, Caller Owner }

func (s StandIn) ownsAll() bool { return s.Caller.UID == 0 && s.Guest != s.Caller }

// shown returns the owner that the guest sees for a host file.
func (s StandIn) shown(st *unix.Statx_t) (uid, gid uint32) {
	if s.ownsAll() {
		return s.Guest.UID, s.Guest.GID
	}
	return st.Uid, st.Gid
}

// exchange turns an owner that the guest sees into the one in a ledger, and back.
func (s StandIn) exchange(uid, gid uint32) (uint32, uint32) {
	swap := func(id, a, b uint32) uint32 {
		switch id {
		case a:
			return b
		case b:
			return a
		}
		return id
	}
	return swap(uid, s.Guest.UID, s.Caller.UID), swap(gid, s.Guest.GID, s.Caller.GID)
}
