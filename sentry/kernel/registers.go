package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// Registers is PTRACE_GETREGS.
func (e Tracee) Registers() (platform.Registers, error) {
	return fetch(e, func(t *Task) (platform.Registers, error) { return *t.Registers(), nil })
}

// SetRegisters overwrites struct user_regs_struct from offset on. data fits it.
func (e Tracee) SetRegisters(offset int, data []byte) error {
	return e.visit(func(t *Task) error {
		r := t.Registers()
		next := *r
		copy(guest.Bytes(&next)[offset:], data)
		next.Eflags = r.Eflags&^restorableFlags | next.Eflags&restorableFlags
		for _, selector := range []*uint64{&next.Cs, &next.Ss, &next.Ds, &next.Es, &next.Fs, &next.Gs} {
			if *selector &= 0xffff; *selector != 0 && *selector&3 != 3 {
				return unix.EIO
			}
		}
		if next.Cs == 0 || next.Ss == 0 || max(next.Fs_base, next.Gs_base) >= platform.MaxSegmentBase {
			return unix.EIO
		}
		*r = next
		return nil
	})
}

// xsaveArea returns the task's floating-point and vector state as debuggers know it.
func (t *Task) xsaveArea() ([]byte, error) {
	state := make([]byte, platform.FPStateSize())
	if t.thread.FPState(state) != nil {
		return nil, unix.ESRCH
	}
	return platform.DebuggerFPState(state), nil
}

// XSAVEArea is the register set NT_X86_XSTATE. It starts with NT_PRFPREG.
func (e Tracee) XSAVEArea() ([]byte, error) { return fetch(e, (*Task).xsaveArea) }

// SetXSAVEArea overwrites the start of XSAVEArea.
func (e Tracee) SetXSAVEArea(data []byte) error {
	return e.visit(func(t *Task) error {
		state := make([]byte, platform.FPStateSize())
		if t.thread.FPState(state) != nil {
			return unix.ESRCH
		}
		platform.OverwriteFPState(state, data)
		return t.thread.SetFPState(state)
	})
}

// BlockedRegisters returns the registers of other, if that is t or is not running.
func (t *Task) BlockedRegisters(other *Task) (r platform.Registers, ok bool) {
	other.process.mu.Lock()
	defer other.process.mu.Unlock()
	sleep := other.sleeping.Load()
	if other.leaving || other.thread == nil || sleep == 0 && other != t {
		return r, false
	}
	r = *other.thread.Registers()
	return r, other.sleeping.Load() == sleep
}
