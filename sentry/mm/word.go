package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A WordID is equal for two addresses that name the same futex.
type WordID struct {
	space  *AddressSpace
	object *vfs.InodeState
	offset uint64
}

// IsShared reports whether the word is in shared memory.
func (id WordID) IsShared() bool { return id.object != nil }

// PrivateWord identifies addr for the threads of this address space.
func (as *AddressSpace) PrivateWord(addr Addr) WordID {
	return WordID{space: as, offset: uint64(addr)}
}

// SharedWord identifies the aligned word at addr for everyone who maps it. As
// in Linux, the result never equals that of PrivateWord.
func (as *AddressSpace) SharedWord(addr Addr) (WordID, error) {
	as.mu.RLock()
	defer as.mu.RUnlock()
	m, ok := as.tree.at(addr)
	switch {
	case !ok || !m.allows(platform.ProtRead):
		return WordID{}, unix.EFAULT
	case m.Flags.Has(Shared):
		return WordID{object: m.object, offset: m.Offset + uint64(addr-m.Start)}, nil
	}
	return WordID{space: as, offset: uint64(addr) | 1}, nil
}

// CompareAndSwap atomically replaces old with next in the aligned word at
// addr, and returns what it found. The caller has just read the word, which
// shows that it does not lie past the end of a file.
func (as *AddressSpace) CompareAndSwap(on platform.Thread, addr Addr, old, next uint32) (found uint32, err error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if m, ok := as.tree.at(addr); !ok || !m.allows(platform.ProtWrite) {
		return 0, unix.EFAULT
	}
	err = as.order(func() (err error) {
		found, err = as.host.CompareAndSwap(on, addr, old, next)
		return err
	})
	return found, asFault(err)
}
