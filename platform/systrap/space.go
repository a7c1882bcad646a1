package systrap

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A space is a host process group of stubs that share their memory. It lives
// and dies whole: if the host kills one of them, the rest follow.
type space struct {
	host.Memory
	host.Tally
	p *systrap

	// leader gives the group its number and is the target of copies, so it
	// stays, idle if need be, until the end.
	leader *stub
	slots  []*stub
	idle   []*stub
	dead   bool

	lineage
}

const (
	// maxIdle stubs are kept for a space's next threads and vforks.
	maxIdle = 4

	// maxSlots keeps the mailboxes within the arena.
	maxSlots = 1 << 17
)

func (p *systrap) newSpace() *space { return &space{p: p} }

func (as *space) occupy(s *stub) {
	for len(as.slots) <= s.slot {
		as.slots = append(as.slots, nil)
	}
	as.slots[s.slot] = s
}

func (as *space) vacate(s *stub) { as.slots[s.slot] = nil }

func (as *space) freeSlot() int {
	if slot := slices.Index(as.slots, nil); slot >= 0 {
		return slot
	}
	return len(as.slots)
}

// kill ends a space, and with it any child of its stubs that never rang.
func (p *systrap) kill(as *space) {
	if as.dead {
		return
	}
	as.dead = true
	if as.leader != nil {
		(-as.leader.pid).Signal(unix.SIGKILL)
		as.leader.pid.Signal(unix.SIGKILL) // in case it never joined its group
	}
	for _, s := range as.slots {
		if s != nil {
			p.bury(s)
		}
	}
}

func (as *space) Release() {
	as.p.mu.Lock()
	defer as.p.mu.Unlock()
	for _, s := range as.slots {
		if s != nil && s.thread != nil {
			s.thread.release()
		}
	}
	if !as.dead && !as.p.split && as.p.cores > 1 {
		// Freeing its memory is slow, and this core is about to run whoever waited.
		for _, s := range as.slots {
			if s != nil && s.pid != 0 {
				as.p.avoid(s, currentCore())
			}
		}
	}
	as.p.kill(as)
}

func (as *space) CompareAndSwap(on platform.Thread, addr platform.Addr, old, next uint32) (uint32, error) {
	if !as.MaySwap(addr) {
		return 0, unix.EFAULT
	}
	t := on.(*thread)
	t.flush()
	t.fetched = platform.Range{}
	as.p.mu.Lock()
	defer as.p.mu.Unlock()
	found, err := as.p.order(t.stub, turnSwap, host.NewCall(0, uint64(addr), uint64(old), uint64(next)))
	if err == nil && found>>32 != 0 {
		as.p.kill(as) // it faulted
		return 0, platform.ErrDead
	}
	return uint32(found), err
}

func (as *space) Fork(on platform.Thread) (platform.AddressSpace, platform.Thread, error) {
	p, parent := as.p, on.(*thread).stub
	on.(*thread).flush()
	p.mu.Lock()
	defer p.mu.Unlock()
	// The child inherits the parent's signal stack, and cannot change that while
	// it stands on it, so its mailbox takes the same address.
	child, err := p.clone(parent, host.CloneProcess, p.newSpace(), parent.slot)
	if err != nil {
		return nil, nil, err
	}
	return child.space, p.newThread(child).like(on), nil
}

func (as *space) NewThread(on platform.Thread) (platform.Thread, error) {
	p := as.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if as.dead {
		return nil, platform.ErrDead
	}
	if n := len(as.idle); n > 0 {
		s := as.idle[n-1]
		as.idle = as.idle[:n-1]
		return p.newThread(s).like(on), nil
	}
	slot := as.freeSlot()
	if slot >= maxSlots {
		return nil, unix.EAGAIN
	}
	child, err := p.clone(on.(*thread).stub, host.CloneThread, as, slot)
	if err != nil {
		return nil, err
	}
	return p.newThread(child).like(on), nil
}

// retire keeps or kills a stub whose thread has been released.
// One that came the light way is not used again: it has signals unblocked, so a
// late interrupt could overwrite its next frame.
func (as *space) retire(s *stub, light bool) {
	switch {
	case s.reaped:
		s.slab.giveBack()
	case s.dead, light && s == as.leader:
	case s == as.leader || !light && len(as.idle) < maxIdle:
		as.idle = append(as.idle, s)
	default:
		s.pid.Signal(unix.SIGKILL)
		as.p.bury(s)
	}
}
