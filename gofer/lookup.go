package gofer

import (
	"encoding/binary"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// maxNode is the most that one entry with its Node adds to a reply.
const maxNode = unix.PathMax + 1024

func (f *file) attr(traits Traits) Attr {
	st := &f.stat
	timespec := func(t unix.StatxTimestamp) unix.Timespec { return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)} }
	mode := uint32(st.Mode)
	if f.is(unix.S_IFSOCK) && f.export.hidesSockets {
		mode &^= guestsSocket
	}
	attr := Attr{
		Identity: f.identity(),
		Rdev:     unix.Mkdev(st.Rdev_major, st.Rdev_minor),
		Size:     int64(st.Size), Blocks: int64(st.Blocks),
		Atime: timespec(st.Atime), Mtime: timespec(st.Mtime), Ctime: timespec(st.Ctime),
		Mode: mode, Nlink: st.Nlink,
		Traits: traits, Adopted: f.adopted,
	}
	attr.UID, attr.GID = f.export.standIn.shown(st)
	if e, found := f.entry(); found {
		attr.applyEntry(&e)
	}
	return attr
}

func readlink(dir FD, name string) (string, error) {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(dir), name, target[:])
	return string(target[:max(n, 0)]), err
}

// describe adds a file's Node to the reply. It watches a directory if it can.
func (c *call) describe(f *file) error {
	traits, err := c.traits(f)
	if err != nil {
		return err
	}
	node := Node{Attr: f.attr(traits)}
	switch {
	case f.is(unix.S_IFLNK):
		node.Target, err = readlink(f.fd, "")
	case f.is(unix.S_IFDIR) && node.Traits&Local != 0 && !f.withholds(unix.S_IROTH):
		// Attributes from before the watch could miss a change.
		watch := c.watches.add(f)
		err = f.restat()
		node.Attr = f.attr(traits)
		node.Watch = watch
	}
	if err != nil {
		return err
	}
	c.reply = appendNode(c.reply, &node)
	return nil
}

// describeChanged is describe for a file that the request has changed.
func (c *call) describeChanged(f *file) error {
	if err := f.restat(); err != nil {
		return err
	}
	return c.describe(f)
}

// walk replies with a status for each name in turn, and a Node if that is zero.
// It stops after a failure or a file that is not a directory.
func (c *call) walk() error {
	if !c.file.is(unix.S_IFDIR) {
		return unix.ENOTDIR
	}
	if !validPath(c.Name) {
		return unix.EINVAL
	}
	at := c.file
	for name := range strings.SplitSeq(c.Name, "/") {
		start := len(c.reply)
		c.reply = appendFixed(c.reply, new(status))
		next, err := at.descend(name)
		if err == nil {
			if at.fd != c.file.fd {
				at.close()
			}
			at = next
			err = c.describe(&at)
		}
		if errno, failed := err.(unix.Errno); failed {
			c.reply = appendFixed(c.reply[:start], &errno)
		}
		if err != nil || !at.is(unix.S_IFDIR) || len(c.reply) > maxMessage-maxNode {
			break
		}
	}
	if at.fd != c.file.fd {
		at.close()
	}
	return nil
}

func (f *file) openDirectory() (FD, error) {
	if !f.is(unix.S_IFDIR) {
		return NoFD, unix.ENOTDIR
	}
	if f.withholds(unix.S_IROTH | unix.S_IXOTH) {
		return NoFD, unix.EACCES
	}
	fd, err := unix.Openat(unix.AT_FDCWD, f.link(), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return FD(fd), err
}

// list replies with entries until the message is full. A nameless entry with no
// cursor marks the directory's end.
func (c *call) list() error {
	fd, err := c.file.openDirectory()
	if err != nil {
		return err
	}
	defer fd.Close()
	if c.withheld = false; c.Cursor != 0 {
		if _, err := unix.Seek(int(fd), int64(c.Cursor), io.SeekStart); err != nil {
			return err
		}
	}
	for {
		n, err := unix.Getdents(int(fd), c.scratch[:16<<10])
		if err != nil {
			return err
		}
		if n == 0 {
			c.reply = appendString(appendFixed(c.reply, &listed{}), "")
			return nil
		}
		// Each record is a struct linux_dirent64.
		for records := c.scratch[:n]; len(records) != 0; records = records[binary.LittleEndian.Uint16(records[16:]):] {
			if len(c.reply) > maxMessage-maxNode {
				return nil
			}
			c.addEntry(unix.ByteSliceToString(records[19:]), listed{
				Ino:  binary.LittleEndian.Uint64(records),
				Next: Cursor(binary.LittleEndian.Uint64(records[8:])),
				Type: uint32(records[18]) << 12,
			})
		}
	}
}

// addEntry adds a name in the request's directory to the reply, unless it is
// hidden. It watches no directory, since a listing may hold thousands.
func (c *call) addEntry(name string, entry listed) {
	dir, e := &c.file, c.file.export
	if name == "." || name == ".." {
		return
	}
	child, wantNode := file{export: e}, c.Flags != 0
	known := false
	if wantNode || entry.Type == 0 || len(e.hiddenFiles) != 0 || e.hidesSockets && entry.Type == unix.S_IFSOCK {
		err := unix.Statx(int(dir.fd), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, statxMask, &child.stat)
		if known = err == nil; known {
			entry.Type = uint32(child.stat.Mode & unix.S_IFMT)
		} else if err == unix.ENOENT {
			return
		}
	}
	if !known {
		child.stat = unix.Statx_t{Mode: uint16(entry.Type)}
	}
	if e.ruled && !e.judge(dir.place, name, &child.stat).Visible() {
		if !c.withheld {
			c.withheld = true
			c.reply = appendString(appendFixed(c.reply, &listed{Withheld: true, Next: entry.Next}), "")
		}
		return
	}
	if e.inventory != nil {
		child.path = join(dir.path, name)
		if inImage, found := child.entry(); found {
			entry.Type = inImage.Mode & unix.S_IFMT
		}
	}
	var node Node
	if known && wantNode && child.stat.Mnt_id == dir.stat.Mnt_id {
		traits, err := c.traits(dir)
		if err == nil && child.is(unix.S_IFLNK) {
			node.Target, err = readlink(dir.fd, name)
		}
		node.Attr, entry.HasNode = child.attr(traits), err == nil
	}
	c.reply = appendString(appendFixed(c.reply, &entry), name)
	if entry.HasNode {
		c.reply = appendNode(c.reply, &node)
	}
}

// open has seen the file's type through a descriptor that did not open it, so no
// driver and no FIFO's other end learns of the attempt.
func (c *call) open(f *file) error {
	if c.Flags != unix.O_RDONLY && c.Flags != unix.O_WRONLY && c.Flags != unix.O_RDWR {
		return unix.EINVAL
	}
	traits, err := c.traits(f)
	if err != nil {
		return err
	}
	if !f.is(unix.S_IFREG) || traits&procfs != 0 || f.withholds(unix.S_IROTH) {
		return unix.EACCES
	}
	if err = c.mayUse(f); err == nil && c.Flags != unix.O_RDONLY {
		err = c.mayAlter(f)
	}
	if err != nil {
		return err
	}
	fd, err := unix.Openat(unix.AT_FDCWD, f.link(), int(c.Flags)|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.replyFD = FD(fd)
	// Only a copy-up changes attributes.
	if c.Flags == unix.O_RDONLY || traits&(Local|Layered) == Local {
		return c.describe(f)
	}
	return c.describeChanged(f)
}

func (c *call) openAt() error {
	if !c.file.is(unix.S_IFDIR) || !validName(c.Name) {
		return unix.EINVAL
	}
	f, err := c.file.descend(c.Name)
	if err != nil {
		return err
	}
	defer f.close()
	return c.open(&f)
}

// reopenReadOnly gives the Sentry nothing that fd does not already give it.
func (c *call) reopenReadOnly(fd FD) error {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil {
		return err
	}
	f := file{fd: fd}
	if err := f.restat(); err != nil {
		return err
	}
	if !f.is(unix.S_IFREG) || f.stat.Nlink != 0 || flags&(unix.O_ACCMODE|unix.O_PATH) != unix.O_RDWR {
		return unix.EPERM
	}
	reopened, err := unix.Openat(unix.AT_FDCWD, f.link(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	c.replyFD = FD(reopened)
	return err
}

func (c *call) statFS() error {
	var fs unix.Statfs_t
	err := unix.Fstatfs(int(c.file.fd), &fs)
	c.reply = appendFixed(c.reply, &fs)
	return err
}

func (c *call) syncFS() error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(c.file.fd), &fs); err != nil || fs.Flags&unix.ST_RDONLY != 0 {
		return err
	}
	if !c.file.is(unix.S_IFDIR) && !c.file.is(unix.S_IFREG) {
		return unix.EINVAL
	}
	fd, err := unix.Openat(unix.AT_FDCWD, c.file.link(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Syncfs(fd)
}

func (c *call) sync() error {
	fd, err := c.file.openDirectory()
	if err != nil {
		return err
	}
	defer fd.Close()
	return unix.Fsync(int(fd))
}
