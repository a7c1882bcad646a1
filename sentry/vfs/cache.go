package vfs

import (
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/weakbudget"
)

// defaultCacheSize is how many names the cache keeps.
const defaultCacheSize = 32 << 10

// maxFleetingNames is how many it keeps in one Fleeting directory.
const maxFleetingNames = 256

// maxRemovedFolders bounds those that are gone and still held. One that is open
// holds all that were above it, which no filesystem counts any more.
const maxRemovedFolders = 1 << 16

// A node is one name in a filesystem, present or absent. While anything holds a
// node, looking its name up gives that same node, so that mounts stay in place
// and renames reach every holder.
type node struct {
	inode       Inode // nil for an absent name
	kind        Mode
	dir         Directory   // inode, if it is a directory
	revalidator Revalidator // dir, if it is one
	root        *node       // of its filesystem

	place  atomic.Pointer[place]
	fate   atomic.Int32
	mounts atomic.Int32 // how many mounts are on it
	files  atomic.Int32 // that are open under this name
	doomed atomic.Bool  // IN_DELETE_SELF waits for those to be closed
	used   atomic.Bool  // since the cache last considered evicting it

	// changing is held to change the directory's names, and shared to ask the
	// filesystem about one, so that no stale answer is cached.
	changing sync.RWMutex

	// These are written under both nameCache.mu and mu, and read under either.
	mu       sync.RWMutex
	children map[string]*node
	evicted  map[string]weak.Pointer[node] // children that a Location may still hold
	pruneAt  int

	// Under nameCache.mu, and nil unless the node is among its parent's children.
	older, newer *node

	// Under nameCache.mu, and only for a root.
	listed    int32 // how many of the filesystem's names are in the cache
	unmounted bool
}

// A place is where a node hangs. The root of a filesystem has no parent.
type place struct {
	parent *node
	name   string
}

// What has become of a node's name.
const (
	named   int32 = iota
	stale         // changed outside the VFS; the file may live on elsewhere
	removed       // unlinked through the VFS
)

func newNode(parent *node, name string, inode Inode) *node {
	n := &node{inode: inode}
	n.place.Store(&place{parent, name})
	if n.root = n; parent != nil {
		n.root = parent.root
	}
	if inode == nil {
		return n
	}
	if n.kind = inode.Access().Mode.Type(); n.kind.IsDir() {
		n.dir, _ = inode.(Directory)
		n.revalidator, _ = inode.(Revalidator)
	}
	return n
}

func (n *node) parent() *node { return n.place.Load().parent }

// within reports whether n is ancestor or lies under it.
func (n *node) within(ancestor *node) bool {
	for n != nil && n != ancestor {
		n = n.parent()
	}
	return n != nil
}

// cached returns the child if it is in the cache and still true, or else nil.
func (n *node) cached(c Caller, name string) *node {
	n.mu.RLock()
	child := n.children[name]
	n.mu.RUnlock()
	if child == nil || !n.stillHas(c, name, child) {
		return nil
	}
	if !child.used.Load() {
		child.used.Store(true)
	}
	return child
}

// stillHas trusts a mount point whatever happened to it outside, so that what a
// mount hides stays hidden.
func (n *node) stillHas(c Caller, name string, child *node) bool {
	return n.revalidator == nil || child.mounts.Load() > 0 || n.revalidator.StillValid(c, name, child.inode)
}

// The nameCache bounds the nodes that nobody holds. It evicts by the clock
// algorithm, so a hit takes no lock of the cache's. An evicted node stays known
// to its parent by a weak pointer, which is why a Location needs no release.
type nameCache struct {
	mu          sync.Mutex
	ring        node // ring.newer is the oldest node
	size, limit int

	removedFolders weakbudget.Budget[node]
}

func newNameCache(limit int) *nameCache {
	nc := &nameCache{limit: limit}
	nc.ring.older, nc.ring.newer = &nc.ring, &nc.ring
	return nc
}

// lookup returns dir's child, present or absent. The caller holds dir.changing.
func (nc *nameCache) lookup(c Caller, dir *node, name string) (*node, error) {
	if len(name) > unix.NAME_MAX {
		return nil, unix.ENAMETOOLONG
	}
	if child := dir.cached(c, name); child != nil {
		return child, nil
	}
	return nc.fetch(c, dir, name)
}

// fetch is lookup after a miss.
func (nc *nameCache) fetch(c Caller, dir *node, name string) (*node, error) {
	if dir.fate.Load() == removed {
		return nil, unix.ENOENT
	}
	dir.mu.RLock()
	held := dir.evicted[name].Value()
	dir.mu.RUnlock()
	if held != nil && dir.stillHas(c, name, held) {
		return nc.record(dir, held.place.Load().name, held.inode), nil
	}
	name = strings.Clone(name) // or the cache would keep the whole path
	inode, err := dir.dir.Lookup(c, name)
	switch {
	case err == unix.ENOENT:
		inode = nil
	case err != nil:
		return nil, err
	}
	return nc.record(dir, name, inode), nil
}

// record notes that name in dir is inode, or is absent if that is nil.
func (nc *nameCache) record(dir *node, name string, inode Inode) *node {
	fresh := newNode(dir, name, inode)
	nc.mu.Lock()
	defer nc.mu.Unlock()
	if len(dir.children) >= maxFleetingNames {
		if d, ok := dir.dir.(Fleeting); ok && d.IsFleeting() {
			nc.evictBeneath(dir)
		}
	}
	child := dir.children[name]
	if child == nil {
		child = dir.evicted[name].Value()
	}
	if child == nil || child.inode != inode && child.mounts.Load() == 0 {
		if child != nil {
			child.fate.Store(stale)
		}
		child = fresh
	}
	nc.set(dir, name, child)
	nc.trim()
	return child
}

// remove notes that the VFS has unlinked child.
func (nc *nameCache) remove(child *node) {
	at := child.place.Load()
	nc.mu.Lock()
	defer nc.mu.Unlock()
	nc.markRemoved(child)
	nc.set(at.parent, at.name, nil)
	for name := range child.children {
		nc.set(child, name, nil)
	}
}

func (nc *nameCache) markRemoved(n *node) {
	if n.fate.Store(removed); n.kind.IsDir() {
		nc.removedFolders.Add(n, 1)
	}
}

// setMounted says whether a filesystem is in any namespace. A process may still be working in one
// that is not, but the cache keeps none of its names, as each would keep the whole of it.
func (nc *nameCache) setMounted(root *node, mounted bool) {
	nc.mu.Lock()
	defer nc.mu.Unlock()
	if root.unmounted = !mounted; mounted {
		return
	}
	nc.evictBeneath(root)
	// The rest are beneath folders that were evicted or removed before.
	for n := nc.ring.older; root.listed > 0; {
		next := n.older
		if n.root == root {
			nc.evict(n)
		}
		n = next
	}
}

func (nc *nameCache) evictBeneath(n *node) {
	for pending := []*node{n}; len(pending) > 0; pending = pending[1:] {
		for _, child := range pending[0].children {
			pending = append(pending, child)
			nc.evict(child)
		}
	}
}

// move puts moved in the place of other, which may be an absent name, and with
// exchange the other way round too.
func (nc *nameCache) move(moved, other *node, exchange bool) {
	nc.mu.Lock()
	defer nc.mu.Unlock()
	from, to := moved.place.Load(), other.place.Load()
	// A walk that finds neither name waits for the rename's lock on the directory.
	nc.set(from.parent, from.name, nil)
	nc.set(to.parent, to.name, nil)
	moved.place.Store(to)
	if exchange {
		other.place.Store(from)
		nc.set(from.parent, from.name, other)
	} else {
		nc.markRemoved(other)
		for name := range other.children {
			nc.set(other, name, nil)
		}
	}
	nc.set(to.parent, to.name, moved)
	nc.trim()
}

// set makes child the cached answer for name, or forgets the name if it is nil.
func (nc *nameCache) set(dir *node, name string, child *node) {
	dir.mu.Lock()
	defer dir.mu.Unlock()
	if old := dir.children[name]; old != nil {
		nc.unlist(old)
		delete(dir.children, name)
	}
	delete(dir.evicted, name)
	if child == nil {
		return
	}
	if dir.children == nil {
		dir.children = map[string]*node{}
	}
	dir.children[child.place.Load().name] = child
	nc.list(child)
}

func (nc *nameCache) list(n *node) {
	n.older, n.newer = nc.ring.older, &nc.ring
	n.older.newer, nc.ring.older = n, n
	nc.size++
	n.root.listed++
}

func (nc *nameCache) unlist(n *node) {
	n.older.newer, n.newer.older = n.newer, n.older
	n.older, n.newer = nil, nil
	nc.size--
	n.root.listed--
}

func (nc *nameCache) trim() {
	for nc.size > 0 && nc.ring.older.root.unmounted {
		nc.evict(nc.ring.older)
	}
	// Walks set used all the time, so second chances have to run out.
	for chances := nc.size; nc.size > nc.limit; chances-- {
		oldest := nc.ring.newer
		if oldest.used.Swap(false) && chances > 0 {
			nc.unlist(oldest)
			nc.list(oldest)
		} else {
			nc.evict(oldest)
		}
	}
}

func (nc *nameCache) evict(n *node) {
	at := n.place.Load()
	dir := at.parent
	nc.set(dir, at.name, nil)
	if n.inode == nil {
		return
	}
	dir.mu.Lock()
	defer dir.mu.Unlock()
	if len(dir.evicted) >= dir.pruneAt {
		// A new map, because one never shrinks.
		held := map[string]weak.Pointer[node]{}
		for name, p := range dir.evicted {
			if p.Value() != nil {
				held[name] = p
			}
		}
		dir.evicted, dir.pruneAt = held, 2*len(held)+16
	}
	dir.evicted[at.name] = weak.Make(n)
}
