package goferfs

import (
	"strings"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxNames bounds the entries of one Host, which take about 600 bytes each with
// their inodes. At the bound all are dropped.
const maxNames = 64 << 10

// A directory is an inode with a cache of its names, all under Host.mu.
type directory struct {
	inode

	watch gofer.Watch // while this is 0, nothing is cached

	entries  map[string]entry
	complete bool           // a name with no entry is absent
	listing  []vfs.DirEntry // what List last returned, while that holds

	namesAt tick // when a name last changed
	filesAt tick // when a file that has no entry last changed

	// contested is a name whose file was replaced between its lookup and its
	// open. The next lookup opens it too, or a steady renamer could win every time.
	contested string

	// misses counts the absent names that the gofer was asked for, and
	// listings how often that has led to listing the directory.
	misses, listings int
}

// An entry is what is known of a name. With neither field set, that is nothing.
type entry struct {
	inode  *inode
	absent bool
}

// cached returns what is at a name, which is nil if it is absent.
func (d *directory) cached(name string) (n *inode, known bool) {
	e, ok := d.entries[name]
	switch {
	case name == d.contested:
		return nil, false
	case !ok:
		return nil, d.complete
	case e.inode != nil && e.inode.accessFresh:
		return e.inode, true
	}
	return nil, e.absent
}

// cacheable reports whether names from a request that began at start still hold.
func (d *directory) cacheable(start tick) bool { return d.watch != 0 && d.namesAt < start }

// set replaces a name's entry. It stores none that says the same as no entry.
func (d *directory) set(name string, e entry) {
	h := d.fs.host
	old, had := d.entries[name]
	if e.inode != nil {
		e.inode.entered++
	}
	if old.inode != nil {
		old.inode.leave()
	}
	switch {
	case e.inode == nil && e.absent == d.complete:
		if had {
			delete(d.entries, name)
			h.names--
		}
		return
	case had:
	case d.entries == nil:
		d.entries = map[string]entry{}
		fallthrough
	default:
		h.names++
	}
	d.entries[name] = e
}

// leave notes that an entry no longer leads to the file.
func (n *inode) leave() {
	if n.entered--; n.entered == 0 && (n.dir == nil || n.dir.watch == 0) {
		n.changed(true)
		n.closeIdle()
	}
}

// found records a file that a request which began at start found under a name.
func (d *directory) found(name string, node *gofer.Node, start tick) *inode {
	at := link{d, name}
	n := d.fs.inodeFor(at, node)
	n.addLink(at)
	if d.cacheable(start) {
		d.set(name, entry{inode: n})
	}
	n.changedAt = max(n.changedAt, d.filesAt)
	n.update(node, start)
	return n
}

// missed is found for an absent name.
func (d *directory) missed(name string, start tick) {
	if d.misses++; d.cacheable(start) {
		// A clone, or the cache would keep the whole path.
		d.set(strings.Clone(name), entry{absent: true})
	}
}

// namesChanged notes that the directory has gained or lost a name.
func (d *directory) namesChanged() {
	d.changed(false)
	d.namesAt, d.listing = d.changedAt, nil
}

// forget drops all that is known of the directory's names.
func (d *directory) forget() {
	for _, e := range d.entries {
		if e.inode != nil {
			e.inode.leave()
		}
	}
	d.fs.host.names -= len(d.entries)
	d.entries, d.complete, d.listing, d.namesAt = nil, false, nil, d.fs.host.now()
	d.misses, d.listings = 0, 0
}

// trim keeps the entries within their bound.
func (h *Host) trim() {
	if h.names <= maxNames {
		return
	}
	for _, dirs := range h.watched {
		for _, d := range dirs {
			d.forget()
		}
	}
}
