package goferfs

import (
	"maps"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A family is what the Hosts of one sandbox share. Any of their exports may show the
// same file, whose locks, pipe or bound socket must then be the same too. Names and
// attributes need nothing here: to each Host, the others' changes are the host's.
type family struct {
	setID setIDLocks

	// open counts the descriptors of all Hosts.
	open  atomic.Int64
	limit int64

	mu      sync.Mutex // no other lock is taken under it
	devices map[uint64]vfs.Device
	states  map[hostFile]weak.Pointer[vfs.InodeState]
	sweepAt int
}

// A hostFile is a gofer.Identity without the mount, which is each gofer's own.
type hostFile struct{ dev, ino uint64 }

// device returns the guest's number for one of the host's.
func (f *family) device(v *vfs.VFS, hosts uint64) vfs.Device {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.devices[hosts] == 0 {
		f.devices[hosts] = v.NewDevice()
	}
	return f.devices[hosts]
}

func (f *family) state(id gofer.Identity) *vfs.InodeState {
	key := hostFile{id.Dev, id.Ino}
	f.mu.Lock()
	defer f.mu.Unlock()
	if state := f.states[key].Value(); state != nil {
		return state
	}
	if len(f.states) >= f.sweepAt {
		maps.DeleteFunc(f.states, func(_ hostFile, p weak.Pointer[vfs.InodeState]) bool { return p.Value() == nil })
		f.sweepAt = 2*len(f.states) + 1024
	}
	state := new(vfs.InodeState)
	f.states[key] = weak.Make(state)
	return state
}

// renew parts a new FIFO or socket from an old one of the same number. The host does
// not know that guests still use that, so it may give the number out again.
func (f *family) renew(id gofer.Identity) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.states, hostFile{id.Dev, id.Ino})
}

func isEndpoint(kind uint32) bool { return kind == unix.S_IFIFO || kind == unix.S_IFSOCK }

// CommonState implements vfs.Twinned.
func (n *inode) CommonState() *vfs.InodeState {
	h := n.fs.host
	h.mu.Lock()
	defer h.mu.Unlock()
	// An inode that has a name may have come to stand for a newer endpoint.
	if n.common == nil || isEndpoint(n.kind()) && n.node.Nlink != 0 {
		n.common = h.family.state(n.node.Identity)
	}
	return n.common
}

// Sibling returns the Host of another gofer of the same sandbox. They share their
// budget of descriptors.
func (h *Host) Sibling(client *gofer.Client) *Host { return newHost(h.vfs, client, h.family) }

// Close ends the gofer, and lets go of all but the files that are open. Those can
// still be read, written and mapped.
func (h *Host) Close() {
	h.outside.close()
	h.draining.Lock()
	h.closed = true
	h.draining.Unlock()
	h.client.Close()

	h.mu.Lock()
	defer h.mu.Unlock()
	for watch := range h.watched {
		h.unwatch(watch)
	}
	for h.descriptors.idle.Len() > 0 {
		h.descriptors.closeOldest()
	}
}
