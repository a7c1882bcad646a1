package gofer

import "golang.org/x/sys/unix"

// recentDirectories are the last directories in which a lane has looked up or
// changed a name, the latest first. Requests come in runs about one directory,
// and seeing that it is still in its place takes one syscall where finding it
// again takes three.
//
// A request uses at most two, so the first is still open when it has the second.
type recentDirectories struct {
	dirs  [8]recentDirectory
	count int
	place [unix.PathMax]byte
}

type recentDirectory struct {
	file

	// entry is the descriptor's symlink in /proc/self/fd, which costs more to look
	// up than to read. It is NoFD until the directory is used again.
	entry FD
}

// directory is export.resolve for a request about a directory's names. Of the
// file's attributes only its type and identity are sure to be current.
func (c *call) directory(e *export, p string, id Identity) (file, error) {
	// Such an export decides by the attributes of every directory on the way.
	if e.publicOnly || len(e.hiddenFiles) != 0 {
		return e.resolve(p, id)
	}
	if dir, ok := c.recent.find(e, p, id); ok {
		return dir, nil
	}
	dir, err := e.resolve(p, id)
	if err != nil || !dir.is(unix.S_IFDIR) {
		return dir, err
	}
	// Elsewhere a directory can move without this host's kernel knowing.
	if traits, err := c.traits(&dir); err == nil && traits&Local != 0 {
		c.recent.keep(&dir)
	}
	return dir, nil
}

func (r *recentDirectories) find(e *export, p string, id Identity) (file, bool) {
	for i := range r.count {
		if dir := &r.dirs[i]; dir.export == e && dir.path == p && dir.identity() == id && r.inPlace(dir) {
			r.putFirst(*dir, i)
			return r.dirs[0].file, true
		}
	}
	return file{}, false
}

// inPlace reports whether a directory still has its path. Linux spells that from
// the top of the export's tree of mounts, which is attached nowhere. A directory
// that has been removed, or moved out of the export, is spelled otherwise.
func (r *recentDirectories) inPlace(dir *recentDirectory) bool {
	if dir.path == "" {
		return true
	}
	if dir.entry == NoFD {
		fd, err := unix.Openat(unix.AT_FDCWD, dir.link(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return false
		}
		dir.entry = FD(fd)
	}
	n, err := unix.Readlinkat(int(dir.entry), "", r.place[:])
	return err == nil && n > 0 && n < len(r.place) && r.place[0] == '/' && string(r.place[1:n]) == dir.path
}

// keep takes over a directory's descriptor.
func (r *recentDirectories) keep(dir *file) {
	if r.count < len(r.dirs) {
		r.count++
	} else {
		oldest := &r.dirs[r.count-1]
		oldest.entry.Close()
		oldest.kept = false
		oldest.close()
	}
	dir.kept = true
	r.putFirst(recentDirectory{*dir, NoFD}, r.count-1)
}

// putFirst makes room at the front by overwriting the i'th directory.
func (r *recentDirectories) putFirst(dir recentDirectory, i int) {
	copy(r.dirs[1:], r.dirs[:i])
	r.dirs[0] = dir
}
