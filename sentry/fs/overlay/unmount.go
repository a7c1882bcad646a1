package overlay

// Unmounted implements vfs.Unmounter: it frees every change that is in memory.
func (fs *Filesystem) Unmounted() {
	fs.unmounted.Store(true)
	fs.mu.Lock()
	pending := []*node{&fs.root.node}
	for n := range fs.linked {
		pending = append(pending, n)
	}
	clear(fs.linked)
	fs.mu.Unlock()

	for ; len(pending) > 0; pending = pending[1:] {
		n := pending[0]
		if d, ok := n.self.(*directory); ok {
			d.entriesMu.Lock()
			for _, e := range d.entries {
				if e.child != nil {
					pending = append(pending, e.child.base())
				}
			}
			d.entries = nil
			d.entriesMu.Unlock()
		}
		// The lower filesystem has the names of some of its links.
		for upper := n.upper.Load(); upper != nil && !upper.DropLink(); {
		}
	}
}
