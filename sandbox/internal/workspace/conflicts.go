package workspace

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// conflict says how the host's file has changed since the base, if it has.
func (r *review) conflict(c *change) string {
	const changed = "the host has changed it meanwhile"
	switch base, old := c.base, c.old; {
	case base.Mode == 0 && old.Mode == 0:
	case base.Mode == 0:
		return "the host has made it meanwhile"
	case old.Mode == 0:
		// A file and a folder cannot replace each other in one step, and apply may have been killed in between.
		if base.Mode.IsDir() == c.new.mode.IsDir() {
			return "the host has removed it meanwhile"
		}
	case !sameMode(base.Mode, old.Mode), base.Mode.IsSymlink() && base.Content != old.Content:
		return changed
	case c.removesFolder():
		return r.gained(c.path)
	case !base.Mode.IsRegular():
	case base.Size != old.Size:
		return changed
	default:
		// The same contents under new times are no change, as after a checkout.
		digest := ""
		if base.Content != "" {
			digest = digestOf(old.Size, func() (*os.File, error) { return r.host.read(c.path) })
		}
		if digest != "" && digest != base.Content || digest == "" && !c.untouched() {
			return changed
		}
	}
	return ""
}

// gained names a file in a host's folder that the guest has not removed.
func (r *review) gained(dir string) (conflict string) {
	covered := r.log.Covered(dir)
	err := r.host.eachName(dir, func(name string) bool {
		if covered[name].Mode == 0 && !r.host.unfinished.temporaries[ledger.Join(dir, name)] {
			conflict = "the host has added " + escape.Line(name) + " to it meanwhile"
		}
		return conflict == ""
	})
	if err != nil && !isAbsence(err) {
		return fmt.Sprintf("the host's folder cannot be listed (%v)", err)
	}
	return conflict
}

// spreadRefusals extends each conflict and hold to the changes that depend on it.
func (r *review) spreadRefusals() {
	// Half of a commit, or of a repacking, would damage a repository. The index only
	// caches what is staged, and even `git status` rewrites it.
	torn := map[string]bool{}
	for _, c := range r.changes {
		if c.repository != "" && c.conflict != "" && r.inRepository(c) != "index" {
			torn[c.repository] = true
		}
	}
	for _, c := range r.changes {
		if torn[c.repository] && !r.addsObject(c) && !c.makesFolder() {
			c.conflict = cmp.Or(c.conflict, "the host has changed this repository meanwhile")
		}
		if parent := r.parent(c); parent != nil && parent.makesFolder() {
			c.inherit(parent, "its folder")
		}
	}
	r.keepMoved()
	for _, c := range slices.Backward(r.changes) {
		if parent := r.parent(c); parent != nil && parent.removesFolder() {
			parent.inherit(c, "a file in it")
		}
	}
}

// keepMoved leaves a file at its old path for as long as it cannot have its new one.
// A moved file is known by the inode number that it had on the host.
func (r *review) keepMoved() {
	stuck := map[uint64]*change{}
	for _, c := range r.changes {
		if n := c.new.node; n != nil && !n.IsDir() && n.Ino != 0 && (c.held != "" || c.conflict != "") {
			stuck[n.Ino] = c
		}
	}
	for _, c := range r.changes {
		if to := stuck[c.base.Ino]; to != nil && c.new.mode == 0 {
			c.inherit(to, "its move to "+quote(to.path))
		}
	}
}

func (c *change) inherit(from *change, what string) {
	if c.conflict == "" && from.conflict != "" {
		c.conflict = what + " has a conflict"
	}
	if c.held == "" && from.held != "" {
		c.held = what + " is held back"
	}
}
