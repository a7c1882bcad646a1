package systrap

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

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
	// It is nil if the stub came the light way, with the registers in light.
	frame   *frame
	fpState []byte
	light   general

	usesLight bool // so GS leads to the mailbox, unless the guest wants GS
	attentive bool // the stub was spinning when last seen
	inSyscall bool // its last trap was one

	parcel
	line line

	interrupted atomic.Bool // set under p.mu

	// Guarded by p.mu.
	runner   *runner
	hurried  bool
	released bool
	onDeath  func()

	// Also guarded by p.mu: where and when it last resumed, and when it first did
	// so after sleeping.
	core                core
	sentAway            bool // it is on any core but that one
	resumed, awakeSince time.Duration
	streak              int           // quick syscalls, with no sleep or order between
	stint               time.Duration // from one resume to the next, of late
}

// newThread gives s the frame that starts a thread and installs its signal stack.
func (p *systrap) newThread(s *stub) *thread {
	t := &thread{p: p, stub: s}
	t.stopwatch.Start(s.pid, s.fresh)
	s.thread, s.fresh = t, false

	const hasXSAVE, restoresSS = 1, 2 | 4 // uc_flags
	frameOffset, fpOffset := frameLayout()
	t.locate(frameOffset, fpOffset)
	*t.frame = frame{flags: hasXSAVE | restoresSS, fpStateAddress: s.stackAddress() + fpOffset}
	t.frame.stack.base, t.frame.stack.size = s.stackAddress(), stackSize
	_ = platform.CleanFPState(t.fpState, nil)
	s.box.frame.Store(s.stackAddress() + frameOffset)
	return t
}

// like spares a child the trap by which its parent found that its code is patched.
func (t *thread) like(parent platform.Thread) *thread {
	t.usesLight = parent.(*thread).usesLight
	return t
}

func (t *thread) Registers() *platform.Registers { return &t.registers }

func (t *thread) Run(r platform.Runner) *platform.Trap {
	t.trap = t.run(r.(*runner))
	t.inSyscall = t.trap.Kind == platform.TrapSyscall
	return &t.trap
}

func (t *thread) run(r *runner) platform.Trap {
	p, s := t.p, t.stub
	if t.lost {
		t.lost, t.registers.Rax = false, ^uint64(unix.EFAULT-1)
	}
	if t.keepsLine() {
		t.storeRegisters()
		return t.runOnLine(bell{})
	}
	p.mu.Lock()
	if !s.dead && t.interrupted.Load() {
		t.interrupted.Store(false)
		p.mu.Unlock()
		t.registers.Orig_rax = ^uint64(0)
		return platform.Trap{Kind: platform.TrapInterrupt}
	}
	if !t.basesFit() {
		p.kill(s.space)
	}
	if s.dead || !t.canReturnLight() && !t.needFrame() {
		p.mu.Unlock()
		return platform.Trap{Kind: platform.TrapDead}
	}
	t.storeRegisters()
	t.runner, r.thread = r, t
	if p.prepare(t) {
		b := p.bellOf(s)
		p.mu.Unlock()
		return t.runOnLine(b)
	}
	if len(t.calls) > 0 {
		t.packCalls()
	}
	return t.awaitTrap(p.handOver(s, turnResume))
}

// awaitTrap lets other runners have the worker while guest code runs. It is
// called with p.mu held, and releases it.
func (t *thread) awaitTrap(b bell) platform.Trap {
	p, s := t.p, t.stub
	if t.interrupted.Load() && !s.waiting() {
		p.interrupt(s)
	}
	r := t.runner
	p.mu.Unlock()
	b.ring()
	r.yield()

	p.mu.Lock()
	t.interrupted.Store(false)
	t.attentive = s.waitBy == waitBySpinning && !s.rung
	alive := !s.dead && t.findFrame()
	p.mu.Unlock()
	if !alive {
		t.attentive = false
		return platform.Trap{Kind: platform.TrapDead}
	}
	return t.loadRegisters()
}

func (t *thread) basesFit() bool {
	return fitsSegmentBase(t.registers.Fs_base) && fitsSegmentBase(t.registers.Gs_base)
}

// fitsSegmentBase is false for an address that no x86-64 has. A real processor would
// fault in the stub, but QEMU's loads it.
func fitsSegmentBase(base uint64) bool { return int64(base)<<7>>7 == int64(base) }

func (t *thread) FPState(dst []byte) error {
	if err := t.withFrame(); err != nil {
		return err
	}
	copy(dst, t.fpState)
	return nil
}

func (t *thread) SetFPState(src []byte) error {
	if err := t.withFrame(); err != nil {
		return err
	}
	return platform.CleanFPState(t.fpState, src)
}

func (t *thread) HostCall(c host.Call) (uint64, error) {
	t.flush()
	t.fetched = platform.Range{}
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
	if t.released || t.interrupted.Swap(true) {
		return
	}
	if s := t.stub; s.turn == turnResume && !s.dead {
		t.p.interrupt(s)
	} else if t.line.away.Load() && !s.dead {
		s.pid.Signal(interruptSignal)
	}
}

// interrupt sets a deadline, because the guest can mask the signal through rt_sigreturn.
func (p *systrap) interrupt(s *stub) {
	s.pid.Signal(interruptSignal)
	p.expect(s)
}

func (t *thread) Hurry() {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	t.hurried = true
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
	t.release()
}

func (t *thread) release() {
	if s := t.stub; !t.released {
		t.dropLine()
		t.dropParcel()
		if t.p.dismiss(s); s.pinned != nil {
			s.pinned = nil
			t.p.setAffinity(s)
		}
		t.released, t.attentive, s.thread = true, false, nil
		s.space.retire(s, t.frame == nil)
	}
}
