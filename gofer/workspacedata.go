package gofer

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/filecopy"
)

// newData makes an empty file for a node's contents.
func (w *workspace) newData(id ledger.ID) (FD, error) {
	fd, err := unix.Openat(int(w.data), id.DataName(), unix.O_RDWR|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	return FD(fd), err
}

func (w *workspace) dropData(id ledger.ID) error {
	return unix.Unlinkat(int(w.data), id.DataName(), 0)
}

func (w *workspace) openData(c *call, n *ledger.Node, access int) error {
	if !n.HasData() {
		return unix.EINVAL
	}
	fd, err := unix.Openat(int(w.data), n.ID.DataName(), access|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT {
		return unix.EIO
	}
	if c.replyFD = FD(fd); err == nil && access != unix.O_RDONLY {
		w.reportAltered("write", n)
	}
	return err
}

func (w *workspace) release(n *ledger.Node) error {
	if w.copying[n.ID] || !w.tree.Release(n) {
		return unix.EBUSY
	} else if n.HasData() {
		return w.dropData(n.ID)
	}
	return nil
}

// copyUp gives a node at most limit bytes of a file as its contents. They count only
// from their record on, so a crash or a full disk leaves the node as it was.
func (w *workspace) copyUp(c *call, id ledger.ID, source FD, limit int64) error {
	var from file
	if source != NoFD {
		var err error
		if from, err = c.recognise(source); err != nil {
			return err
		}
	}
	record, size := ledger.Record{Op: ledger.Copied, Node: id}, max(0, min(limit, int64(from.stat.Size)))

	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.node(id)
	if err == nil {
		err = w.tree.Check(&record)
	}
	if err == nil && w.copying[id] {
		err = unix.EBUSY
	}
	if err == nil && size != 0 {
		err = w.checkRoom()
	}
	if err != nil {
		return err
	}
	w.copying[id] = true
	mtime := n.Mtime
	w.mu.Unlock()
	err = w.fill(id, source, size, mtime)
	w.mu.Lock()
	delete(w.copying, id)
	if err == nil {
		err = w.commit(&record)
	}
	if err != nil {
		_ = w.dropData(id)
		return err
	}
	if base := w.tree.Base(n.Path()); size != base.Size || size != 0 && from.stat.Ino != base.Ino {
		w.reportAltered("write", n)
	}
	return w.describe(c, n)
}

func (w *workspace) fill(id ledger.ID, source FD, size int64, mtime unix.Timespec) error {
	fd, err := w.newData(id)
	if err != nil {
		return err
	}
	defer fd.Close()
	if err := filecopy.Copy(int(fd), int(source), size); err != nil {
		return err
	}
	_, err = w.stamp(id.DataName(), mtime)
	return err
}

// stamp sets the modification time of a name in data, and returns what the host made of it.
func (w *workspace) stamp(name string, mtime unix.Timespec) (unix.Timespec, error) {
	var st unix.Statx_t
	err := unix.UtimesNanoAt(int(w.data), name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, mtime}, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = unix.Statx(int(w.data), name, unix.AT_SYMLINK_NOFOLLOW, statxMask, &st)
	}
	return ledger.TimeOf(st.Mtime), err
}

// setStat changes anything but the size.
func (w *workspace) setStat(c *call, n *ledger.Node, change Change) (err error) {
	has := func(bits ChangeMask) bool { return change.Mask&bits != 0 }
	r := ledger.Record{Op: ledger.SetAttr, Node: n.ID, Attr: n.Attr}
	a := &r.Attr
	a.Ctime = now()
	if has(ChangeMode) {
		a.Mode = a.Mode.Type() | ledger.Mode(change.Mode&0o7777)
	}
	uid, gid := w.export.standIn.exchange(change.UID, change.GID)
	if has(ChangeUID) {
		a.UID = uid
	}
	if has(ChangeGID) {
		a.GID = gid
	}
	if has(ChangeAtime) {
		if a.Atime = change.Atime; a.Atime.Nsec == unix.UTIME_NOW {
			a.Atime = a.Ctime
		}
	}
	switch {
	case !has(ChangeMtime):
	case n.HasData():
		a.Mtime, err = w.stamp(n.ID.DataName(), change.Mtime)
	case change.Mtime.Nsec == unix.UTIME_NOW:
		// Only the host's own clock for files puts this in order with the writes around it.
		a.Mtime, err = w.stamp(".", change.Mtime)
	default:
		a.Mtime = change.Mtime
	}
	if has(ChangeAtime) && has(ChangeMtime) && change.Atime == change.Mtime {
		a.Atime = a.Mtime
	}
	if err == nil {
		_ = w.writer.Reserve() // A folder may have to be made writable before it can be emptied.
		err = w.commit(&r)
	}
	if err != nil {
		return err
	}
	w.reportAltered("setattr", n)
	return w.describe(c, n)
}
