package systrap

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// give hands s an order, and does not wait.
func (p *systrap) give(s *stub, kind turn, call host.Call) {
	if s.thread != nil {
		s.thread.dropLine()
		s.thread.streak = 0
	}
	if kind == turnSettle {
		p.endSplit() // A program is being loaded, and will go on with orders.
	}
	if kind == turnClone && s.thread != nil {
		p.endSplit()
		p.avoid(s, anyCore) // or the child would inherit that
	}
	s.box.call = call
	if kind == turnCall || kind == turnClone {
		s.permit(call)
	}
	b := p.handOver(s, kind)
	p.mu.Unlock()
	b.ring()
	p.mu.Lock()
}

// order has s do something and returns the register that it reports. That may
// be a lie, which can harm only its own process.
func (p *systrap) order(s *stub, kind turn, call host.Call) (uint64, error) {
	if s.dead {
		return 0, platform.ErrDead
	}
	if err := s.loans.lend(&call); err != nil {
		return 0, err
	}
	p.give(s, kind, call)
	p.awaitReport(s, s)
	if s.dead {
		return 0, platform.ErrDead
	}
	return s.box.result, nil
}

// awaitReport waits for s to report or die. If that takes too long, the
// watchdog kills the space of the one that is to blame.
func (p *systrap) awaitReport(s, blame *stub) {
	p.expect(blame)
	p.await(func() bool { return s.waiting() || blame.dead })
	p.excuse(blame)
}

// clone has parent make a stub, and waits until that is ready.
func (p *systrap) clone(parent *stub, flags uint64, in *space, slot int) (*stub, error) {
	// In its handler the parent has signals blocked, as a child must until it is ready.
	if !parent.thread.needFrame() {
		return nil, platform.ErrDead
	}
	child, err := p.conceive(in, slot)
	if err != nil {
		return nil, unix.ENOMEM
	}
	parent.box.birth = child.birth
	number := p.openClone(parent.space)
	result, err := p.order(parent, turnClone, host.NewCall(unix.SYS_CLONE, flags))
	if err == nil {
		_, err = host.Result(result)
	}
	if err == nil {
		p.awaitReport(child, parent)
		if parent.dead {
			err = platform.ErrDead
		} else if child.dead {
			err = unix.ENOMEM
		}
	}
	if err != nil {
		if child.pid != 0 {
			p.kill(in)
		}
		p.bury(child)
	}
	p.closeClone(parent, number, child.pid != 0)
	if err != nil {
		return nil, err
	}
	return child, nil
}
