package vfs

import (
	"io"

	"golang.org/x/sys/unix"
)

// maxListed bounds the entries in all snapshots together, which a guest could
// otherwise multiply by opening one big directory many times.
const maxListed = 4 << 20

// An openDirectory reads from a snapshot. Its file's offset is an index in that.
type openDirectory struct {
	AlwaysReady
	vfs     *VFS
	entries []DirEntry // under File.position; nil until read
}

func (d *openDirectory) Close() {
	d.vfs.listed.Add(-int64(len(d.entries)))
	d.entries = nil
}

func (d *openDirectory) replace(entries []DirEntry) error {
	growth := int64(len(entries) - len(d.entries))
	if d.vfs.listed.Add(growth) > maxListed {
		d.vfs.listed.Add(-growth)
		return unix.ENOMEM
	}
	d.entries = entries
	return nil
}

func (d *openDirectory) SeekTo(_ Caller, current, offset int64, whence Whence) (int64, error) {
	if whence == io.SeekCurrent {
		offset += current
	}
	if offset < 0 || whence > io.SeekCurrent {
		return 0, unix.EINVAL
	}
	return offset, nil
}

// ReadDir shows take the entries from the file's offset on, "." and ".." among
// them, and moves the offset past as many as it returns. The entry after
// entries[i] is at offset+i+1.
func (f *File) ReadDir(c Caller, take func(entries []DirEntry, offset int64) (int, error)) error {
	d, ok := f.ops.(*openDirectory)
	if !ok {
		return unix.ENOTDIR
	}
	if f.at.node.fate.Load() == removed {
		return unix.ENOENT
	}
	f.position.Lock()
	defer f.position.Unlock()
	if d.entries == nil || f.offset == 0 {
		entries, err := f.at.list(c)
		if err == nil {
			err = d.replace(entries)
		}
		if err != nil {
			return err
		}
	}
	n, err := take(d.entries[min(f.offset, int64(len(d.entries))):], f.offset)
	f.offset += int64(n)
	f.accessed()
	f.notify(unix.IN_ACCESS)
	return err
}

func (l Location) list(c Caller) ([]DirEntry, error) {
	if r := l.mount.tree.refresher; r != nil {
		r.Refresh()
	}
	l.node.changing.RLock()
	defer l.node.changing.RUnlock()
	names, err := l.node.dir.List(c)
	if err != nil {
		return nil, err
	}
	self, err := l.Inode().Stat(c)
	if err != nil {
		return nil, err
	}
	above := self
	if parent := l.node.parent(); parent != nil {
		if above, err = parent.inode.Stat(c); err != nil {
			return nil, err
		}
	}
	entries := make([]DirEntry, 0, 2+len(names))
	entries = append(entries, DirEntry{".", self.Ino, unix.S_IFDIR}, DirEntry{"..", above.Ino, unix.S_IFDIR})
	return append(entries, names...), nil
}
