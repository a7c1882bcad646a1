package aio

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A poll is a request that waits for a file to be ready. Whoever takes it out of
// Context.polls ends it.
type poll struct {
	request *Request
	file    *vfs.File
	target  vfs.Pollable
	entry   waiter.Entry
	due     atomic.Bool // a check is on its way

	mu   sync.Mutex // keeps the file open through a check
	left bool
}

// Poll finishes r once target, which is how the task sees file, has one of events.
func (r *Request) Poll(file *vfs.File, target vfs.Pollable, events waiter.EventMask) {
	c, p := r.context, &poll{request: r, file: file.Hold(), target: target}
	p.entry.Init(p, events|waiter.EventErr|waiter.EventHUp)
	target.Subscribe(&p.entry)
	c.mu.Lock()
	open := c.ring != nil
	if open {
		c.polls[p] = struct{}{}
	}
	c.mu.Unlock()
	if open {
		p.check()
	} else {
		p.end(0)
	}
}

// NotifyEvent runs under the file's locks, so it leaves the work to a goroutine.
func (p *poll) NotifyEvent(waiter.EventMask) {
	if !p.due.Swap(true) {
		go p.check()
	}
}

func (p *poll) check() {
	p.due.Store(false)
	var ready waiter.EventMask
	p.mu.Lock()
	if !p.left {
		ready = p.target.Ready(p.entry.Mask()) & p.entry.Mask()
	}
	p.mu.Unlock()
	if ready != 0 && p.request.context.take(p) {
		p.end(ready)
	}
}

func (c *Context) take(p *poll) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, found := c.polls[p]
	delete(c.polls, p)
	return found
}

func (p *poll) end(ready waiter.EventMask) {
	p.leave()
	p.request.Finish(int64(ready))
}

func (p *poll) leave() {
	p.mu.Lock()
	p.left = true
	p.mu.Unlock()
	p.target.Unsubscribe(&p.entry)
	p.file.Release()
}

// Cancel is io_cancel. Only a poll can still be waiting. Its result goes in the
// ring, which Linux reports as EINPROGRESS.
func (c *Context) Cancel(request guest.Addr) error {
	var found *poll
	c.mu.Lock()
	for p := range c.polls {
		if p.request.event.Request == request {
			found = p
		}
	}
	c.mu.Unlock()
	if found == nil || !c.take(found) {
		return unix.EINVAL
	}
	found.end(0)
	return unix.EINPROGRESS
}
