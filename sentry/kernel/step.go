package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// debugRegisters stand in for the processor's, which a stub cannot have. While
// one is enabled the task runs an instruction at a time, and is compared with
// them. So a watchpoint sees only a write that changes the value, and no read.
type debugRegisters struct {
	addresses [4]guest.Addr
	status    uint64 // DR6, less the bits that are always set
	control   uint64 // DR7
}

const (
	debugStatus, debugControl = 6, 7

	statusAlwaysSet, statusStepped = 0xffff0ff0, 1 << 14

	// The codes of SIGTRAP.
	trapBreakpoint, trapStep, trapHardware = 1, 2, 4
)

// A debugSlot is what DR7 says of one address.
type debugSlot struct {
	enabled bool
	kind    uint64
	size    int
}

const watchesExecution, watchesWrites, watchesAccess = 0, 1, 3

func (d *debugRegisters) slot(i int) debugSlot {
	bits := d.control >> (16 + 4*i)
	return debugSlot{d.control>>(2*i)&3 != 0, bits & 3, [...]int{1, 2, 8, 4}[bits>>2&3]}
}

func (d *debugRegisters) armed() bool { return d.control&0xff != 0 }

func (d *debugRegisters) check() error {
	for i, addr := range d.addresses {
		switch s := d.slot(i); {
		case addr >= platform.MaxSegmentBase:
			return unix.EINVAL
		case !s.enabled, s.kind == watchesExecution && s.size == 1, s.kind == watchesWrites && addr%guest.Addr(s.size) == 0:
		case s.kind == watchesAccess:
			return unix.ENOSPC
		default:
			return unix.EINVAL
		}
	}
	return nil
}

// DebugRegister returns one of DR0 to DR7.
func (e Tracee) DebugRegister(n int) (uint64, error) {
	return fetch(e, func(t *Task) (uint64, error) {
		switch d := &t.debug; {
		case n < len(d.addresses):
			return uint64(d.addresses[n]), nil
		case n == debugStatus:
			return d.status ^ statusAlwaysSet, nil
		case n == debugControl:
			return d.control, nil
		}
		return 0, nil
	})
}

// SetDebugRegister changes DebugRegister.
func (e Tracee) SetDebugRegister(n int, value uint64) error {
	return e.visit(func(t *Task) error {
		next := t.debug
		switch {
		case n < len(next.addresses):
			next.addresses[n] = guest.Addr(value)
		case n == debugStatus:
			next.status = value ^ statusAlwaysSet
		case n == debugControl:
			next.control = value
		default:
			return unix.EIO
		}
		err := next.check()
		if err == nil {
			t.debug = next
		}
		return err
	})
}

// watched returns the values that the watchpoints cover.
func (t *Task) watched() (values [len(debugRegisters{}.addresses)][8]byte) {
	for i, addr := range t.debug.addresses {
		if s := t.debug.slot(i); s.enabled && s.kind == watchesWrites {
			_, _ = t.memory.CopyIn(addr, values[i][:s.size]) // what cannot be read cannot be written
		}
	}
	return values
}

// step is Thread.Run for one instruction. The trap flag that does it stays out of sight.
func (t *Task) step() *platform.Trap {
	r, d := t.Registers(), &t.debug
	if t.dropStalePace(); t.pacer == nil {
		return t.thread.Run(t.runner)
	}
	var hits uint64
	for i, addr := range d.addresses {
		if s := d.slot(i); s.enabled && s.kind == watchesExecution && uint64(addr) == r.Rip && r.Eflags&flagResume == 0 {
			hits |= 1 << i
		}
	}
	if hits != 0 {
		d.status, r.Eflags, r.Orig_rax = hits, r.Eflags|flagResume, noSyscall
		return &platform.Trap{Kind: platform.TrapFault, Signal: unix.SIGTRAP, Code: trapHardware, Addr: guest.Addr(r.Rip), Exception: platform.DebugTrap}
	}

	before, own := t.watched(), r.Eflags&flagTrap != 0
	r.Eflags |= flagTrap
	trap := t.thread.Run(t.runner)
	if !own {
		if r.Eflags &^= flagTrap; trap.Kind == platform.TrapSyscall {
			r.R11 &^= flagTrap
		}
	}
	if trap.Signal != unix.SIGTRAP || trap.Code != trapStep {
		return trap
	}
	for i, after := range t.watched() {
		if after != before[i] {
			hits |= 1 << i
		}
	}
	switch {
	case own || t.pace&Step != 0:
		d.status = hits | statusStepped
	case hits != 0:
		d.status, trap.Code = hits, trapHardware
	default:
		*trap = platform.Trap{Kind: platform.TrapInterrupt}
	}
	return trap
}
