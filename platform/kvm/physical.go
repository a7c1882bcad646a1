package kvm

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A physical is an address in the machine's memory.
type physical uint64

const pageSize = platform.PageSize

// The machine's memory is given to KVM a bank at a time, on first use, because
// shadow paging costs the host 10 bytes for each page that KVM knows of. Frames
// take the first half from framesStart on, and views the second.
const (
	bankSize = 64 << 20

	tablesEnd   physical = 2 << 30
	clocksStart          = tablesEnd // the host's vDSO and its data
	decoyStart           = clocksStart + bankSize
	framesStart physical = 4 << 30 // above the interrupt controller's addresses
)

// slots is KVM's list of banks. Each bank's slot follows from its address.
type slots struct {
	vm descriptor

	// base is where the host sees address 0, for tables and frames.
	base unsafe.Pointer

	mu sync.Mutex
}

func (m *machine) divideMemory() error {
	end := physical(min(1<<m.features.physicalBits, m.features.slots*bankSize)) &^ (2*bankSize - 1)
	base, err := reserve(nil, uint64(end/2))
	if err != nil {
		return err
	}
	s := &slots{vm: m.vm, base: base}
	m.tables, m.frames = &tablePool{slots: s}, &framePool{slots: s, end: end / 2}
	if m.views, err = newViewPool(s, end/2, end); err != nil {
		return err
	}
	m.largestReserve = math.MaxUint64
	var info unix.Sysinfo_t
	if host.OvercommitPolicy() != host.OvercommitAlways && unix.Sysinfo(&info) == nil {
		m.largestReserve = (info.Totalram + info.Totalswap) * uint64(info.Unit)
	}
	// KVM would size its cache of shadow tables for one small machine. At worst it is slow.
	_, _ = m.vm.ask(kvmSetShadowPages, int(tablesEnd/pageSize))
	return nil
}

// reserve takes host addresses, anywhere or in place of what is at `at`.
func reserve(at unsafe.Pointer, size uint64) (unsafe.Pointer, error) {
	flags := unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	if at != nil {
		flags |= unix.MAP_FIXED
	}
	p, err := unix.MmapPtr(-1, 0, at, uintptr(size), unix.PROT_NONE, flags)
	if err != nil {
		return nil, fmt.Errorf("reserve %d GiB of addresses: %w; lift the limit with `ulimit -v unlimited`", size>>30, err)
	}
	return p, nil
}

// set makes size bytes of the host's memory appear at the start of a bank. A size of 0 removes them.
func (s *slots) set(start physical, host unsafe.Pointer, size uint64, flags uint32) error {
	return exchange(s.vm, kvmSetMemoryRegion, &memoryRegion{uint32(start / bankSize), flags, start, size, uintptr(host)})
}

// addBank adds a bank of tables or frames.
func (s *slots) addBank(start physical) error {
	bank := s.bytes(start, bankSize)
	if unix.Mprotect(bank, unix.PROT_READ|unix.PROT_WRITE) != nil || s.set(start, unsafe.Pointer(&bank[0]), bankSize, 0) != nil {
		return unix.ENOMEM
	}
	// A huge page would keep freed frames in memory. A host without them refuses.
	_ = unix.Madvise(bank, unix.MADV_NOHUGEPAGE)
	return nil
}

// forget makes KVM drop every translation, as it does whenever a slot is removed.
func (s *slots) forget() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	decoy := unsafe.Add(s.base, decoyStart)
	if err := s.set(decoyStart, decoy, pageSize, 0); err != nil {
		return err
	}
	return s.set(decoyStart, decoy, 0, 0)
}

// bytes is the host's view of tables or frames.
func (s *slots) bytes(start physical, size uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(s.base, start)), size)
}

// giveBack returns pages to the host, after which they are zero. It sorts them.
func (s *slots) giveBack(pages []physical) {
	slices.Sort(pages)
	for len(pages) > 0 {
		n := 1
		for n < len(pages) && pages[n] == pages[n-1]+pageSize {
			n++
		}
		if run := s.bytes(pages[0], uint64(n)*pageSize); unix.Madvise(run, unix.MADV_DONTNEED) != nil {
			clear(run)
		}
		pages = pages[n:]
	}
}
