// Package aio is the contexts of io_setup: a ring of results in guest memory,
// and the polls that are still waiting. It is not an API.
//
// Reads and writes are done by the time they are submitted, as Linux does them
// for a file that uses the page cache. The guest may take results from the ring
// itself, so the head is its word; the tail is the Sentry's.
package aio

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// MaxEvents is fs.aio-max-nr: what all contexts together may ask for.
const MaxEvents = 1 << 16

// maxInFlight bounds the requests of all contexts. The smallest ring has room for
// many more than its maker asked for.
const maxInFlight = 2 * MaxEvents

// An Event is struct io_event.
type Event struct {
	Data    uint64
	Request guest.Addr
	Result  int64
	_       int64
}

// A header is struct aio_ring, which the events follow.
type header struct {
	ID, Size, Head, Tail                    uint32
	Magic, Compatible, Incompatible, Length uint32
}

const (
	ringMagic  = 0xa10a10a1
	headerSize = int64(unsafe.Sizeof(header{}))
	eventSize  = int64(unsafe.Sizeof(Event{}))
	headOffset = int64(unsafe.Offsetof(header{}.Head))
	tailOffset = int64(unsafe.Offsetof(header{}.Tail))
)

// A Pool is what the contexts of a sandbox share.
type Pool struct {
	// NewMemory returns an empty file in memory, and that file opened.
	NewMemory func(c vfs.Caller) (vfs.Inode, vfs.FileOps, error)

	events, inFlight atomic.Int64
}

type memoryFile interface {
	vfs.FileOps
	vfs.RandomAccess
	vfs.Mappable
}

// A Context is the file that its ring maps, and lasts no longer than the mapping.
type Context struct {
	vfs.Events
	pool   *Pool
	asked  int64
	memory *mm.AddressSpace // a child of fork has the ring, but not the context
	owner  vfs.Caller
	size   uint32 // one slot stays empty

	mu       sync.Mutex
	ring     memoryFile // nil once destroyed
	tail     uint32
	inFlight uint32
	polls    map[*poll]struct{}
}

// Setup is io_setup. It returns the address of the ring, which names the context.
func (p *Pool) Setup(t *kernel.Task, events uint32) (guest.Addr, error) {
	if p.events.Add(int64(events)) > MaxEvents {
		p.events.Add(-int64(events))
		return 0, unix.EAGAIN
	}
	inode, ring, err := p.NewMemory(t)
	if err != nil {
		p.events.Add(-int64(events))
		return 0, err
	}
	length := int64(guest.Addr(headerSize + int64(2*events+2)*eventSize).RoundUp())
	c := &Context{
		pool: p, asked: int64(events), memory: t.Memory(), owner: t, ring: ring.(memoryFile),
		size: uint32((length - headerSize) / eventSize), polls: map[*poll]struct{}{},
	}
	file := t.Kernel().VFS().NewUnlinkedFile("/[aio]", inode, unix.O_RDWR, c)
	defer file.Release()

	// Writing every page now means that no result can later lack room.
	image := make([]byte, length)
	copy(image, guest.Bytes(&header{Size: c.size, Magic: ringMagic, Compatible: 1, Length: uint32(headerSize)}))
	if n, _ := c.ring.WriteAt(t, image, 0); n < len(image) {
		return 0, unix.ENOMEM
	}
	backing, err := c.ring.Backing(t, true)
	if err != nil {
		return 0, err
	}
	return t.Memory().Map(t.MemoryCaller(), mm.Request{
		Length: uint64(length), Prot: platform.ProtRead | platform.ProtWrite, Flags: mm.Shared, File: file, Backing: backing,
	})
}

// Find returns the context that Setup gave an address for.
func Find(t *kernel.Task, id guest.Addr) (*Context, error) {
	if m, ok := t.Memory().MappingAt(id); ok && m.File != nil && m.Start == id && m.Offset == 0 {
		if c, ok := m.File.Ops().(*Context); ok && c.memory == t.Memory() {
			return c, nil
		}
	}
	return nil, unix.EINVAL
}

// Destroy is io_destroy.
func (c *Context) Destroy(t *kernel.Task, id guest.Addr) error {
	c.Close()
	return t.Memory().Unmap(t.MemoryCaller(), id, uint64(headerSize+int64(c.size)*eventSize))
}

// Close implements vfs.FileOps. It may be called again.
func (c *Context) Close() {
	c.mu.Lock()
	ring, polls := c.ring, c.polls
	c.ring, c.polls = nil, nil
	c.mu.Unlock()
	if ring == nil {
		return
	}
	ring.Close()
	c.pool.events.Add(-c.asked)
	c.pool.inFlight.Add(-int64(len(polls)))
	for p := range polls {
		p.leave()
		p.request.done()
	}
	c.Notify(waiter.EventHUp)
}

// Ready implements vfs.Pollable.
func (c *Context) Ready(events waiter.EventMask) waiter.EventMask { return events }

// head reads the guest's place in the ring. It needs the lock.
func (c *Context) head() (head uint32) {
	_, _ = c.ring.ReadAt(c.owner, guest.Bytes(&head), headOffset) // the page is there
	return head % c.size
}

func (c *Context) write(data []byte, offset int64) {
	_, _ = c.ring.WriteAt(c.owner, data, offset) // likewise
}

func (c *Context) unread(head uint32) uint32 { return (c.tail + c.size - head) % c.size }

// A Request has a place in the ring, until it is finished or abandoned.
type Request struct {
	context *Context
	event   Event
	done    func()
}

// Begin reserves a place for a result. done is called, with no lock, once that is
// in the ring or never will be.
func (c *Context) Begin(at guest.Addr, data uint64, done func()) (*Request, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ring == nil {
		return nil, unix.EINVAL
	}
	if c.unread(c.head())+c.inFlight >= c.size-1 {
		return nil, unix.EAGAIN
	}
	if c.pool.inFlight.Add(1) > maxInFlight {
		c.pool.inFlight.Add(-1)
		return nil, unix.EAGAIN
	}
	c.inFlight++
	return &Request{c, Event{Data: data, Request: at}, done}, nil
}

// Abandon gives the place back, and does not call done.
func (r *Request) Abandon() {
	r.context.mu.Lock()
	defer r.context.mu.Unlock()
	r.context.inFlight--
	r.context.pool.inFlight.Add(-1)
}

// Finish puts the result, a count or a negative errno, in the ring.
func (r *Request) Finish(result int64) {
	c := r.context
	r.event.Result = result
	c.pool.inFlight.Add(-1)
	c.mu.Lock()
	if c.inFlight--; c.ring != nil {
		c.write(guest.Bytes(&r.event), headerSize+int64(c.tail)*eventSize)
		c.tail = (c.tail + 1) % c.size
		c.write(guest.Bytes(&c.tail), tailOffset)
	}
	c.mu.Unlock()
	r.done()
	c.Notify(waiter.ReadableEvents)
}

// Collect moves up to room results out of the ring.
func (c *Context) Collect(t *kernel.Task, out guest.Ptr[Event], room int) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ring == nil {
		return 0, unix.EINVAL
	}
	head := c.head()
	events := make([]Event, min(room, int(c.unread(head))))
	if len(events) == 0 {
		return 0, nil
	}
	beforeEnd := min(len(events), int(c.size-head))
	_, _ = c.ring.ReadAt(t, guest.SliceBytes(events[:beforeEnd]), headerSize+int64(head)*eventSize)
	_, _ = c.ring.ReadAt(t, guest.SliceBytes(events[beforeEnd:]), headerSize)
	if err := out.StoreSlice(t, events); err != nil {
		return 0, err
	}
	head = (head + uint32(len(events))) % c.size
	c.write(guest.Bytes(&head), headOffset)
	return len(events), nil
}
