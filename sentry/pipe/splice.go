package pipe

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"
)

// A Transfer moves bytes between a buffer and another file, without waiting.
type Transfer func(buffer []byte) (int, error)

// SamePipe reports whether both are ends of one pipe.
func (e *End) SamePipe(other *End) bool { return e.pipe == other.pipe }

// Peek offers the first bytes of the pipe to write, by way of scratch, and
// leaves them queued. An empty pipe answers as it does to Read.
func (e *End) Peek(scratch []byte, write Transfer) (int, error) {
	e.pipe.reading.Lock()
	defer e.pipe.reading.Unlock()
	return e.pipe.offer(scratch, write)
}

// Drain is Peek that removes as many bytes as write accepts.
func (e *End) Drain(scratch []byte, write Transfer) (int, error) {
	p := e.pipe
	p.reading.Lock()
	defer p.reading.Unlock()
	n, err := p.offer(scratch, write)
	p.mu.Lock()
	wasFull := p.data.full()
	p.data.drop(n)
	p.unlockAfterRemoval(wasFull)
	return n, err
}

func (p *pipe) offer(scratch []byte, write Transfer) (int, error) {
	p.mu.Lock()
	n, err := p.data.peek(scratch), p.whyEmpty()
	p.mu.Unlock()
	if n == 0 {
		return 0, err
	}
	return write(scratch[:n])
}

// Fill asks read for no more bytes than the pipe has room for, by way of
// scratch, and queues them. A full or broken pipe answers as it does to Write.
// read must not use a pipe.
func (e *End) Fill(scratch []byte, read Transfer) (int, error) {
	p := e.pipe
	p.writing.Lock()
	defer p.writing.Unlock()
	p.mu.Lock()
	room, broken := p.data.room(), len(p.readers) == 0
	p.mu.Unlock()
	switch {
	case broken:
		return 0, unix.EPIPE
	case room == 0:
		return 0, unix.EAGAIN
	}
	n, err := read(scratch[:min(room, len(scratch))])
	if n == 0 {
		return 0, err
	}
	p.mu.Lock()
	p.data.put(scratch[:n], false)
	readers := p.readers
	p.mu.Unlock()
	notify(readers, waiter.ReadableEvents)
	return n, nil
}
