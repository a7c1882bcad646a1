package overlay

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// copyUp gives the node attributes of its own, and a lasting place in the tree.
func (n *node) copyUp(c vfs.Caller) (*tmpfs.Node, error) {
	if upper := n.upper.Load(); upper != nil {
		return upper, nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if upper := n.upper.Load(); upper != nil {
		return upper, nil
	}
	stat, err := n.lower.Stat(c)
	if err != nil {
		return nil, err
	}
	n.fs.mu.Lock()
	parent, name := n.parent, n.name
	n.fs.mu.Unlock()
	// The name may have left the lower directory while the file was open.
	named := parent != nil && parent.lowerHas(c, name, n.lower)
	if named {
		if _, err := parent.copyUp(c); err != nil {
			return nil, err
		}
	}
	if n.fs.disk != nil && named {
		if err := n.keepOnDisk(c, parent, name, &stat); err != nil {
			return nil, err
		}
		named = n.stored != nil
	}
	n.dev, n.number = stat.Dev, stat.Ino
	upper := n.fs.upper.Adopt(stat)
	for range n.users {
		_ = upper.Pin() // nothing can have freed it yet
	}
	if !stat.Mode.IsDir() && stat.Nlink > 1 && n.fs.disk == nil {
		n.fs.mu.Lock()
		n.fs.linked[n] = struct{}{}
		n.fs.mu.Unlock()
	}
	n.upper.Store(upper)
	if named {
		parent.keep(name, n.self)
	}
	return upper, nil
}

// copyData copies up at most limit bytes of a regular file. from is the lower
// file if the caller has it open.
func (n *node) copyData(c vfs.Caller, from vfs.FileOps, limit int64) (*tmpfs.Node, error) {
	upper, err := n.copyUp(c)
	if err != nil || n.ownData.Load() {
		return upper, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ownData.Load() {
		return upper, nil
	}
	if limit > 0 && from == nil {
		if from, err = n.lowerNow().Open(c, unix.O_RDONLY); err != nil {
			return nil, err
		}
		defer from.Close()
	}
	if n.stored != nil {
		if err := n.copyToDisk(c, from, limit); err != nil {
			return nil, err
		}
	} else if limit > 0 {
		stat, err := n.lower.Stat(c)
		if err != nil {
			return nil, err
		}
		data, ok := from.(vfs.RandomAccess)
		if !ok {
			return nil, unix.EINVAL
		}
		if err := upper.Fill(c, data, min(stat.Size, limit)); err != nil {
			return nil, err
		}
	}
	n.ownData.Store(true)
	return upper, nil
}

// smallFile is the size up to which data is copied before anything writes to it.
const smallFile = 16 << 20

// copyIfSmall is copyData for a caller that can do without.
func (n *node) copyIfSmall(c vfs.Caller, from vfs.FileOps) {
	if n.ownData.Load() || !n.Access().Mode.IsRegular() {
		return
	}
	if stat, err := n.Stat(c); err == nil && stat.Size <= smallFile {
		_, _ = n.copyData(c, from, math.MaxInt64)
	}
}

func (n *node) copyXattrs(c vfs.Caller) (*tmpfs.Node, error) {
	if n.fs.disk != nil {
		return nil, unix.EOPNOTSUPP
	}
	upper, err := n.copyUp(c)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ownXattrs.Load() {
		return upper, nil
	}
	names, err := n.ListXattrs(c)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		value, err := n.GetXattr(c, name)
		if err == nil {
			err = upper.SetXattr(c, name, value, 0)
		}
		if err != nil && !errors.Is(err, unix.ENODATA) {
			return nil, err
		}
	}
	n.ownXattrs.Store(true)
	return upper, nil
}
