package vfs

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Mode is a file's type and permissions, as in st_mode.
type Mode uint32

// Type returns the unix.S_IF* bits.
func (m Mode) Type() Mode { return m & unix.S_IFMT }

// Permissions returns the rest.
func (m Mode) Permissions() Mode { return m & 0o7777 }

// IsDir reports whether m is a directory's.
func (m Mode) IsDir() bool { return m.Type() == unix.S_IFDIR }

// IsRegular reports whether m is a regular file's.
func (m Mode) IsRegular() bool { return m.Type() == unix.S_IFREG }

func (m Mode) String() string { return fmt.Sprintf("%#o", uint32(m)) }

// Device is a device number, as unix.Mkdev encodes it.
type Device uint64

// Time is a file's timestamp.
type Time = unix.Timespec

// Now is the timestamp for a change made now.
func Now() Time { return unix.NsecToTimespec(time.Now().UnixNano()) }

// After reports whether a is later than b.
func After(a, b Time) bool { return a.Sec > b.Sec || a.Sec == b.Sec && a.Nsec > b.Nsec }

// Stat is an inode's attributes.
type Stat struct {
	Dev, Rdev           Device
	Ino                 uint64
	Mode                Mode
	Nlink               uint32
	UID                 auth.UID
	GID                 auth.GID
	Size, Blocks        int64 // Blocks counts 512 bytes
	Atime, Mtime, Ctime Time
	Btime               Time // of its making; zero if that is unknown
}

// Access is what a permission check needs.
type Access struct {
	Mode Mode
	UID  auth.UID
	GID  auth.GID

	// Only an Extended inode has these.
	Flags InodeFlags
	ACLs  *ACLs
}

// ChangeMask says which fields of a Change count.
type ChangeMask uint8

// The attributes that can be changed.
const (
	ChangeMode ChangeMask = 1 << iota
	ChangeUID
	ChangeGID
	ChangeSize
	ChangeAtime
	ChangeMtime
	ChangeACLs
	ChangeFlags
)

// A Change sets some of an inode's attributes. The filesystem updates Ctime,
// and with ChangeSize also Mtime. A Time's Nsec may be unix.UTIME_NOW.
type Change struct {
	Mask         ChangeMask
	Mode         Mode // permissions only
	UID          auth.UID
	GID          auth.GID
	Size         int64
	Atime, Mtime Time
	Flags        InodeFlags
	ACLs         *ACLs
}

// Access returns the part of s that a permission check needs.
func (s Stat) Access() Access { return Access{Mode: s.Mode, UID: s.UID, GID: s.GID} }

// Apply makes a change to attributes that are kept in memory.
func (s *Stat) Apply(change Change) {
	s.Ctime = Now()
	at := func(t Time) Time {
		if t.Nsec == unix.UTIME_NOW {
			return s.Ctime
		}
		return t
	}
	if change.Mask&ChangeMode != 0 {
		s.Mode = s.Mode.Type() | change.Mode
	}
	if change.Mask&ChangeUID != 0 {
		s.UID = change.UID
	}
	if change.Mask&ChangeGID != 0 {
		s.GID = change.GID
	}
	if change.Mask&ChangeSize != 0 {
		s.Size, s.Mtime = change.Size, s.Ctime
	}
	if change.Mask&ChangeAtime != 0 {
		s.Atime = at(change.Atime)
	}
	if change.Mask&ChangeMtime != 0 {
		s.Mtime = at(change.Mtime)
	}
}
