package gofer

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

func now() unix.Timespec { return unix.NsecToTimespec(time.Now().UnixNano()) }

// keep makes a node of the host's file at a place, and records what that file is.
func (w *workspace) keep(c *call, at ledger.Place, expected ledger.Attr) error {
	if err := w.tree.CheckPlace(at); err != nil {
		return err
	} else if w.tree.Full() {
		return unix.ENOSPC
	}
	f, err := w.export.resolve(w.tree.PathOf(at), Identity{})
	if err != nil {
		return err
	}
	defer f.close()
	r := ledger.Record{Op: ledger.Add, Node: w.tree.NextID(), At: at, Attr: w.attrOf(&f.stat), Base: ledger.BaseOf(&f.stat)}
	mode := r.Attr.Mode
	if mode.Type() != expected.Mode.Type() || r.Attr.Ino != expected.Ino {
		return unix.ESTALE
	}
	r.OnHost = mode.IsDir() || mode.IsRegular()
	if !mode.IsDir() && f.stat.Nlink > 1 {
		r.Attr.Ino = 0 // The host's other names for it keep the number.
	}
	switch {
	case mode.IsSymlink():
		if r.Target, err = readlink(f.fd, ""); err != nil {
			return err
		}
		r.Base.Content = r.Target
	case mode.IsRegular():
		if fd, err := unix.Openat(unix.AT_FDCWD, f.link(), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
			r.Base.Content = ledger.Digest(fd, r.Base.Size)
			unix.Close(fd)
		}
	}
	if err := w.tree.Check(&r); err != nil {
		return err
	}
	_ = w.writer.Reserve() // This may be the start of a removal, which is what the room is kept for.
	if err := w.commit(&r); err != nil {
		return err
	}
	return w.describe(c, w.tree.Node(r.Node))
}

// checkRoom precedes a change that takes room.
func (w *workspace) checkRoom() error {
	if w.tree.Full() {
		return unix.ENOSPC
	}
	return w.writer.Reserve()
}

// create makes a file's contents before its record, so a crash leaves at most a stray file.
func (w *workspace) create(c *call, at ledger.Place, attr ledger.Attr, target string) error {
	r := ledger.Record{Op: ledger.Add, Node: w.tree.NextID(), At: at, Time: now(), Attr: attr, Target: target}
	r.Attr.Atime, r.Attr.Mtime, r.Attr.Ctime = r.Time, r.Time, r.Time
	r.Attr.UID, r.Attr.GID = w.export.standIn.exchange(attr.UID, attr.GID)
	if at.Dir == 0 {
		r.At.Name = ""
	}
	err := w.tree.Check(&r)
	if err == nil && at.Dir != 0 {
		err = w.mayAdd(creationVerb(attr.Mode), at, attr.Mode)
	}
	if err == nil {
		err = w.checkRoom()
	}
	if err != nil {
		return err
	}
	if attr.Mode.IsRegular() {
		fd, err := w.newData(r.Node)
		if err != nil {
			return err
		} else if action(c.Flags) == actCreateOpen {
			c.replyFD = fd
		} else {
			fd.Close()
		}
	}
	if err := w.commit(&r); err != nil {
		_ = w.dropData(r.Node)
		return err
	}
	if at.Dir != 0 {
		w.report(creationVerb(attr.Mode), w.tree.PathOf(at), "")
	}
	return w.describe(c, w.tree.Node(r.Node))
}

// changeNames makes a Link, Remove, Rename or Exchange.
func (w *workspace) changeNames(r ledger.Record) error {
	if r.Op != ledger.Link && r.Op != ledger.Remove && r.Op != ledger.Rename && r.Op != ledger.Exchange {
		return unix.EINVAL
	}
	if r.Op != ledger.Link {
		r.Node = 0
	}
	err := w.tree.Check(&r)
	if err != nil {
		return err
	}
	verb, path, to := "remove", w.tree.PathOf(r.At), ""
	switch r.Op {
	case ledger.Link:
		var n *ledger.Node
		if n, err = w.node(r.Node); err != nil {
			return err
		}
		if err = w.mayAdd("link", r.At, n.Mode); err == nil {
			err = w.checkRoom()
		}
		if verb = "create"; n.Links() != 0 {
			verb, path, to = "link", n.Path(), path
		}
	case ledger.Remove:
		err = w.mayLeave(verb, w.tree.At(r.At), path, unix.ENOTEMPTY)
	default:
		verb, to = "rename", w.tree.PathOf(r.To)
		err = w.mayMove(w.tree.At(r.At), path, to)
		if other := w.tree.At(r.To); err == nil && r.Op == ledger.Exchange {
			err = w.mayMove(other, to, path)
		} else if err == nil && other != nil {
			err = w.mayLeave(verb, other, to, unix.ENOTEMPTY)
		} else if err == nil {
			err = w.mayCover(verb, r.To)
		}
	}
	if err == nil {
		err = w.commit(&r)
	}
	if err != nil {
		return err
	}
	if w.report(verb, path, to); r.Op == ledger.Exchange {
		w.report(verb, to, path)
	}
	return nil
}
