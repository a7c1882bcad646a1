package systrap

import (
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A stub that is spinning for its answer can copy between guest memory and its
// mailbox in a fraction of the time that a host syscall takes. If that does not
// work out, for any reason, the host does the copy and decides its result.

// The Sentry's patience, in pauses, for a stub to claim a copy and to finish it.
const claimPauses, finishPauses = 64, 4096

func (t *thread) Read(addr platform.Addr, dst []byte) (int, error) {
	s := t.stub
	if t.fetched.Contains(addr) && len(dst) <= int(t.fetched.End-addr) {
		return copy(dst, s.box.transfer[addr-t.fetched.Start:]), nil
	}
	t.flush()
	if t.canCopy(addr, len(dst)) && t.stubCopies(s.address, addr, len(dst)) {
		return copy(dst, s.box.transfer[:]), nil
	}
	return s.space.Read(addr, dst)
}

func (t *thread) Write(addr platform.Addr, src []byte) (int, error) {
	s := t.stub
	t.flush()
	t.fetched = platform.Range{}
	if t.canCopy(addr, len(src)) && t.stubCopies(addr, s.address, copy(s.box.transfer[:], src)) {
		return len(src), nil
	}
	return s.space.Write(addr, src)
}

func (t *thread) canCopy(addr platform.Addr, length int) bool {
	return t.attentive && t.frame == nil && t.fitsTransfer(addr, length)
}

func (t *thread) fitsTransfer(addr platform.Addr, length int) bool {
	return length > 0 && length <= transferSize && addr <= t.p.arena.Code-platform.Addr(length)
}

func (t *thread) stubCopies(to, from platform.Addr, length int) bool {
	box := t.stub.box
	t.fetched = platform.Range{}
	box.call = host.Call{Args: [6]uint64{uint64(to), uint64(from), uint64(length)}}
	box.turn.Store(turnCopy)
	for i := 0; box.turn.Load() != turnSentry; i++ {
		pause()
		if i == claimPauses && box.turn.CompareAndSwap(turnCopy, turnSentry) {
			t.attentive = false
			return false
		}
		if i == finishPauses {
			t.attentive = false
			return t.awaitCopy()
		}
	}
	return box.result == 0
}

func (t *thread) awaitCopy() bool {
	p, s := t.p, t.stub
	p.mu.Lock()
	defer p.mu.Unlock()
	if !s.dead && s.box.turn.Load() != turnSentry {
		p.activate(s, turnCopy)
		p.awaitReport(s, s)
	}
	return !s.dead && s.box.result == 0
}
