package systrap

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A thread's registers are in a signal frame, or in header.light if it came the
// light way. That saves no vector state and can only return as a syscall does,
// so for anything more the stub is told to trap and leave a frame after all.

func (s *stub) stackAddress() uint64 { return uint64(s.address) + transferSize }

// lightGS is the GS base by which the light way finds the header. It is a kernel
// address, so that the guest's own use of GS faults, as with a base of 0.
func (s *stub) lightGS() uint64 { return ^s.birth.header }

func (t *thread) locate(frameOffset, fpOffset uint64) {
	stack := t.stub.box.stack[:]
	t.frame = (*frame)(unsafe.Pointer(&stack[frameOffset]))
	t.fpState = stack[fpOffset:][:platform.FPStateSize()]
}

// checkFrame follows the stub's pointers, if they stay within its stack.
func (t *thread) checkFrame() bool {
	s := t.stub
	address := s.box.frame.Load()
	if address == 0 {
		t.frame = nil
		return true
	}
	frameOffset := address - s.stackAddress()
	if frameOffset%8 != 0 || frameOffset > stackSize-uint64(unsafe.Sizeof(frame{})) {
		return false
	}
	fpOffset := (*frame)(unsafe.Pointer(&s.box.stack[frameOffset])).fpStateAddress - s.stackAddress()
	if fpOffset > stackSize-uint64(len(t.fpState)) {
		return false
	}
	t.locate(frameOffset, fpOffset)
	return true
}

// findFrame is checkFrame, and kills a stub that fails it.
func (t *thread) findFrame() bool {
	if !t.checkFrame() {
		t.p.kill(t.stub.space)
	}
	return !t.stub.dead
}

// needFrame reports whether the thread is alive and now has a signal frame.
func (t *thread) needFrame() bool {
	if t.frame == nil {
		if _, err := t.p.order(t.stub, turnFrame, host.Call{}); err == nil && t.findFrame() && t.frame == nil {
			t.p.kill(t.stub.space)
		}
	}
	return !t.stub.dead
}

// withFrame is needFrame for a caller without the lock.
func (t *thread) withFrame() error {
	if t.frame != nil {
		return nil
	}
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if !t.needFrame() {
		return platform.ErrDead
	}
	return nil
}

// canReturnLight reports whether the registers are those of a syscall that returns as usual.
func (t *thread) canReturnLight() bool {
	r := &t.registers
	cs, ss := host.Selectors(r)
	return r.Rcx == r.Rip && r.Eflags == t.light.eflags && cs == host.UserCS && ss == host.UserSS
}

// storeRegisters prepares a stub to resume that has a frame, or can return the light way.
// It writes little, since the stub must fetch each cache line that is written.
func (t *thread) storeRegisters() {
	box, r := t.stub.box, &t.registers
	if t.frame != nil {
		cs, ss := host.Selectors(r)
		t.frame.store(r)
		t.frame.cs, t.frame.ss = uint16(cs), uint16(ss)
	} else {
		var next general
		next.store(r)
		if t.light.rax, t.light.rcx = next.rax, next.rcx; next == t.light {
			box.light.rax = next.rax
		} else {
			box.light = next
		}
	}
	gsBase := r.Gs_base
	if t.usesLight && gsBase == 0 {
		gsBase = t.stub.lightGS()
	}
	if box.fsBase != r.Fs_base || box.gsBase != gsBase {
		box.fsBase, box.gsBase = r.Fs_base, gsBase
	}
	t.packCopy()
}

// loadRegisters reads the stub's report.
func (t *thread) loadRegisters() platform.Trap {
	s, r := t.stub, &t.registers
	t.unpack()
	if r.Fs_base, r.Gs_base = s.box.fsBase, s.box.gsBase; r.Gs_base == s.lightGS() {
		r.Gs_base = 0
	}
	if t.frame == nil {
		t.light = s.box.light
		t.light.load(r)
		r.Cs, r.Ss = host.UserCS, host.UserSS
		return patchedSyscall(r, r.Rip)
	}
	t.frame.load(r)
	r.Cs, r.Ss = uint64(t.frame.cs), uint64(t.frame.ss)
	info := t.frame.info
	trap := info.Trap(r)
	// A single step goes no further into the stub than its entry.
	if at := r.Rip - uint64(t.p.arena.Code); trap.Signal == unix.SIGILL && at == refusal || trap.Signal == unix.SIGTRAP && at == lightEntry {
		const resumeFlag = 1 << 16 // which the fault set
		t.usesLight, r.Eflags = true, r.Eflags&^resumeFlag
		return patchedSyscall(r, r.R11)
	}
	if trap.Kind == platform.TrapFault {
		trap.Exception, trap.ErrorCode = platform.Exception(t.frame.vector), t.frame.errorCode
	}
	return trap
}

// patchedSyscall leaves the registers as a syscall instruction would have.
func patchedSyscall(r *platform.Registers, next uint64) platform.Trap {
	r.Orig_rax, r.Rip, r.Rcx, r.R11 = uint64(int32(r.Rax)), next, next, r.Eflags
	return platform.Trap{Kind: platform.TrapSyscall, Patched: true}
}
