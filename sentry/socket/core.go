package socket

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/internal/weakbudget"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	// MaxBuffer bounds net.core.[rw]mem_max, and the options that override it.
	MaxBuffer = 32 << 20
	// MinSendBuffer and MinReceiveBuffer are Linux's smallest.
	MinSendBuffer, MinReceiveBuffer = 4608, 2304
	// MaxControl is net.core.optmem_max, the limit on a send's control messages.
	MaxControl = 128 << 10

	defaultBuffer = 212992
)

// A Core is what the sockets of one network namespace share, whatever their
// family: the settings of net.core, and the list of those that are open.
type Core struct {
	// Owner is set before the namespace is used. Nil is the initial user namespace.
	Owner *auth.UserNamespace

	// Filters is shared by the namespaces of a sandbox, and is set like Owner.
	Filters *weakbudget.Budget[Filter]

	MaxBacklog                             atomic.Int32 // somaxconn
	DefaultSendBuffer, MaxSendBuffer       atomic.Int32
	DefaultReceiveBuffer, MaxReceiveBuffer atomic.Int32
	MaxUnixDatagrams                       atomic.Int32 // net.unix.max_dgram_qlen

	mu      sync.Mutex
	newest  *Base
	onEmpty func()
}

// NewCore returns a Core with Linux's defaults.
func NewCore() *Core {
	c := &Core{Filters: new(weakbudget.Budget[Filter])}
	c.MaxBacklog.Store(4096)
	c.MaxUnixDatagrams.Store(10)
	for _, size := range []*atomic.Int32{&c.DefaultSendBuffer, &c.MaxSendBuffer, &c.DefaultReceiveBuffer, &c.MaxReceiveBuffer} {
		size.Store(defaultBuffer)
	}
	return c
}

// Allows reports whether a caller has a capability over the namespace.
func (c *Core) Allows(who vfs.Caller, capability auth.Capability) bool {
	return who.Credentials().CanIn(c.Owner, capability)
}

// An Identity is how the tables of sockets name one. It is zero for a socket that
// has no file.
type Identity struct {
	Inode uint64
	Owner auth.UID
	File  *vfs.File // not held
}

// listing is a socket's place in its Core's list. The links are guarded by Core.mu.
type listing struct {
	self         Socket
	older, newer *Base
	identity     atomic.Pointer[Identity]
}

// Publish implements Socket.
func (b *Base) Publish(self Socket, id Identity) {
	b.identity.Store(&id)
	c := b.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.self, b.older = self, c.newest; b.older != nil {
		b.older.newer = b
	}
	c.newest = b
}

// Withdraw undoes Publish, if there was one. Every Close starts with it.
func (b *Base) Withdraw() {
	if b.identity.Swap(nil) == nil {
		return
	}
	c := b.core
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.older != nil {
		b.older.newer = b.newer
	}
	if b.newer != nil {
		b.newer.older = b.older
	} else {
		c.newest = b.older
	}
	b.self, b.older, b.newer = nil, nil, nil
	c.checkEmpty()
}

// WhenEmpty calls f, which must not block, as soon as no socket is open.
func (c *Core) WhenEmpty(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onEmpty = f
	c.checkEmpty()
}

func (c *Core) checkEmpty() {
	if c.newest == nil && c.onEmpty != nil {
		c.onEmpty()
		c.onEmpty = nil
	}
}

// Identity returns what Publish was given.
func (b *Base) Identity() Identity {
	if id := b.identity.Load(); id != nil {
		return *id
	}
	return Identity{}
}

// SignalUrgentData sends SIGURG to the owner that F_SETOWN gave the socket's file.
func (b *Base) SignalUrgentData() {
	if file := b.Identity().File; file != nil {
		kernel.SignalledIOOf(file).SignalUrgentData()
	}
}

// Open returns a namespace's open sockets that are a T, newest first. Any of them
// may close at any time.
func Open[T any](c *Core) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	var found []T
	for b := c.newest; b != nil; b = b.older {
		if s, ok := b.self.(T); ok {
			found = append(found, s)
		}
	}
	return found
}
