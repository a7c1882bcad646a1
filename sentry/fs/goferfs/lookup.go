package goferfs

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxPrefetched is about how many of a listing's files come with their attributes.
const maxPrefetched = 2048

func (d *directory) lookupCached(name string) (*inode, bool) {
	d.fs.host.mu.RLock()
	defer d.fs.host.mu.RUnlock()
	return d.cached(name)
}

// StillValid implements vfs.Revalidator.
func (d *directory) StillValid(_ vfs.Caller, name string, child vfs.Inode) bool {
	n, known := d.lookupCached(name)
	return known && n == fromVFS(child)
}

// Lookup implements vfs.Directory.
func (d *directory) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	n, known := d.lookupCached(name)
	if !known {
		n, known = d.lookupContested(name)
	}
	if !known && d.prepare() {
		n, known = d.lookupCached(name)
	}
	if !known {
		var err error
		if n, err = d.walk(name); err != nil {
			return nil, orAbsent(err)
		}
	}
	if n == nil {
		return nil, unix.ENOENT
	}
	return n.asVFS(), nil
}

// contest marks the name by which an open has failed to find the file.
func (n *inode) contest() {
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	at := n.former
	if len(n.links) != 0 {
		at = n.links[len(n.links)-1]
	}
	if at.dir != nil {
		at.dir.contested = at.name
	}
}

// lookupContested finds a contested name by opening it, and reserves the
// descriptor for the Open that is expected next.
func (d *directory) lookupContested(name string) (n *inode, found bool) {
	h := d.fs.host
	h.mu.Lock()
	contested := d.contested == name
	if contested {
		d.contested = ""
	}
	h.mu.Unlock()
	if !contested || !h.roomForDescriptor() {
		return nil, false
	}
	_ = d.ask(func(ref gofer.Ref, start tick) error {
		node, fd, err := h.client.OpenAt(ref, name)
		if err != nil {
			return err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		n = d.found(name, &node, start)
		reserved := n.adopt(fd, unix.O_RDONLY, node.Traits&gofer.Layered != 0 && !n.copiedUp)
		reserved.reserved = true
		reserved.unhold()
		return nil
	})
	return n, n != nil
}

// Prefetch implements vfs.Prefetcher.
func (d *directory) Prefetch(_ vfs.Caller, rest string) {
	first, _, several := strings.Cut(rest, "/")
	if !several {
		return
	}
	if _, known := d.lookupCached(first); known || !d.prepare() {
		return
	}
	if _, known := d.lookupCached(first); known {
		return
	}
	names := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	names = slices.DeleteFunc(names, func(name string) bool { return name == "." })
	if up := slices.Index(names, ".."); up >= 0 {
		names = names[:up]
	}
	// Lookup meets any error again, and reports it.
	_, _ = d.walk(strings.Join(names, "/"))
}

// prepare precedes a lookup that the cache cannot answer. It reports whether
// the directory is watched.
//
// Once the misses in a directory have cost about as much as listing it would, it
// lists it. After that no absent name costs a round trip, whether a program is
// searching a path or about to create a file.
func (d *directory) prepare() bool {
	if !d.ensureWatch() {
		return false
	}
	h := d.fs.host
	h.mu.Lock()
	due := !d.complete && d.misses >= (1+int(d.node.Size/2048))<<d.listings
	if due {
		d.misses, d.listings = 0, d.listings+1
	}
	h.mu.Unlock()
	if due {
		_, _ = d.list(0)
	}
	return true
}

// ensureWatch reports whether the directory is watched, after trying for that.
func (d *directory) ensureWatch() bool {
	h := d.fs.host
	h.mu.RLock()
	watched, watchable := d.watch != 0, d.node.Traits&gofer.Local != 0 && h.client.Events() != gofer.NoFD
	h.mu.RUnlock()
	if watched || !watchable {
		return watched
	}
	_, _ = d.fetch()
	h.mu.RLock()
	defer h.mu.RUnlock()
	return d.watch != 0
}

// walk looks up as much of a path as it can in one request, and returns the last
// file that it found.
func (d *directory) walk(path string) (last *inode, err error) {
	h := d.fs.host
	err = d.ask(func(ref gofer.Ref, start tick) error {
		steps, err := h.client.Walk(ref, path)
		h.mu.Lock()
		defer h.mu.Unlock()
		defer h.trim()
		at := d
		for name := range strings.SplitSeq(path, "/") {
			if len(steps) == 0 {
				if err == unix.ENOENT {
					at.missed(name, start)
				}
				break
			}
			last = at.found(strings.Clone(name), &steps[0], start)
			if at, steps = last.dir, steps[1:]; at == nil {
				break
			}
		}
		return err
	})
	return last, err
}

// List implements vfs.Directory.
func (d *directory) List(vfs.Caller) ([]vfs.DirEntry, error) {
	h := d.fs.host
	h.mu.RLock()
	listing := d.listing
	h.mu.RUnlock()
	if listing == nil {
		// Whoever lists a directory tends to look at its files next.
		prefetch := 0
		if d.ensureWatch() {
			prefetch = maxPrefetched
		}
		var err error
		if listing, err = d.list(prefetch); err != nil {
			return nil, orAbsent(err)
		}
	}
	return slices.Clone(listing), nil
}

// list reads the directory, with the attributes of about its first prefetch files.
func (d *directory) list(prefetch int) (listing []vfs.DirEntry, err error) {
	h := d.fs.host
	err = d.ask(func(ref gofer.Ref, start tick) error {
		listing = []vfs.DirEntry{}
		withheld := false
		for from := gofer.Cursor(0); ; {
			page, err := h.client.List(ref, from, len(listing) < prefetch)
			if err != nil {
				return err
			}
			h.mu.Lock()
			for _, e := range page.Entries {
				listing = append(listing, vfs.DirEntry{Name: e.Name, Ino: e.Ino, Type: vfs.Mode(e.Type)})
				if known := d.entries[e.Name].inode; e.Node != nil && (known == nil || !known.statFresh) {
					d.found(e.Name, e.Node, start)
				}
			}
			withheld = withheld || page.Withheld
			if page.Next == 0 && d.cacheable(start) && len(listing) < maxNames/2 {
				if !withheld {
					d.completeWith(listing)
				}
				if prefetch > 0 {
					d.listing = listing
				}
			}
			h.trim()
			h.mu.Unlock()
			if from = page.Next; from == 0 {
				return nil
			}
		}
	})
	return listing, err
}

func (d *directory) completeWith(listing []vfs.DirEntry) {
	d.complete = true
	for _, e := range listing {
		if d.entries[e.Name].inode == nil {
			d.set(e.Name, entry{})
		}
	}
}
