package pipe

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// partnerOpened tells an End that waits in open about a new End of the other kind.
const partnerOpened = waiter.EventInternal

// New returns the two files of a new pipe. flags are those of pipe2.
func (pool *Pool) New(v *vfs.VFS, c vfs.Caller, flags vfs.OpenFlags) (reader, writer *vfs.File) {
	p := pool.newPipe()
	inode := vfs.Anonymous{Name: "pipe", Mode: unix.S_IFIFO | 0o600, Reopen: p.reopen}
	reader = v.NewAnonymousFile(c, inode, unix.O_RDONLY|flags&unix.O_NONBLOCK, p.attach(unix.O_RDONLY))
	writer = reader.NewSibling(unix.O_WRONLY|flags&(unix.O_NONBLOCK|unix.O_DIRECT), p.attach(unix.O_WRONLY))
	return reader, writer
}

// reopen opens a pipe through /proc, which never waits for a partner.
func (p *pipe) reopen(_ vfs.Caller, _ vfs.Location, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if !flags.Readable() && !flags.Writable() {
		return nil, unix.EINVAL
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attach(flags), nil
}

// OpenFIFO is the vfs.Driver of FIFOs. Unless flags have O_NONBLOCK, it waits
// until the other end has been opened too.
func (pool *Pool) OpenFIFO(c vfs.Caller, at vfs.Location, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if !flags.Readable() && !flags.Writable() {
		return nil, unix.EINVAL
	}
	p := vfs.Attach(at.Inode(), pool.newPipe)
	nonblocking := flags.Has(unix.O_NONBLOCK)

	p.mu.Lock()
	if nonblocking && !flags.Readable() && len(p.readers) == 0 {
		p.mu.Unlock()
		return nil, unix.ENXIO
	}
	e := p.attach(flags)
	readers, writers := p.readers, p.writers
	e.alone, e.partnersAtOpen = len(readers) == 0 || len(writers) == 0, e.partners()
	p.mu.Unlock()

	if e.reads {
		notify(writers, partnerOpened)
	}
	if e.writes {
		notify(readers, partnerOpened)
	}
	if e.alone && !nonblocking {
		if err := e.awaitPartner(c); err != nil {
			e.Close()
			return nil, err
		}
	}
	return e, nil
}

// partners counts the Ends of the other kind that there have ever been. The
// caller holds the pipe's mu.
func (e *End) partners() uint64 {
	if e.reads {
		return e.pipe.writeOpens
	}
	return e.pipe.readOpens
}

// hasMetPartner reports whether an End of the other kind has been open at the
// same time as e, however briefly. The caller holds the pipe's mu.
func (e *End) hasMetPartner() bool { return !e.alone || e.partners() != e.partnersAtOpen }

func (e *End) awaitPartner(c vfs.Caller) error {
	entry := waiter.NewFunctionEntry(partnerOpened, func(waiter.EventMask) { c.Wake() })
	e.Subscribe(&entry)
	defer e.Unsubscribe(&entry)
	var interrupted error
	for {
		e.pipe.mu.Lock()
		met := e.hasMetPartner()
		e.pipe.mu.Unlock()
		switch {
		case met:
			return nil
		case interrupted != nil:
			return interrupted
		}
		interrupted = c.Block(time.Time{})
	}
}
