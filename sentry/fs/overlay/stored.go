package overlay

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A shared mapping that may not write needs a descriptor that may not either.
const (
	readOnly = iota
	writable
)

// stored is a node's part of a Disk.
type stored struct {
	id       ledger.ID
	released bool // under node.mu

	// offset is held while a descriptor's offset matters.
	offset sync.Mutex

	mu sync.Mutex

	// data is a regular file's own, and is open only while the node has users.
	data [2]diskData

	// These are the data's. They hold while there is no descriptor that could change them.
	size, blocks int64
	mtime, ctime vfs.Time
}

func newStored(item *gofer.Item) *stored {
	s := &stored{id: item.ID}
	for i := range s.data {
		s.data[i].Contents = goferfs.Contents{FD: gofer.NoFD, Offset: &s.offset}
	}
	s.learn(item)
	return s
}

func (s *stored) learn(item *gofer.Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size, s.blocks, s.mtime, s.ctime = item.Size, item.Blocks, item.Mtime, item.Written
}

// refresh reads the data's attributes if they can have changed. The caller holds mu.
func (s *stored) refresh() {
	var st unix.Stat_t
	if fd := s.data[writable].FD; fd != gofer.NoFD && unix.Fstat(int(fd), &st) == nil {
		s.size, s.blocks, s.mtime, s.ctime = st.Size, st.Blocks, st.Mtim, st.Ctim
	}
}

// describe gives stat the attributes of the data.
func (s *stored) describe(stat *vfs.Stat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	stat.Size, stat.Blocks, stat.Mtime, stat.Ctime = s.size, s.blocks, s.mtime, later(stat.Ctime, s.ctime)
}

// open returns the data, which stays open while the node is pinned.
func (s *stored) open(disk *Disk, write bool) (*diskData, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data := &s.data[readOnly]
	if write {
		data = &s.data[writable]
	}
	if data.FD == gofer.NoFD {
		if !disk.Budget.TakeDescriptor() {
			return nil, unix.ENFILE
		}
		fd, err := disk.Open(s.id, write)
		if err != nil {
			disk.Budget.ReturnDescriptor()
			return nil, err
		}
		data.FD = fd
	}
	return data, nil
}

// idle lets go of what a node without users does not need. The caller holds n.mu.
func (n *node) idle() {
	s := n.stored
	if s == nil || n.users > 0 {
		return
	}
	s.mu.Lock()
	s.refresh()
	for i := range s.data {
		if data := &s.data[i]; data.FD != gofer.NoFD {
			data.FD.Close()
			data.FD = gofer.NoFD
			n.fs.disk.Budget.ReturnDescriptor()
		}
	}
	s.mu.Unlock()
	if stat, _ := n.upper.Load().Stat(nil); stat.Nlink == 0 && !s.released && !n.fs.unmounted.Load() {
		s.released = true
		_ = n.fs.disk.Release(s.id) // The next run frees what this one could not.
		n.fs.mu.Lock()
		delete(n.fs.restored, s.id)
		n.fs.mu.Unlock()
	}
}

// copyToDisk copies at most limit bytes of the lower file, which is nil if that is 0.
// The caller holds mu.
func (n *node) copyToDisk(c vfs.Caller, from vfs.FileOps, limit int64) error {
	source := gofer.NoFD
	if limit > 0 {
		lower, ok := from.(vfs.Mappable)
		if !ok {
			return unix.EINVAL
		}
		fd, err := lower.Backing(c, false)
		if err != nil {
			return err
		}
		source = gofer.FD(fd)
	}
	item, err := n.fs.disk.Copy(n.stored.id, source, limit)
	if err == nil {
		n.stored.learn(&item)
	}
	return err
}

func (n *node) truncateOnDisk(size int64) error {
	if n.Pin() != nil {
		return nil // A truncation that lost a race with the file's end is as if it had won.
	}
	defer n.Unpin()
	data, err := n.stored.open(n.fs.disk, true)
	if err != nil {
		return err
	}
	return data.Truncate(size)
}

// diskData is the contents of a stored file.
type diskData struct{ goferfs.Contents }

func (d diskData) Backing(vfs.Caller, bool) (platform.HostFD, error) {
	return platform.HostFD(d.FD), nil
}
