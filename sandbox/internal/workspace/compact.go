package workspace

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

// slack is how many needless records a ledger may have besides one for each that counts.
const slack = 1000

// tidy precedes a run. It takes time in proportion to the ledger.
func (w *Workspace) tidy() error {
	h, err := w.openHost()
	if err != nil {
		return err
	}
	defer h.close()
	if h.unfinished.found {
		r := w.review(h)
		return r.finish(r.byPath)
	}
	w.sweep()
	if forgot := w.forgetOutdated(h); !forgot && w.log.Count <= 2*w.log.Size()+slack {
		return nil
	}
	// On a full disk the guest must still get in, to remove something.
	if err := w.rewrite(); !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		return err
	}
	return nil
}

// forgetOutdated shows the guest the host's new version of each file that it only
// touched, or copied to no effect. It reports whether there was any.
func (w *Workspace) forgetOutdated(h *host) (forgot bool) {
	var covered []string
	for path := range w.log.Bases() {
		covered = append(covered, path)
	}
	slices.Sort(covered)
	r := review{Workspace: w, host: h}
	for _, path := range slices.Backward(covered) {
		dir, _ := ledger.Split(path)
		if n := w.log.Find(path); n == nil || n.Links() != 1 || len(n.Entries)+len(w.log.Covered(path)) != 0 || !w.log.Find(dir).OnHost {
			continue
		}
		if c := r.examine(path); c.conflict == "" && !c.untouched() && !r.guestChanged(c) {
			w.log.Forget(path)
			forgot = true
		}
	}
	return forgot
}

// finish ends an apply: it leaves the workspace with only the remaining changes, and
// then the host with nothing temporary.
func (r *review) finish(remaining map[string]*change) error {
	tree, needed := r.log.Tree, map[string]bool{}
	unremoved := map[uint64]bool{} // keepMoved needs their numbers
	for _, c := range remaining {
		if c.new.mode == 0 {
			unremoved[c.old.Ino] = true
		}
	}
	for _, path := range slices.Backward(r.paths()) {
		if remaining[path] == nil && !needed[path] {
			tree.Forget(path)
			continue
		}
		dir, _ := ledger.Split(path)
		needed[dir] = true
		n := tree.Find(path)
		if n == nil {
			continue
		}
		// What has been applied beneath a folder is now the host's to show.
		if f, err := r.host.look(path); err == nil && f.Mode.IsDir() && n.IsDir() {
			if n.OnHost = true; remaining[path] == nil {
				n.Mode = f.Mode
				tree.Rebase(path, f.Base)
			}
		}
		if n.Ino != tree.Base(path).Ino && !unremoved[n.Ino] {
			n.Ino = 0 // The host may have given the number to another file by now.
		}
	}
	// The host may have removed a folder since the one in it was seen.
	for _, n := range tree.Root.Walk("") {
		for _, child := range n.Entries {
			child.OnHost = child.OnHost && n.OnHost
		}
	}
	tree.Root.Attr = ledger.Attr{}
	// The workspace has the only safe copy until the host's is on its disk.
	err := r.host.flush()
	if err == nil {
		err = r.rewrite()
	}
	return errors.Join(err, r.host.unfinished.settle(r.host))
}

// flush writes to storage all that an apply has changed.
func (h *host) flush() error {
	flushed := map[uint64]bool{}
	for temporary := range h.unfinished.temporaries {
		dir, _ := ledger.Split(temporary)
		fd, err := h.open(dir, unix.O_RDONLY|unix.O_DIRECTORY)
		if err != nil {
			continue // It has gone, or can be written and not read.
		}
		var st unix.Stat_t
		if err = unix.Fstat(fd, &st); err == nil && !flushed[st.Dev] {
			flushed[st.Dev], err = true, unix.Syncfs(fd)
		}
		if unix.Close(fd); err != nil {
			return os.NewSyscallError("flush the host's files", err)
		}
	}
	return nil
}

// rewrite replaces the ledger by the shortest that makes the tree.
func (w *Workspace) rewrite() error {
	var records []byte
	count := 0
	for r := range w.log.Records() {
		records = r.Frame(records)
		count++
	}
	fresh := w.file(ledger.FileName + ".new")
	err := writeDurably(fresh, records)
	if err == nil {
		err = os.Rename(fresh, w.file(ledger.FileName))
	}
	if err != nil {
		_ = os.Remove(fresh)
		return err
	}
	w.log.Count, w.log.End = count, int64(len(records))
	// The old ledger must not come back once the contents that it names have gone.
	dir, err := os.Open(w.Path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err = dir.Sync(); err == nil {
		w.sweep()
	}
	return err
}

// sweep removes the contents that no file has: those that were applied, or that a crash
// left behind. What it cannot remove only takes room.
func (w *Workspace) sweep() {
	data, err := os.Open(w.file(ledger.DataName))
	if err != nil {
		return
	}
	defer data.Close()
	names, _ := data.Readdirnames(0)
	for _, name := range names {
		id, _ := strconv.ParseUint(name, 10, 64)
		if n := w.log.Node(ledger.ID(id)); n == nil || !n.HasData() {
			_ = unix.Unlinkat(int(data.Fd()), name, 0)
		}
	}
}
