package kernel

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// An errand is work that only one task's Runner can do, since it needs that
// task's thread. The task runs it wherever it sleeps, or before more guest code,
// and the guest does not notice.
type errand struct {
	work   func() error    // must not sleep
	sender platform.Runner // nil if nobody waits
	err    error
	done   atomic.Bool
}

type errandList struct {
	any     atomic.Bool
	waiting []*errand // guarded by Process.mu
}

// ask has other run work, and returns its error, or unix.ESRCH if other exits
// first. A task that is killed stops waiting, so work must own all that it uses.
func (t *Task) ask(other *Task, work func() error) error {
	if other == t {
		return work()
	}
	return t.awaitErrand(t.sendErrand(other, work))
}

func (t *Task) sendErrand(other *Task, work func() error) *errand {
	e := &errand{work: work, sender: t.runner}
	other.process.mu.Lock()
	defer other.process.mu.Unlock()
	if other.leaving {
		e.finish(unix.ESRCH)
		return e
	}
	other.addErrand(e)
	return e
}

// addErrand is called with Process.mu held.
func (t *Task) addErrand(e *errand) {
	t.errands.waiting = append(t.errands.waiting, e)
	t.errands.any.Store(true)
	t.rouse()
}

func (t *Task) awaitErrand(e *errand) error {
	if !t.sleepUntil(e.done.Load) {
		return unix.EINTR
	}
	return e.err
}

func (e *errand) finish(err error) {
	e.err = err
	e.done.Store(true)
	if e.sender != nil {
		e.sender.Wake()
	}
}

func (t *Task) runErrands() {
	if !t.errands.any.Load() {
		return
	}
	t.settle()
	t.process.mu.Lock()
	waiting, leaving := t.errands.waiting, t.leaving
	t.errands.waiting = nil
	t.errands.any.Store(false)
	t.process.mu.Unlock()
	for _, e := range waiting {
		if leaving {
			e.finish(unix.ESRCH)
		} else {
			e.finish(e.work())
		}
	}
}

// Barrier returns once each task that uses memory, or with nil each task at all,
// has passed a full memory barrier and a serialising instruction. Any trap is both.
func (t *Task) Barrier(memory *mm.AddressSpace) error {
	var sent []*errand
	for _, other := range t.tasksUsing(memory) {
		if other.inGuest.Load() {
			sent = append(sent, t.sendErrand(other, func() error { return nil }))
		}
	}
	for _, e := range sent {
		if t.awaitErrand(e) == unix.EINTR {
			return unix.EINTR
		}
	}
	return nil
}

// tasksUsing lists the tasks that have memory as theirs, or with nil all tasks.
func (t *Task) tasksUsing(memory *mm.AddressSpace) (users []*Task) {
	look := func(p *Process) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, other := range p.tasks {
			if memory == nil || other.memory == memory {
				users = append(users, other)
			}
		}
	}
	if look(t.process); memory != nil && len(users) == memory.Users() {
		return users
	}
	for _, p := range t.kernel.Processes() {
		if p != t.process {
			look(p)
		}
	}
	return users
}
