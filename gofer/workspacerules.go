package gofer

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// A workspace keeps its export's rules at the paths that the guest sees, which are those
// that apply will change on the host.

func (w *workspace) place(path string, mode ledger.Mode) policy.Place {
	return w.export.top.Walk(path, mode.IsDir())
}

// hides reports whether a file that an earlier run left is at a path that is now hidden.
func (w *workspace) hides(n *ledger.Node) bool {
	for path := range n.Paths() {
		if w.place(path, n.Mode).Denied() != "" {
			return true
		}
	}
	return false
}

func (w *workspace) refuse(verb, path string, reason audit.Reason) error {
	if reason == "" {
		return nil
	}
	w.export.reportDenial(verb, path, reason)
	return unix.EACCES
}

// admit checks that a file may come to be at a path.
func (w *workspace) admit(verb, path string, mode ledger.Mode) error {
	return w.refuse(verb, path, barrier(w.place(path, mode), uint32(mode.Type())))
}

// mayAdd checks a free name for a file.
func (w *workspace) mayAdd(verb string, at ledger.Place, mode ledger.Mode) error {
	if err := w.admit(verb, w.tree.PathOf(at), mode); err != nil {
		return err
	}
	return w.mayCover(verb, at)
}

// mayCover refuses a name that only seems free. The host's file there can be hidden for
// more than its name: it is a socket, a link to a hidden file, or a .env that is no folder.
func (w *workspace) mayCover(verb string, at ledger.Place) error {
	parent := w.tree.Node(at.Dir)
	if !w.export.ruled || !parent.OnHost {
		return nil
	}
	dir, err := w.export.resolve(parent.Path(), Identity{})
	if err != nil {
		return nil // The host has no such folder to show.
	}
	defer dir.close()
	return w.refuseHosts(verb, &dir, at.Name)
}

// refuseHosts fails if the host's directory has a hidden file of that name.
func (w *workspace) refuseHosts(verb string, dir *file, name string) error {
	var st unix.Statx_t
	if unix.Statx(int(dir.fd), name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, statxMask, &st) != nil {
		return nil
	}
	return w.refuse(verb, join(dir.path, name), w.export.judge(dir.place, name, &st).Denied())
}

// mayMove checks a file and all that is beneath it, at both ends.
func (w *workspace) mayMove(moved *ledger.Node, from, to string) error {
	for path, n := range moved.Walk(from) {
		if err := w.mayLeave("rename", n, path, unix.EBUSY); err != nil {
			return err
		} else if err := w.admit("rename", to+path[len(from):], n.Mode); err != nil {
			return err
		}
	}
	return nil
}

// mayLeave checks that a node can give up a path. If the host has files beneath it that
// the guest has not taken over, hidden ones above all, the error is occupied.
func (w *workspace) mayLeave(verb string, n *ledger.Node, path string, occupied unix.Errno) error {
	if err := w.refuse(verb, path, w.place(path, n.Mode).Denied()); err != nil || !n.OnHost || !n.IsDir() {
		return err
	}
	dir, err := w.export.resolve(path, Identity{})
	if err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.close()
	fd, err := dir.openDirectory()
	if err == unix.ENOTDIR {
		return nil
	} else if err != nil {
		return err
	}
	defer fd.Close()
	covered, buffer := w.tree.Covered(path), make([]byte, 8<<10)
	for {
		length, err := unix.Getdents(int(fd), buffer)
		if length <= 0 {
			return err
		}
		_, _, names := unix.ParseDirent(buffer[:length], -1, nil)
		for _, name := range names {
			if covered[name].Mode != 0 || n.Entries[name] != nil {
				continue
			}
			_ = w.refuseHosts(verb, &dir, name) // This tells the user, if it is hidden.
			return occupied
		}
	}
}

// report tells of a change under its paths on the host. to may be empty.
func (w *workspace) report(verb, path, to string) {
	if w.reporter == nil || !w.reporter.All {
		return
	}
	event := audit.Event{Kind: audit.File, Op: verb, Path: w.export.onHost(path)}
	if to != "" {
		event.To = w.export.onHost(to)
	}
	w.reporter.Report(event)
}

// reportAltered tells of a change to a file under each of its names.
func (w *workspace) reportAltered(verb string, n *ledger.Node) {
	for path := range n.Paths() {
		w.report(verb, path, "")
	}
}

func creationVerb(mode ledger.Mode) string {
	switch {
	case mode.IsDir():
		return "mkdir"
	case mode.IsSymlink():
		return "symlink"
	}
	return "create"
}
