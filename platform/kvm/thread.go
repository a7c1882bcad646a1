package kvm

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// A thread is a guest's registers. It has a processor only during Run.
type thread struct {
	space     *space
	registers platform.Registers
	segments  dataSegments
	trap      platform.Trap
	stepping  bool // the trap flag was set on the way in
	vector    vectorState
	turn      turn
	stopwatch stopwatch
	onDeath   func() // guarded by space.mu

	interrupted atomic.Bool
	alarm       chan struct{} // ends a wait for a turn
	pinned      atomic.Pointer[unix.CPUSet]

	mu   sync.Mutex
	vcpu *vcpu
}

func (as *space) newThread() *thread {
	null := segment{ring: 3, unusable: 1}
	t := &thread{space: as, segments: dataSegments{null, null, null, null}, alarm: make(chan struct{}, 1)}
	t.vector.saved = make([]byte, platform.FPStateSize())
	_ = t.SetFPState(nil) // The initial state is a good one.
	as.mu.Lock()
	defer as.mu.Unlock()
	as.threads[t] = struct{}{}
	return t
}

func (t *thread) Registers() *platform.Registers { return &t.registers }

func (t *thread) Run(platform.Runner) *platform.Trap {
	m := t.space.m
	t.trap = platform.Trap{Kind: platform.TrapInterrupt}
	if m.turns.take(t) {
		t.runOnProcessor()
		m.turns.pass(t)
	}
	t.interrupted.Store(false)
	switch t.trap.Kind {
	case platform.TrapSyscall, platform.TrapForeignSyscall:
		return &t.trap
	case platform.TrapDead:
		t.space.kill()
	}
	t.registers.Orig_rax = ^uint64(0)
	return &t.trap
}

func (t *thread) runOnProcessor() {
	m := t.space.m
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Setting an affinity fails only if the sandbox has lost those processors.
	if cpus := t.pinned.Load(); cpus != nil && *cpus != m.cpus.anywhere {
		_ = unix.SchedSetaffinity(0, cpus)
		defer func() { _ = unix.SchedSetaffinity(0, &m.cpus.anywhere) }()
	}
	v := m.takeVCPU()
	defer m.cpus.put(v)
	t.occupy(v)
	defer t.occupy(nil)
	t.stopwatch.start(v.tid)
	inGuest := t.runOn(v)
	t.stopwatch.stop(inGuest)
}

func (t *thread) occupy(v *vcpu) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.vcpu = v
}

// runOn sets the trap, and returns how long it spent in the machine.
func (t *thread) runOn(v *vcpu) (inGuest time.Duration) {
	// A refusal is followed by page faults that find its cause, unless the host is at fault.
	const maxRefusals = 100
	as, r := t.space, &t.registers
	if !t.checkRegisters() {
		return 0
	}
	if v.loadVectorState(t) != nil {
		t.trap.Kind = platform.TrapDead
		return 0
	}
	t.segments.fs.base, t.segments.gs.base = r.Fs_base, r.Gs_base
	for refusals := 0; refusals < maxRefusals; {
		if v.rearm(); t.interrupted.Load() {
			return inGuest
		}
		v.follow(cpu.Number())
		if !as.enter(v, r, t.segments) {
			break
		}
		t.stepping = r.Eflags&flagTrap != 0
		start := time.Now()
		e := v.execute(r, &t.segments)
		inGuest += time.Since(start)
		as.leave(v, e.kind != exitEarly && e.kind != exitBroken)

		switch e.kind {
		case exitTrapped:
			if refusals = 0; !t.handle(e) {
				return inGuest
			}
		case exitRefused:
			refusals++
			as.distrustViews()
		case exitBroken:
			refusals = maxRefusals
		}
		if !t.checkRegisters() {
			return inGuest
		}
	}
	t.trap.Kind = platform.TrapDead
	return inGuest
}

func (t *thread) Interrupt() {
	t.interrupted.Store(true)
	t.ring()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.vcpu != nil {
		t.vcpu.kick()
	}
}

func (t *thread) ring() {
	select {
	case t.alarm <- struct{}{}:
	default:
	}
}

// Pin implements platform.Pinner.
func (t *thread) Pin(cpus *unix.CPUSet) {
	t.pinned.Store(cpus)
	t.Interrupt()
}

func (t *thread) Read(addr platform.Addr, dst []byte) (int, error) { return t.space.Read(addr, dst) }

func (t *thread) Write(addr platform.Addr, src []byte) (int, error) { return t.space.Write(addr, src) }

func (t *thread) OnDeath(notify func()) {
	t.space.mu.Lock()
	defer t.space.mu.Unlock()
	if t.onDeath = notify; t.space.dead {
		go notify()
	}
}

func (t *thread) CPUTime() platform.CPUTime { return t.stopwatch.read() }

func (t *thread) Release() {
	_ = t.recallVectorState(false) // It fails only to save.
	t.space.mu.Lock()
	defer t.space.mu.Unlock()
	delete(t.space.threads, t)
}
