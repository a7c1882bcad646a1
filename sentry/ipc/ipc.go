// Package ipc is an IPC namespace: System V semaphores, messages and shared
// memory, and POSIX message queues. It is not an API.
//
// One lock guards a namespace. It may be taken under an address space's lock,
// so nothing is mapped, unmapped or copied while it is held.
//
// An operation that must wait joins a line, and whoever makes it possible
// carries it out. So nobody is overtaken between being woken and running.
package ipc

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxHeld bounds the bytes that all namespaces hold in objects and messages.
// The contents of shared memory count as files in memory do.
const maxHeld = 256 << 20

// What an object and a message cost beside their contents.
const (
	objectCost  = 512
	messageCost = 96
)

// A Pool is what the namespaces of a sandbox share.
type Pool struct {
	VFS *vfs.VFS

	// NewMemory returns an empty file in memory, and that file opened.
	NewMemory func(c vfs.Caller) (vfs.Inode, vfs.FileOps, error)

	held atomic.Int64

	mu sync.Mutex
	// queueBytes is what RLIMIT_MSGQUEUE limits, by real user.
	queueBytes map[auth.UID]uint64
}

func (p *Pool) take(bytes int) error {
	if p.held.Add(int64(bytes)) > maxHeld {
		p.give(bytes)
		return unix.ENOMEM
	}
	return nil
}

func (p *Pool) give(bytes int) { p.held.Add(-int64(bytes)) }

// A Namespace is a set of IPC objects, with their limits.
type Namespace struct {
	pool  *Pool
	owner *auth.UserNamespace
	posix func() *queueFS

	queueContext atomic.Pointer[vfs.Context] // of posix, once that is made

	mu       sync.Mutex
	limits   Limits
	sets     table[*semaphoreSet]
	queues   table[*messageQueue]
	segments table[*segment]

	semaphores   int    // in all sets
	segmentPages uint64 // of all segments
	posixQueues  map[string]*Queue
	posixCount   int // with those that are unlinked and still open
	released     bool
}

// NewNamespace returns an empty namespace, over which owner has power.
func (p *Pool) NewNamespace(owner *auth.UserNamespace) *Namespace {
	ns := &Namespace{pool: p, owner: owner, limits: defaultLimits()}
	ns.posix = sync.OnceValue(ns.newQueueFS)
	return ns
}

// Owner is the user namespace whose capabilities count here.
func (ns *Namespace) Owner() *auth.UserNamespace { return ns.owner }

// Release removes every object, once no task is in the namespace. Segments that
// are attached and queues that are open last as long as that.
func (ns *Namespace) Release() {
	if context := ns.queueContext.Load(); context != nil {
		ns.pool.VFS.Abandon(context.Root())
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.released = true
	for _, set := range ns.sets.all() {
		ns.removeSet(set)
	}
	for _, q := range ns.queues.all() {
		ns.removeQueue(q)
	}
	for _, s := range ns.segments.all() {
		ns.removeSegment(s)
	}
	for name := range ns.posixQueues {
		ns.unlinkQueue(name)
	}
}

// Of returns the namespace that a task is in.
func Of(t *kernel.Task) *Namespace { return t.Namespaces().IPC.State().(*Namespace) }
