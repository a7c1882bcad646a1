package gofer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An export is an Export in the gofer's hands.
type export struct {
	root       FD
	publicOnly bool

	hiddenPaths []string
	hiddenFiles []lifetime
}

// A lifetime identifies a file on any mount, and even after its inode number has
// been reused, if its filesystem records births.
type lifetime struct {
	dev, ino uint64
	birth    unix.StatxTimestamp
}

func lifetimeOf(st *unix.Statx_t) lifetime {
	return lifetime{unix.Mkdev(st.Dev_major, st.Dev_minor), st.Ino, st.Btime}
}

func openExport(e Export) (*export, error) {
	if !path.IsAbs(e.HostPath) {
		return nil, errors.New("the path is not absolute")
	}
	flags := uint(unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC)
	if !e.Shallow {
		flags |= unix.AT_RECURSIVE
	}
	root, err := unix.OpenTree(unix.AT_FDCWD, e.HostPath, flags)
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
	opened := &export{root: FD(root), publicOnly: e.PublicOnly}
	for _, hide := range e.Hide {
		clean := path.Clean(hide)
		if !validPath(clean) {
			return nil, fmt.Errorf("cannot hide %q: it is not a relative path within the export", hide)
		}
		opened.hiddenPaths = append(opened.hiddenPaths, clean)
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, path.Join(e.HostPath, clean), 0, statxMask, &st) == nil {
			opened.hiddenFiles = append(opened.hiddenFiles, lifetimeOf(&st))
		}
	}
	return opened, nil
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

// hidesName reports whether a name in the directory at a path is hidden.
func (e *export) hidesName(dir, name string) bool {
	return len(e.hiddenPaths) != 0 && slices.Contains(e.hiddenPaths, join(dir, name))
}

// hidesFile reports whether a file is hidden whatever its name.
func (e *export) hidesFile(st *unix.Statx_t) bool {
	return slices.Contains(e.hiddenFiles, lifetimeOf(st))
}

// hidesBeneath reports whether a name is on the way to a hidden one.
func (e *export) hidesBeneath(dir, name string) bool {
	return slices.ContainsFunc(e.hiddenPaths, func(hidden string) bool {
		return strings.HasPrefix(hidden, join(dir, name)+"/")
	})
}

// A file is a host file that a request has resolved. Its descriptor is O_PATH,
// unless the Sentry sent it or the request created it.
type file struct {
	fd   FD
	stat unix.Statx_t

	// The file's place, if it was found by path.
	export *export
	path   string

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
	return f.export != nil && f.export.publicOnly && f.stat.Mode&rights != rights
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

// descend finds a valid path in a directory. It checks only the last name
// against what is hidden.
func (f *file) descend(p string) (file, error) {
	if f.export.hidesName(f.path, p) {
		return file{}, unix.ENOENT
	}
	if f.is(unix.S_IFDIR) && f.withholds(unix.S_IXOTH) {
		return file{}, unix.EACCES
	}
	fd, err := openBeneath(f.fd, p)
	if err != nil {
		return file{}, err
	}
	child := file{fd: fd, export: f.export, path: join(f.path, p)}
	if err = child.restat(); err == nil && f.export.hidesFile(&child.stat) {
		err = unix.ENOENT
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
	if len(e.hiddenPaths) != 0 || e.publicOnly {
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
	f = file{fd: e.root, export: e}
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
