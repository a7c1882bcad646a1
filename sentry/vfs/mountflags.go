package vfs

import "golang.org/x/sys/unix"

// MountFlags is a set of a mount's own options, with the values of MS_*.
type MountFlags uint32

// The options of a mount. With neither NoAtime nor StrictAtime, it is "relatime".
const (
	ReadOnly    MountFlags = unix.MS_RDONLY
	NoSUID      MountFlags = unix.MS_NOSUID
	NoDev       MountFlags = unix.MS_NODEV
	NoExec      MountFlags = unix.MS_NOEXEC
	NoSymFollow MountFlags = unix.MS_NOSYMFOLLOW
	NoAtime     MountFlags = unix.MS_NOATIME
	NoDirAtime  MountFlags = unix.MS_NODIRATIME
	StrictAtime MountFlags = unix.MS_STRICTATIME

	// AtimeFlags are those that decide when a read changes a file's access time.
	AtimeFlags = NoAtime | NoDirAtime | StrictAtime

	// AllMountFlags is every option.
	AllMountFlags = restrictions | NoSymFollow | AtimeFlags

	restrictions = ReadOnly | NoSUID | NoDev | NoExec
)

// Has reports whether all of bits are set.
func (f MountFlags) Has(bits MountFlags) bool { return f&bits == bits }

func (f MountFlags) relatime() bool { return f&(NoAtime|StrictAtime) == 0 }

// String spells the flags as /proc/mounts does.
func (f MountFlags) String() string {
	text := "rw"
	if f.Has(ReadOnly) {
		text = "ro"
	}
	add := func(set bool, name string) {
		if set {
			text += name
		}
	}
	add(f.Has(NoSUID), ",nosuid")
	add(f.Has(NoDev), ",nodev")
	add(f.Has(NoExec), ",noexec")
	add(f.Has(NoAtime), ",noatime")
	add(f.Has(NoDirAtime), ",nodiratime")
	add(f.relatime(), ",relatime")
	add(f.Has(NoSymFollow), ",nosymfollow")
	return text
}

// forStatFS returns the flags as ST_*.
func (f MountFlags) forStatFS() int64 {
	const valid, noSymFollow = 0x20, 0x2000
	flags := int64(f&(restrictions|NoAtime|NoDirAtime)) | valid
	if f.relatime() {
		flags |= unix.ST_RELATIME
	}
	if f.Has(NoSymFollow) {
		flags |= noSymFollow
	}
	return flags
}

// A FlagChange clears some of a mount's flags, and then sets some.
type FlagChange struct{ Clear, Set MountFlags }

func (c FlagChange) of(m *mount) MountFlags { return m.top().ownFlags()&^c.Clear | c.Set }
