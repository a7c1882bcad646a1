package systrap

import (
	"unsafe"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A thread is a guest thread's use of a stub.
type thread struct {
	p         *systrap
	stub      *stub
	registers platform.Registers
	trap      platform.Trap
	stopwatch host.Stopwatch

	// The stub's last signal frame, whose place in the mailbox has been checked.
	frame   *frame
	fpState []byte

	// Guarded by p.mu.
	runner      *runner
	interrupted bool
	released    bool
	onDeath     func()
	streak      int // traps since it last slept or gave an order
}

// newThread gives s the frame that starts a thread and installs its signal stack.
func (p *systrap) newThread(s *stub) *thread {
	t := &thread{p: p, stub: s}
	t.stopwatch.Start(s.pid, s.fresh)
	s.thread, s.fresh = t, false

	const hasXSAVE, restoresSS = 1, 2 | 4 // uc_flags
	frameOffset, fpOffset := frameLayout()
	t.locate(frameOffset, fpOffset)
	*t.frame = frame{flags: hasXSAVE | restoresSS, fpStateAddress: uint64(s.address) + fpOffset}
	t.frame.stack.base, t.frame.stack.size = uint64(s.address), stackSize
	_ = platform.CleanFPState(t.fpState, nil)
	s.box.frame.Store(uint64(s.address) + frameOffset)
	return t
}

func (t *thread) locate(frameOffset, fpOffset uint64) {
	stack := t.stub.box.stack[:]
	t.frame = (*frame)(unsafe.Pointer(&stack[frameOffset]))
	t.fpState = stack[fpOffset:][:platform.FPStateSize()]
}

// findFrame follows the stub's pointers, if they stay within its stack.
func (t *thread) findFrame() bool {
	s := t.stub
	frameOffset := s.box.frame.Load() - uint64(s.address)
	if frameOffset%8 != 0 || frameOffset > stackSize-uint64(unsafe.Sizeof(frame{})) {
		return false
	}
	fpOffset := (*frame)(unsafe.Pointer(&s.box.stack[frameOffset])).fpStateAddress - uint64(s.address)
	if fpOffset > stackSize-uint64(len(t.fpState)) {
		return false
	}
	t.locate(frameOffset, fpOffset)
	return true
}

func (t *thread) Registers() *platform.Registers { return &t.registers }

func (t *thread) Run(r platform.Runner) *platform.Trap {
	t.trap = t.run(r.(*runner))
	return &t.trap
}

func (t *thread) run(r *runner) platform.Trap {
	p, s := t.p, t.stub
	p.mu.Lock()
	if dead := s.dead; dead || t.interrupted {
		t.interrupted = false
		p.mu.Unlock()
		if dead {
			return platform.Trap{Kind: platform.TrapDead}
		}
		t.registers.Orig_rax = ^uint64(0)
		return platform.Trap{Kind: platform.TrapInterrupt}
	}
	t.frame.store(&t.registers)
	s.box.fsBase, s.box.gsBase = t.registers.Fs_base, t.registers.Gs_base
	t.runner, r.thread = r, t
	apart := p.considerSpinning(t)
	p.running++
	b := p.handOver(s, turnResume)
	p.mu.Unlock()

	if apart {
		p.listener.wakeOnSameCore(false)
		b.ring()
		p.listener.wakeOnSameCore(true)
	} else {
		b.ring()
	}
	r.yield()

	p.mu.Lock()
	t.interrupted = false
	if !s.dead && !t.findFrame() {
		p.kill(s.space)
	}
	dead := s.dead
	p.mu.Unlock()
	if dead {
		return platform.Trap{Kind: platform.TrapDead}
	}
	t.frame.load(&t.registers)
	t.registers.Fs_base, t.registers.Gs_base = s.box.fsBase, s.box.gsBase
	info := t.frame.info
	trap := info.Trap(&t.registers)
	if trap.Kind == platform.TrapFault {
		trap.Vector, trap.ErrorCode = t.frame.vector, t.frame.errorCode
	}
	return trap
}

func (t *thread) FPState(dst []byte) error {
	copy(dst, t.fpState)
	return nil
}

func (t *thread) SetFPState(src []byte) error { return platform.CleanFPState(t.fpState, src) }

func (t *thread) HostCall(c host.Call) (uint64, error) {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	result, err := t.p.order(t.stub, turnCall, c)
	if err != nil {
		return 0, err
	}
	return host.Result(result)
}

func (t *thread) Interrupt() {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.released || t.interrupted {
		return
	}
	t.interrupted = true
	if s := t.stub; s.turn == turnResume && !s.dead {
		// The guest can mask the signal through rt_sigreturn, hence a deadline.
		s.pid.Signal(host.InterruptSignal)
		t.p.expect(s)
	}
}

func (t *thread) OnDeath(notify func()) {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.onDeath = notify; t.stub.dead && !t.released {
		go notify()
	}
}

func (t *thread) CPUTime() platform.CPUTime { return t.stopwatch.Read() }

func (t *thread) Release() {
	t.stopwatch.Stop()
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if s := t.stub; !t.released {
		t.p.coolDown(s)
		t.released, s.thread = true, nil
		s.space.retire(s)
	}
}
