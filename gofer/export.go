package gofer

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// An export is an Export in the gofer's hands.
type export struct {
	root     FD
	hostPath string
	reporter *audit.Reporter

	readOnly, publicOnly, noSetID bool

	inventory *inventory.Inventory // nil unless it is an image
	standIn   StandIn

	// If it is ruled, top is the place of its root.
	ruled, hidesSockets bool
	top                 policy.Place
	hiddenFiles         map[lifetime]audit.Reason // under any name

	// renaming is held by a rename in a ruled export, and shared by other changes
	// to names. So the file that was checked is the one that moves.
	renaming sync.RWMutex
}

func openExport(e Export, reporter *audit.Reporter) (*export, error) {
	if !path.IsAbs(e.HostPath) {
		return nil, errors.New("the path is not absolute")
	}
	from, name := unix.AT_FDCWD, e.HostPath
	if !e.Rules.Empty() {
		how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
		fd, err := unix.Openat2(unix.AT_FDCWD, e.HostPath, &how)
		if err == unix.ELOOP {
			return nil, errors.New("a symlink has appeared in its path, so the rules for files would not hold")
		} else if err != nil {
			return nil, err
		}
		defer unix.Close(fd)
		from, name = fd, ""
	}
	flags := uint(unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH)
	if !e.Shallow {
		flags |= unix.AT_RECURSIVE
	}
	root, err := unix.OpenTree(from, name, flags)
	if err != nil {
		return nil, err
	}
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV}
	if e.ReadOnly {
		// A read-only descriptor alone would still allow fchmod.
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err := unix.MountSetattr(root, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		return nil, fmt.Errorf("restrict its mounts: %w", err)
	}
	opened := &export{
		root: FD(root), hostPath: path.Clean(e.HostPath), reporter: reporter,
		readOnly: e.ReadOnly, publicOnly: e.PublicOnly, noSetID: e.NoSetID, standIn: e.StandIn,
	}
	if err := opened.adoptInventory(e.Inventory); err != nil {
		return nil, err
	}
	return opened, opened.adoptRules(e.Rules)
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

func validPath(p string) bool {
	for name := range strings.SplitSeq(p, "/") {
		if !validName(name) {
			return false
		}
	}
	return true
}

func join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// A file is a host file that a request has resolved. Its descriptor is O_PATH,
// unless the Sentry sent it or the request created it.
type file struct {
	fd   FD
	stat unix.Statx_t

	export *export

	// Where it is in the export, unless it was received as a descriptor.
	path     string
	place    policy.Place
	received bool

	adopted bool // see Attr.Adopted
	kept    bool // the descriptor belongs to recentDirectories
}

const statxMask = unix.STATX_BASIC_STATS | unix.STATX_BTIME | unix.STATX_MNT_ID

func (f *file) restat() error {
	return unix.Statx(int(f.fd), "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, statxMask, &f.stat)
}

func (f *file) is(fileType uint16) bool { return f.stat.Mode&unix.S_IFMT == fileType }

// withholds reports whether the export denies rights, which are unix.S_I*OTH. A
// file that came as a descriptor has passed this check before.
func (f *file) withholds(rights uint16) bool {
	return !f.received && f.export.publicOnly && f.stat.Mode&rights != rights
}

func (f *file) identity() Identity {
	return Identity{f.stat.Mnt_id, unix.Mkdev(f.stat.Dev_major, f.stat.Dev_minor), f.stat.Ino}
}

// link is a path to this very file, for syscalls that take no O_PATH descriptor:
// the current directory is /proc/self/fd. Following it never follows a symlink
// that it leads to.
func (f *file) link() string { return strconv.Itoa(int(f.fd)) }

func (f *file) close() {
	if !f.kept && (f.export == nil || f.fd != f.export.root) {
		f.fd.Close()
	}
}

// openBeneath resolves a valid path without following any symlink.
func openBeneath(dir FD, p string) (FD, error) {
	how := unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	}
	fd, err := unix.Openat2(int(dir), p, &how)
	return FD(fd), err
}

// descend finds a valid path in a directory. Only the last name is checked against
// the files that are hidden under any name.
func (f *file) descend(p string) (file, error) {
	// The lookup goes no further than a hidden directory.
	e, dir, name := f.export, f.place, p
	for e.ruled {
		first, rest, several := strings.Cut(name, "/")
		if !several {
			break
		}
		next := dir.Enter(first, true)
		if !next.Visible() {
			p, name = p[:len(p)-len(rest)-1], first
			break
		}
		dir, name = next, rest
	}
	if f.is(unix.S_IFDIR) && f.withholds(unix.S_IXOTH) && !dir.Enter(name, true).Passage() {
		return file{}, unix.EACCES
	}
	fd, err := openBeneath(f.fd, p)
	if err != nil {
		return file{}, err
	}
	child := file{fd: fd, export: e, path: join(f.path, p)}
	if err = child.restat(); err == nil && e.ruled {
		if child.place = e.judge(dir, name, &child.stat); !child.place.Visible() {
			e.reportDenial("lookup", child.path, child.place.Denied())
			err = unix.ENOENT
		}
	}
	if err != nil {
		child.close()
		return file{}, err
	}
	return child, nil
}

// firstStep splits off as much of a path as descend may take at once.
func (e *export) firstStep(p string) (step, rest string) {
	end := len(p)
	if len(e.hiddenFiles) != 0 || e.publicOnly {
		end = strings.IndexByte(p, '/')
	} else if len(p) >= unix.PathMax {
		end = strings.LastIndexByte(p[:unix.PathMax], '/')
	}
	if end < 0 || end == len(p) {
		return p, ""
	}
	return p[:end], p[end+1:]
}

// resolve finds the file at a path, which must be id unless that is zero.
func (e *export) resolve(p string, id Identity) (f file, err error) {
	f = file{fd: e.root, export: e, place: e.top}
	if p != "" && !validPath(p) {
		return file{}, unix.EINVAL
	}
	if p == "" || e.publicOnly {
		err = f.restat()
	}
	for p != "" && err == nil {
		var step string
		step, p = e.firstStep(p)
		parent := f
		f, err = parent.descend(step)
		parent.close()
	}
	switch {
	case id == Identity{}:
	case err == nil && f.identity() != id:
		f.close()
		return file{}, unix.ESTALE
	case err == unix.ENOENT, err == unix.ENOTDIR, err == unix.ELOOP:
		return file{}, unix.ESTALE
	}
	return f, err
}
