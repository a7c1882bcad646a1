package kernel

import (
	"bytes"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// ForcedMemory is an address space as a debugger sees it, past its protections.
// It implements guest.Memory for one task, which holds no lock.
type ForcedMemory struct {
	by     *Task
	memory *mm.AddressSpace
}

// Forcing returns t's view of memory, which t holds.
func (t *Task) Forcing(memory *mm.AddressSpace) ForcedMemory { return ForcedMemory{t, memory} }

// CopyIn implements guest.Memory.
func (f ForcedMemory) CopyIn(addr guest.Addr, dst []byte) (int, error) {
	n, err := f.memory.CopyIn(addr, dst)
	if err == nil {
		return n, nil
	}
	rest := make([]byte, len(dst)-n)
	more, err := f.force(f.memory.ForceIn, addr+guest.Addr(n), rest)
	return n + copy(dst[n:], rest[:more]), err
}

// CopyOut implements guest.Memory.
func (f ForcedMemory) CopyOut(addr guest.Addr, src []byte) (int, error) {
	n, err := f.memory.CopyOut(addr, src)
	if err == nil {
		return n, nil
	}
	more, err := f.force(f.memory.ForceOut, addr+guest.Addr(n), bytes.Clone(src[n:]))
	return n + more, err
}

// force borrows a thread of the address space, since only that can change a protection.
func (f ForcedMemory) force(transfer func(platform.Thread, guest.Addr, []byte) (int, error), addr guest.Addr, data []byte) (int, error) {
	if f.by.memory == f.memory {
		return transfer(f.by.thread, addr, data)
	}
	if f.memory.Accessible(addr, 1, 0) == 0 {
		return 0, unix.EFAULT
	}
	for _, user := range f.by.tasksUsing(f.memory) {
		var n int
		switch err := f.by.ask(user, func() (err error) {
			if user.memory != f.memory {
				return unix.ESRCH
			}
			n, err = transfer(user.thread, addr, data)
			return err
		}); err {
		case unix.ESRCH:
		case unix.EINTR:
			return 0, unix.EFAULT
		default:
			return n, err
		}
	}
	return 0, unix.EFAULT
}
