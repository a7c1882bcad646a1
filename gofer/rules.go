package gofer

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// An export's rules go by names, and the gofer keeps one invariant: no request takes a
// file from where they hide it to where they do not, or the other way. So a hidden
// name is neither made nor removed, and a directory moves only between places in which
// the same rules are waiting. Then nothing beneath it needs looking at.

// guestsSocket marks the sockets that a guest made in an export that hides the host's.
// The bit means nothing on a socket, and the Sentry is not shown it.
const guestsSocket = unix.S_ISVTX

// A lifetime identifies a file on any mount, and even after its inode number has
// been reused, if its filesystem records births.
type lifetime struct {
	dev, ino uint64
	birth    unix.StatxTimestamp
}

func lifetimeOf(st *unix.Statx_t) lifetime {
	return lifetime{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino, st.Btime}
}

// adoptRules runs while the host's paths can still be resolved.
func (e *export) adoptRules(rules policy.FileRules) error {
	if rules.Empty() {
		return nil
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(e.root), &fs); err != nil {
		return err
	}
	rules.FoldCase = traitsOf(fs.Type)&Local == 0
	e.ruled, e.hidesSockets, e.top = true, rules.Credentials, rules.Top(e.hostPath)
	for at, reason := range rules.Spelled(e.hostPath) {
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, at, 0, statxMask, &st) != nil {
			continue
		}
		if e.hiddenFiles == nil {
			e.hiddenFiles = map[lifetime]audit.Reason{}
		}
		e.hiddenFiles[lifetimeOf(&st)] = reason
	}
	return nil
}

// judge returns the place of a file that has a name in the directory at dir.
func (e *export) judge(dir policy.Place, name string, st *unix.Statx_t) policy.Place {
	place := dir.Enter(name, st.Mode&unix.S_IFMT == unix.S_IFDIR)
	if reason, hidden := e.hiddenFiles[lifetimeOf(st)]; hidden {
		return place.Denying(reason)
	} else if e.hidesSockets && st.Mode&(unix.S_IFMT|guestsSocket) == unix.S_IFSOCK {
		return place.Denying(audit.Credential)
	}
	return place
}

// refuse notes why the request fails, for its report.
func (c *call) refuse(reason audit.Reason, err unix.Errno) error {
	c.denied = reason
	return err
}

// mayUse refuses a file that is visible only as the way to another export.
func (c *call) mayUse(f *file) error {
	if reason := f.place.Denied(); reason != "" {
		return c.refuse(reason, unix.EACCES)
	}
	return nil
}

// An occupant is what has a name now. Its type is 0 if nothing does, or no rule cares.
type occupant struct {
	fileType uint32
	place    policy.Place
}

// mayChange checks a name that a request would add to, or take from, a directory.
func (c *call) mayChange(dir *file, name string) (occupant, error) {
	switch {
	case !dir.is(unix.S_IFDIR):
		return occupant{}, unix.ENOTDIR
	case !validName(name):
		return occupant{}, unix.EINVAL
	case !dir.export.ruled:
		return occupant{}, nil
	}
	var st unix.Statx_t
	err := unix.Statx(int(dir.fd), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, statxMask, &st)
	found := occupant{place: dir.place.Enter(name, true)}
	if err == nil {
		found = occupant{uint32(st.Mode & unix.S_IFMT), dir.export.judge(dir.place, name, &st)}
	}
	if reason := found.place.Denied(); reason != "" {
		return found, c.refuse(reason, unix.EACCES)
	} else if err != unix.ENOENT {
		return found, err
	}
	return found, nil
}

// barrier returns why a file of a type may not come to be at a place, or "".
func barrier(place policy.Place, fileType uint32) audit.Reason {
	if place.Denied() == "" && fileType == unix.S_IFLNK {
		return place.OnTheWay()
	}
	return place.Denied()
}

// mayAdd checks a name for a new file.
func (c *call) mayAdd(dir *file, name string, fileType uint32) error {
	if _, err := c.mayChange(dir, name); err != nil {
		return err
	}
	if reason := barrier(dir.place.Enter(name, fileType == unix.S_IFDIR), fileType); reason != "" {
		return c.refuse(reason, unix.EACCES)
	}
	return nil
}

// mayMove checks the new name of a file that mayChange has found.
func (c *call) mayMove(what occupant, to *file, name string) error {
	if what.fileType == 0 {
		return unix.ENOENT
	}
	place := to.place.Enter(name, what.fileType == unix.S_IFDIR)
	if reason := barrier(place, what.fileType); reason != "" {
		return c.refuse(reason, unix.EACCES)
	} else if what.fileType != unix.S_IFDIR {
		return nil
	}
	switch reason, byName := what.place.Obstacle(place); {
	case byName:
		return unix.EXDEV // mv then copies, and each name is checked.
	case reason != "":
		return c.refuse(reason, unix.EBUSY)
	}
	return nil
}

// mayAlter refuses to write to, or link, a file that runs with privilege. The host
// would take the privilege away on a write, but not on a store to a shared mapping.
func (c *call) mayAlter(f *file) error {
	if !f.export.noSetID || !f.is(unix.S_IFREG) {
		return nil
	}
	if f.stat.Mode&setIDBits == 0 {
		if _, err := unix.Getxattr(f.link(), capabilityXattr, nil); err == unix.ENODATA || err == unix.EOPNOTSUPP {
			return nil
		}
	}
	return c.refuse(audit.SetID, unix.EPERM)
}

// permittedMode returns the mode bits that a file of a type gets when mode is asked
// for. A directory's set-group-ID bit gives no privilege.
func (e *export) permittedMode(fileType, mode uint32) uint32 {
	if e.noSetID && fileType != unix.S_IFDIR {
		mode &^= setIDBits
	}
	if e.hidesSockets && fileType == unix.S_IFSOCK {
		mode |= guestsSocket
	}
	return mode
}
