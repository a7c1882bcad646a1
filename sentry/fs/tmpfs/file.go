package tmpfs

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A File is an open regular file.
type File struct {
	vfs.AlwaysReady
	node  *Node
	flags vfs.OpenFlags
}

// Open implements vfs.Inode.
func (n *Node) Open(_ vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if err := n.Pin(); err != nil {
		return nil, err
	}
	return n.Borrow(flags), nil
}

// Borrow returns a File that needs no Close, for a caller that has pinned the Node.
func (n *Node) Borrow(flags vfs.OpenFlags) *File { return &File{node: n, flags: flags} }

// Close implements vfs.FileOps.
func (f *File) Close() { f.node.Unpin() }

// ReadAt implements vfs.RandomAccess.
func (f *File) ReadAt(_ vfs.Caller, dst []byte, offset int64) (int, error) {
	f.node.mu.RLock()
	defer f.node.mu.RUnlock()
	return f.node.data.read(dst, offset)
}

// WriteAt implements vfs.RandomAccess.
func (f *File) WriteAt(_ vfs.Caller, src []byte, offset int64) (int, error) {
	f.node.mu.Lock()
	defer f.node.mu.Unlock()
	return f.node.write(src, offset)
}

// Append implements vfs.Appender.
func (f *File) Append(_ vfs.Caller, src []byte) (int, int64, error) {
	f.node.mu.Lock()
	defer f.node.mu.Unlock()
	n, err := f.node.write(src, f.node.data.size)
	return n, f.node.data.size, err
}

func (n *Node) write(src []byte, offset int64) (int, error) {
	if len(src) == 0 {
		return 0, nil
	}
	done, err := n.data.write(src, offset)
	if done > 0 {
		n.modified()
	}
	return done, err
}

// SeekTo implements vfs.Seeker.
func (f *File) SeekTo(_ vfs.Caller, current, offset int64, whence vfs.Whence) (int64, error) {
	f.node.mu.RLock()
	defer f.node.mu.RUnlock()
	if whence == unix.SEEK_DATA || whence == unix.SEEK_HOLE {
		return f.node.data.seek(offset, whence)
	}
	return whence.Resolve(current, offset, f.node.data.size)
}

// ResidentPages implements vfs.Resident.
func (f *File) ResidentPages(first, last int64) (count int64) {
	f.node.mu.RLock()
	defer f.node.mu.RUnlock()
	for page := first / pageSize; page <= last/pageSize; {
		start, err := f.node.data.seek(page*pageSize, unix.SEEK_DATA)
		if err != nil || start/pageSize > last/pageSize {
			break
		}
		end, err := f.node.data.seek(start, unix.SEEK_HOLE)
		if err != nil || end <= start {
			break
		}
		page = min(pagesIn(end), last/pageSize+1)
		count += page - start/pageSize
	}
	return count
}

// Allocate implements vfs.Allocator.
func (f *File) Allocate(_ vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	if length > math.MaxInt64-pageSize-offset {
		return unix.EFBIG
	}
	n, end := f.node, offset+length
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	switch mode {
	case unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE:
		err = n.data.punch(offset, end)
	case 0, unix.FALLOC_FL_KEEP_SIZE:
		if end > n.data.size && n.seals&unix.F_SEAL_GROW != 0 {
			return unix.EPERM
		}
		if err = n.data.allocate(offset, end); err == nil && mode == 0 && end > n.data.size {
			err = n.data.truncate(end)
		}
	default:
		return unix.EOPNOTSUPP
	}
	if err == nil {
		n.modified()
	}
	return err
}

// Backing implements vfs.Mappable.
func (f *File) Backing(_ vfs.Caller, shared bool) (platform.HostFD, error) {
	f.node.mu.Lock()
	defer f.node.mu.Unlock()
	return f.node.data.backing(shared && !f.flags.Writable())
}

// Fill gives an adopted file the first size bytes of src, and leaves its
// timestamps alone. Holes stay holes. On an error the file is empty.
func (n *Node) Fill(c vfs.Caller, src vfs.RandomAccess, size int64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.freed {
		return nil
	}
	err := n.data.fill(c, src, size)
	if err != nil {
		n.data.free()
		n.data.size = 0
	}
	return err
}

func (c *contents) fill(caller vfs.Caller, src vfs.RandomAccess, size int64) error {
	buffer := make([]byte, min(size, 256<<10))
	offset := int64(0)
	for offset < size {
		if seeker, ok := src.(vfs.Seeker); ok && size > int64(len(buffer)) {
			if next, err := seeker.SeekTo(caller, 0, offset, unix.SEEK_DATA); err == nil {
				offset = min(next, size)
			} else if err == unix.ENXIO {
				offset = size
			}
		}
		got, err := src.ReadAt(caller, buffer[:min(int64(len(buffer)), size-offset)], offset)
		if err != nil {
			return err
		}
		if got == 0 {
			break
		}
		if n, err := c.write(buffer[:got], offset); err != nil {
			return err
		} else if n < got {
			return unix.ENOSPC
		}
		offset += int64(got)
	}
	return c.truncate(offset)
}
