package host

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Memory implements the mapping and copying methods of platform.AddressSpace
// as ordinary host mappings. The threads that it is given must be Callers.
type Memory struct {
	layout platform.Layout

	limit   *Limit
	lost    atomic.Bool
	present presentRanges

	// mu is held across a copy, so that the PID cannot pass to another stub.
	mu  sync.RWMutex
	pid PID
}

// Attach names a stub that lives as long as the address space.
func (m *Memory) Attach(pid PID, layout platform.Layout, limit *Limit) {
	m.pid, m.layout, m.limit = pid, layout, limit
}

// Detach makes copies fail. It must come before that stub is reaped.
func (m *Memory) Detach() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.pid = 0
}

// order refuses to touch the arena, whatever the Sentry asks.
func (m *Memory) order(on platform.Thread, r platform.Range, number uint64, args ...uint64) error {
	if !m.holds(r) {
		return unix.EINVAL
	}
	m.present.forget(r)
	_, err := on.(Caller).HostCall(NewCall(number, args...))
	return err
}

func (m *Memory) holds(r platform.Range) bool { return r.Start < r.End && r.End <= m.layout.Max }

// MaySwap reports whether a stub may compare and swap at addr.
func (m *Memory) MaySwap(addr platform.Addr) bool { return addr%4 == 0 && addr < m.layout.Max }

// hostProt adds the read right, without which process_vm_readv would fail on
// memory that the guest itself can read.
func hostProt(prot platform.Prot) uint64 {
	if prot&platform.ProtWrite != 0 {
		prot |= platform.ProtRead
	}
	return uint64(prot)
}

// Map implements platform.AddressSpace.
func (m *Memory) Map(on platform.Thread, mapping platform.Mapping) error {
	var flags uint64 = unix.MAP_FIXED | unix.MAP_PRIVATE
	if mapping.Shared {
		flags = unix.MAP_FIXED | unix.MAP_SHARED
	}
	if mapping.FD == platform.Anonymous {
		flags |= unix.MAP_ANONYMOUS
	}
	if mapping.NoReserve {
		flags |= unix.MAP_NORESERVE
	}
	return m.order(on, mapping.Range, unix.SYS_MMAP,
		uint64(mapping.Start), mapping.Len(), hostProt(mapping.Prot), flags, uint64(mapping.FD), mapping.Offset)
}

// Unmap implements platform.AddressSpace.
func (m *Memory) Unmap(on platform.Thread, r platform.Range) error {
	return m.order(on, r, unix.SYS_MUNMAP, uint64(r.Start), r.Len())
}

// Protect implements platform.AddressSpace.
func (m *Memory) Protect(on platform.Thread, r platform.Range, prot platform.Prot) error {
	return m.order(on, r, unix.SYS_MPROTECT, uint64(r.Start), r.Len(), hostProt(prot))
}

// Discard implements platform.AddressSpace.
func (m *Memory) Discard(on platform.Thread, r platform.Range) error {
	return m.order(on, r, unix.SYS_MADVISE, uint64(r.Start), r.Len(), unix.MADV_DONTNEED)
}

// Populate implements platform.AddressSpace.
func (m *Memory) Populate(on platform.Thread, r platform.Range, write bool) error {
	var advice uint64 = unix.MADV_POPULATE_READ
	if write {
		advice = unix.MADV_POPULATE_WRITE
	}
	return m.order(on, r, unix.SYS_MADVISE, uint64(r.Start), r.Len(), advice)
}

// AdviseHuge implements platform.HugePager.
func (m *Memory) AdviseHuge(on platform.Thread, r platform.Range, wanted bool) error {
	var advice uint64 = unix.MADV_NOHUGEPAGE
	if wanted {
		advice = unix.MADV_HUGEPAGE
	}
	return m.order(on, r, unix.SYS_MADVISE, uint64(r.Start), r.Len(), advice)
}

// Remap implements platform.AddressSpace. An empty from duplicates a shared mapping.
func (m *Memory) Remap(on platform.Thread, from, to platform.Range) error {
	if from.Start > from.End || from.End > m.layout.Max || from.Start == m.layout.Max {
		return unix.EINVAL
	}
	var flags uint64
	if from.Start != to.Start {
		flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
	}
	return m.order(on, to, unix.SYS_MREMAP, uint64(from.Start), from.Len(), to.Len(), flags, uint64(to.Start))
}

// Read implements platform.AddressSpace.
func (m *Memory) Read(addr platform.Addr, dst []byte) (int, error) {
	end := m.layout.Max
	if m.layout.VDSO.Contains(addr) {
		end = m.layout.VDSO.End
	}
	return m.transfer(unix.SYS_PROCESS_VM_READV, addr, end, dst)
}

// Write implements platform.AddressSpace.
func (m *Memory) Write(addr platform.Addr, src []byte) (int, error) {
	return m.transfer(unix.SYS_PROCESS_VM_WRITEV, addr, m.layout.Max, src)
}

func (m *Memory) transfer(call uintptr, addr, end platform.Addr, buffer []byte) (int, error) {
	if len(buffer) == 0 {
		return 0, nil
	}
	if addr >= end {
		return 0, unix.EFAULT
	}
	local := unix.Iovec{Base: &buffer[0], Len: min(uint64(len(buffer)), uint64(end-addr))}
	remote := unix.RemoteIovec{Base: uintptr(addr), Len: int(local.Len)}
	m.mu.RLock()
	n, _, errno := unix.Syscall6(call, uintptr(m.pid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	m.mu.RUnlock()
	switch {
	case errno != 0:
		return 0, unix.EFAULT
	case int(n) < len(buffer):
		return int(n), unix.EFAULT
	}
	return len(buffer), nil
}
