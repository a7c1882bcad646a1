package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Fork returns a copy with one user, and its first thread. Its cost in the
// Sentry does not depend on the number of mappings.
func (as *AddressSpace) Fork(on platform.Thread) (*AddressSpace, platform.Thread, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.tree.budget.room() < as.tree.items.Len() {
		return nil, nil, unix.ENOMEM
	}
	var host platform.AddressSpace
	var thread platform.Thread
	err := as.order(func() (err error) {
		host, thread, err = as.host.Fork(on)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	child := &AddressSpace{
		host: host, layout: as.layout, tree: as.tree.clone(), peak: as.tree.usage.Total,
		program: as.program, brk: as.brk, stackTop: as.stackTop, patches: as.patches, unpatched: as.unpatched,
	}
	child.barriers.Store(as.barriers.Load())
	child.users.Store(1)
	if as.program.Executable != nil {
		as.program.Executable.Hold()
	}
	if err := child.dropUninherited(thread); err != nil {
		thread.Release()
		child.Release()
		return nil, nil, err
	}
	return child, thread, nil
}

// dropUninherited removes from a fresh copy what fork does not pass on.
func (as *AddressSpace) dropUninherited(on platform.Thread) error {
	if as.tree.usage.forkSensitive == 0 && as.tree.usage.Locked == 0 {
		return nil
	}
	for _, m := range as.tree.overlapping(as.bounds()) {
		if m.Flags.Has(DontFork) {
			if err := as.host.Unmap(on, m.Range); err != nil {
				return err
			}
			as.tree.remove(m.Range)
			continue
		}
		if m.Flags.Has(WipeOnFork) {
			if err := as.host.Discard(on, m.Range); err != nil {
				return err
			}
		}
		if m.Flags.Has(Locked) {
			m.Flags &^= Locked
			as.tree.put(m)
		}
	}
	return nil
}
