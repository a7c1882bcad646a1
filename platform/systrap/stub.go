package systrap

import (
	"math/rand/v2"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A stub is one host task. It stands for one guest thread at a time, and may
// be kept for the next. The Sentry's view of it, here, is the truth.
type stub struct {
	space   *space
	slot    int           // which of the space's mailbox addresses it has
	address platform.Addr // of the mailbox, in the stub
	box     *mailbox
	slab    *slab
	birth   birth

	pid    host.PID // 0 until its first ring
	thread *thread  // nil while it is idle
	fresh  bool     // it has not stood for a thread yet
	dead   bool
	reaped bool

	// turn is turnSentry from a report until the next hand-over.
	turn   turn
	index  int // in p.active, while it has the turn
	waitBy waitBy
	avoids core
	pinned *unix.CPUSet // nil unless the guest has chosen its processors

	// A stub that has reported is spinning, or on its way to ring, or one of:
	ring     notificationID
	rung     bool
	sleeping bool

	// orders are the host calls that it may make before its next report.
	orders   []host.Call
	attempts int
	cloned   bool
	unheard  bool // it was allowed to clone, and has made no call since
	loans    loans
}

const (
	// maxRinging bounds the open notifications, which Linux keeps in a list that
	// every ring walks. Older ones move to the futex in their mailbox.
	maxRinging = 16

	// maxRepeats bounds the host calls of one hand-over beyond its orders. An honest
	// stub repeats a call only if it was stopped, frozen or interrupted half-way.
	maxRepeats = 24
)

// conceive prepares a stub for a clone order to bring to life.
func (p *systrap) conceive(in *space, slot int) (*stub, error) {
	if p.slab == nil || p.slab.used == slabSize {
		fresh, err := newSlab()
		if err != nil {
			return nil, err
		}
		p.slab = fresh
	}
	box, offset := p.slab.take()
	s := &stub{
		space: in, slot: slot, address: p.arena.Free + platform.Addr(slot)*mailboxSize,
		box: box, slab: p.slab, fresh: true, turn: turnBirth, avoids: anyCore,
	}
	// The global generator is ChaCha8 with a seed from the host.
	s.birth = birth{header: uint64(s.address) + stackTop, offset: offset, password: rand.Uint64(), fd: uint64(s.slab.fd)}
	s.permit(
		host.NewCall(unix.SYS_MMAP, uint64(s.address), mailboxSize, mailboxProt, mailboxFlags, s.birth.fd, offset),
		host.NewCall(unix.SYS_MADVISE, uint64(s.address), mailboxSize, mailboxAdvice),
	)
	in.occupy(s)
	p.unborn[s.birth.password] = s
	return s, nil
}

func (s *stub) permit(orders ...host.Call) {
	s.orders, s.attempts, s.cloned = append(s.orders[:0], orders...), 0, false
}

// waiting reports whether the Sentry has nothing more to expect of s.
func (s *stub) waiting() bool { return s.turn == turnSentry || s.dead }

// activate records that s has the turn.
func (p *systrap) activate(s *stub, next turn) {
	p.enlist(s)
	s.turn, s.index = next, len(p.active)
	p.active = append(p.active, s)
}

func (p *systrap) deactivate(s *stub) {
	if s.turn != turnSentry && s.turn != turnBirth {
		last := len(p.active) - 1
		p.active[s.index] = p.active[last]
		p.active[s.index].index = s.index
		p.active = slices.Delete(p.active, last, last+1)
	}
	s.turn = turnSentry
}

// handOver gives s the turn. The caller rings the returned bell once it has
// dropped the lock, since the stub may take this core at once.
func (p *systrap) handOver(s *stub, next turn) bell {
	p.activate(s, next)
	s.box.turn.Store(next)
	return p.bellOf(s)
}

func (p *systrap) bellOf(s *stub) (b bell) {
	switch {
	case s.rung:
		p.forgetRing(s)
		b.listener, b.id = &p.listener, s.ring
	case s.sleeping:
		s.sleeping = false
		b.futex = uintptr(unsafe.Pointer(&s.box.turn))
	}
	return b
}

// A bell wakes a stub. The zero bell is for one that is awake.
type bell struct {
	listener *listener
	id       notificationID
	futex    uintptr
}

func (b bell) ring() {
	if b.listener != nil {
		b.listener.send(response{id: b.id, value: replyLook})
	} else if b.futex != 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, b.futex, host.FutexWake, 1)
	}
}

// answer responds to a notification. It drops the lock meanwhile, as for a bell.
func (p *systrap) answer(r response) (delivered bool) {
	p.mu.Unlock()
	defer p.mu.Lock()
	return p.listener.send(r)
}

func (p *systrap) forgetRing(s *stub) {
	if s.rung {
		s.rung = false
		i := slices.Index(p.ringing, s)
		p.ringing = slices.Delete(p.ringing, i, i+1)
	}
}

// handle acts on a notification, of which only the kernel's fields are trusted.
// The filter has checked its architecture and that it comes from the stub's page.
func (p *systrap) handle(n *notification) {
	s := p.stubs[n.pid]
	if s != nil {
		s.loans.recall()
		s.unheard = false
	}
	switch {
	case s == nil:
		p.welcome(n)
	case s.dead:
	case n.number != ringSyscall:
		p.vet(s, n)
	case s.turn != turnSentry && s.box.turn.Load() != turnSentry:
		// It tired of spinning just before it was given the turn.
		p.answer(response{id: n.id, value: replyLook})
	default:
		p.forgetRing(s)
		s.ring, s.rung, s.sleeping = n.id, true, false
		p.ringing = append(p.ringing, s)
		if s.turn != turnSentry {
			p.reported(s)
			s.loans.recall()
		}
		if len(p.ringing) > maxRinging {
			p.putToSleep(p.ringing[0])
		}
	}
}

// vet lets a host call continue if it was ordered.
func (p *systrap) vet(s *stub, n *notification) {
	call := host.Call{Number: uint64(n.number), Args: n.args}
	switch s.attempts++; {
	case s.attempts > len(s.orders)+maxRepeats || !slices.Contains(s.orders, call):
		p.kill(s.space)
	case s.cloned:
		p.answer(response{id: n.id, errno: -int32(unix.EAGAIN)}) // one order, one child
	default:
		p.noteOrder()
		s.unheard = call.Number == unix.SYS_CLONE
		s.cloned = p.answer(response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) && call.Number == unix.SYS_CLONE
	}
}

func (p *systrap) putToSleep(s *stub) {
	p.forgetRing(s)
	s.sleeping = true
	p.answer(response{id: s.ring, value: replySleep})
}

// welcome learns a new stub's PID from the kernel, never from a stub's word.
func (p *systrap) welcome(n *notification) {
	s := p.unborn[n.args[0]]
	if s == nil || n.number != ringSyscall || p.closed {
		n.pid.Signal(unix.SIGKILL)
		return
	}
	// Even a thread is put in its group, in case a colluding process made it.
	group := n.pid
	if leader := s.space.leader; leader != nil {
		group = leader.pid
	}
	if err := unix.Setpgid(int(n.pid), int(group)); err != nil {
		n.pid.Signal(unix.SIGKILL)
		p.bury(s)
		return
	}
	delete(p.unborn, s.birth.password)
	s.pid, p.stubs[n.pid] = n.pid, s
	if s.space.leader == nil {
		s.space.leader = s
		s.space.Attach(s.pid, p.Layout(), &p.Limit)
	}
	p.answer(response{id: n.id, value: replyLook})
}

// reported takes the turn back from s.
func (p *systrap) reported(s *stub) {
	was := s.turn
	p.deactivate(s)
	s.orders = s.orders[:0]
	if was == turnResume {
		p.excuse(s)
		p.schedule(s.thread.runner)
	}
	if s.thread == nil {
		p.tendPool()
	} else if !s.loans.expire() {
		p.kill(s.space)
	}
}
