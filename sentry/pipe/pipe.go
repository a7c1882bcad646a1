// Package pipe is pipes and FIFOs. It is not an API.
//
// A write of at most PIPE_BUF bytes is never split. A pipe holds no memory
// until it is written to, and never more than its capacity.
//
// docs/locks.md has the lock order.
package pipe

import (
	"math/bits"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// MaxSize is fs.pipe-max-size: a larger pipe needs CAP_SYS_RESOURCE.
const MaxSize = 1 << 20

// A pipe is the data that some Ends share.
type pipe struct {
	pool *Pool

	// Whoever removes data holds reading, and whoever adds data holds writing.
	// So a splice can count on the data, or the room, while it calls another file.
	reading, writing sync.Mutex

	mu   sync.Mutex
	data ring // of no capacity while there is no End
	// These slices are replaced and never changed, so they can be used without mu.
	readers, writers []*End
	// readOpens and writeOpens count the Ends that there have ever been.
	readOpens, writeOpens uint64
}

// An End is one open file of a pipe. It is a vfs.Stream.
type End struct {
	vfs.Events
	pipe          *pipe
	reads, writes bool

	// alone says that a FIFO had no End of the other kind when this one opened.
	alone          bool
	partnersAtOpen uint64
}

// attach returns a new End. The caller holds p.mu.
func (p *pipe) attach(flags vfs.OpenFlags) *End {
	if p.data.capacity == 0 {
		p.data = p.pool.newRing()
	}
	e := &End{pipe: p, reads: flags.Readable(), writes: flags.Writable()}
	if e.reads {
		p.readers = append(slices.Clip(p.readers), e)
		p.readOpens++
	}
	if e.writes {
		p.writers = append(slices.Clip(p.writers), e)
		p.writeOpens++
	}
	return e
}

func notify(ends []*End, events waiter.EventMask) {
	for _, e := range ends {
		e.Notify(events)
	}
}

// Close implements vfs.FileOps.
func (e *End) Close() {
	without := func(ends []*End) []*End {
		return slices.DeleteFunc(slices.Clone(ends), func(other *End) bool { return other == e })
	}
	p := e.pipe
	p.mu.Lock()
	p.readers, p.writers = without(p.readers), without(p.writers)
	readers, writers := p.readers, p.writers
	if len(readers)+len(writers) == 0 {
		p.pool.grow(-p.data.capacity)
		p.data = ring{}
	}
	p.mu.Unlock()
	if len(writers) == 0 {
		notify(readers, waiter.EventHUp|waiter.ReadableEvents)
	}
	if len(readers) == 0 {
		notify(writers, waiter.EventErr|waiter.WritableEvents)
	}
}

// Ready implements vfs.Pollable.
func (e *End) Ready(events waiter.EventMask) waiter.EventMask {
	p := e.pipe
	p.mu.Lock()
	defer p.mu.Unlock()
	var ready waiter.EventMask
	if e.reads {
		if p.data.used > 0 {
			ready |= events & waiter.ReadableEvents
		}
		if len(p.writers) == 0 && e.hasMetPartner() {
			ready |= waiter.EventHUp
		}
	}
	if e.writes {
		if !p.data.full() {
			ready |= events & waiter.WritableEvents
		}
		if len(p.readers) == 0 {
			ready |= waiter.EventErr
		}
	}
	return ready
}

// Read implements vfs.Stream.
func (e *End) Read(_ vfs.Caller, dst []byte) (int, error) {
	p := e.pipe
	p.reading.Lock()
	defer p.reading.Unlock()
	p.mu.Lock()
	if p.data.used == 0 {
		defer p.mu.Unlock()
		return 0, p.whyEmpty()
	}
	wasFull := p.data.full()
	n := p.data.take(dst)
	p.unlockAfterRemoval(wasFull)
	return n, nil
}

// whyEmpty is the error of reading an empty pipe: none at its end.
func (p *pipe) whyEmpty() error {
	if len(p.writers) > 0 {
		return unix.EAGAIN
	}
	return nil
}

// unlockAfterRemoval releases mu, and wakes the writers if they have room again.
func (p *pipe) unlockAfterRemoval(wasFull bool) {
	writers, gained := p.writers, wasFull && !p.data.full()
	p.mu.Unlock()
	if gained {
		notify(writers, waiter.WritableEvents)
	}
}

// Write implements vfs.Stream.
func (e *End) Write(_ vfs.Caller, src []byte) (int, error) { return e.write(src, false) }

// WritePackets is Write for a file with O_DIRECT: a read returns one page of src at most.
func (e *End) WritePackets(src []byte) (int, error) { return e.write(src, true) }

func (e *End) write(src []byte, packets bool) (int, error) {
	if len(src) == 0 {
		return 0, nil
	}
	p := e.pipe
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	readers := p.readers
	if len(readers) == 0 {
		p.mu.Unlock()
		return 0, unix.EPIPE
	}
	n := p.data.put(src, packets)
	p.mu.Unlock()
	if n == 0 {
		return 0, unix.EAGAIN
	}
	notify(readers, waiter.ReadableEvents)
	return n, nil
}

// Ioctl implements vfs.Ioctler.
func (e *End) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	if request != unix.TIOCINQ { // FIONREAD
		return 0, unix.ENOTTY
	}
	e.pipe.mu.Lock()
	queued := e.pipe.data.size
	e.pipe.mu.Unlock()
	return 0, guest.Ptr[int32](arg).Store(c, int32(queued))
}

// PipeSize implements vfs.PipeSizer.
func (e *End) PipeSize() int {
	e.pipe.mu.Lock()
	defer e.pipe.mu.Unlock()
	return e.pipe.data.capacity * pageSize
}

// SetPipeSize implements vfs.PipeSizer.
func (e *End) SetPipeSize(c vfs.Caller, size uint32) (int, error) {
	if size > 1<<31 {
		return 0, unix.EINVAL
	}
	rounded := 1 << bits.Len32(max(size, pageSize)-1)
	capacity := rounded / pageSize

	p := e.pipe
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	wasFull := p.data.full()
	defer p.unlockAfterRemoval(wasFull)
	switch {
	case capacity > p.data.capacity && rounded > MaxSize && !c.Credentials().Can(unix.CAP_SYS_RESOURCE):
		return 0, unix.EPERM
	case capacity < p.data.used:
		return 0, unix.EBUSY
	case !p.pool.grow(capacity - p.data.capacity):
		return 0, unix.EPERM
	}
	p.data.resize(capacity)
	return rounded, nil
}
