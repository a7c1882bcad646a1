package kvm

import (
	"unsafe"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// The last 4 GiB of every address space are the same, and ring 3 can reach only
// the vDSO in them. They are in the lower half, as PVM keeps much of the upper.
const (
	systemStart platform.Addr = 1<<47 - 4<<30

	stubAt   = systemStart
	clocksAt = systemStart + 4*pageSize
	tablesAt = systemStart + 1<<30 // the whole of the tablePool
)

// Where the stub's pieces start.
const (
	exitSize        = 4
	flushOffset     = 256
	resumeAlignment = 32
	resumeOffset    = flushOffset + resumeAlignment
	stubSize        = resumeOffset + 2
)

func stubCode() *[stubSize]byte

// The stub has an exit for each exception, and after those one for each way to make a syscall.
const (
	exceptions platform.Exception = 32
	int80      platform.Exception = 0x80

	viaInt80     = exceptions
	viaSyscall   = exceptions + 1
	viaSyscall32 = exceptions + 2
)

func exitFor(e platform.Exception) uint64 { return uint64(stubAt) + uint64(e)*exitSize }

// strayEntry is where ring 0 starts after a 32-bit syscall instruction that KVM has
// emulated, as it does under PVM: the emulator drops the upper half of the entry's
// address. So nothing may ever be mapped there, and the fault stands for the syscall.
const strayEntry = (uint64(stubAt) + uint64(viaSyscall32)*exitSize) % (1 << 32)

const _ = host.LowestAddress - strayEntry - exitSize

// The selectors are Linux's.
const (
	kernelCS    = 0x10
	kernelSS    = 0x18
	userCS32    = 0x23
	taskState   = 0x40
	cpuSelector = 0x7b // its limit is the processor's number, for the vDSO
)

const (
	cr0 = 1<<0 | 1<<1 | 1<<4 | 1<<5 | 1<<16 | 1<<18 | 1<<31 // PE, MP, ET, NE, WP, AM, PG

	cr4PAE            = 1 << 5
	cr4FXSave         = 1 << 9
	cr4SIMDFaults     = 1 << 10
	cr4SegmentBases   = 1 << 16
	cr4XSave          = 1 << 18
	cr4SMEP           = 1 << 20
	cr4ProtectionKeys = 1 << 22

	efer = 1<<0 | 1<<8 | 1<<10 | 1<<11 // SCE, LME, LMA, NXE
)

// system is what all address spaces and processors share.
type system struct {
	tables pageTables
	idt    descriptorTable

	vdso     platform.Range
	vdsoCode []byte
}

// inRing0 returns where the stub sees a page of the tablePool.
func inRing0(p physical) uint64 { return uint64(tablesAt) + uint64(p) }

func (m *machine) buildSystem() error {
	first, err := m.tables.takeRun(3)
	if err != nil {
		return err
	}
	s, code, idt := &m.system, first+pageSize, first+2*pageSize
	s.tables = pageTables{m.tables, first}

	copy(m.tables.slots.bytes(code, pageSize), stubCode()[:])
	leaf, err := s.tables.reach(stubAt, 0)
	if err != nil {
		return err
	}
	leaf[level(0).index(stubAt)] = entry(code) | present | accessed
	for p := physical(0); p < tablesEnd; p += physical(level(1).span()) {
		directory, err := s.tables.reach(platform.Addr(inRing0(p)), 1)
		if err != nil {
			return err
		}
		directory[level(1).index(platform.Addr(inRing0(p)))] = entry(p) | present | writable | huge | accessed | dirty | noExecute
	}

	gates := (*[int80 + 1][2]uint64)(unsafe.Pointer(m.tables.at(idt)))
	for e := range exceptions {
		gates[e] = interruptGate(e, e == platform.Breakpoint || e == platform.Overflow)
	}
	gates[int80] = interruptGate(viaInt80, true)
	s.idt = descriptorTable{base: inRing0(idt), limit: uint16(unsafe.Sizeof(*gates) - 1)}
	return nil
}

// interruptGate always switches stacks: after a syscall, ring 0 has the guest's.
func interruptGate(e platform.Exception, forRing3 bool) [2]uint64 {
	const firstStack, presentGate, ring3 = 1 << 32, 0x8e << 40, 3 << 45
	to := exitFor(e)
	low := to&0xffff | kernelCS<<16 | firstStack | presentGate | to>>16<<48
	if forRing3 {
		low |= ring3
	}
	return [2]uint64{low, to >> 32}
}

// addTo links the system's tables into a new tree.
func (s *system) addTo(p *pageTables) error {
	const shared level = 2
	t, err := p.reach(systemStart, shared)
	if err != nil {
		return err
	}
	ours, _ := s.tables.reach(systemStart, shared) // It is there.
	copy(t[shared.index(systemStart):], ours[shared.index(systemStart):])
	return nil
}

// shareClocks shows guests the host's vDSO and its data, so that they read the
// Sentry's clocks without a trap. That needs the host's cycle counter too.
func (m *machine) shareClocks() error {
	mappings, code, err := host.FindVDSO()
	if err != nil || code.Len() == 0 || !m.cpus.hostCycles {
		return err
	}
	s := &m.system
	all := platform.Range{Start: mappings[0].Start, End: mappings[len(mappings)-1].End}
	leaf, _ := s.tables.reach(clocksAt, 0) // It holds the stub.
	if all.Len() > uint64(around(clocksAt, viewBlock).End-clocksAt) {
		return nil
	}
	if err := m.tables.slots.set(clocksStart, unsafe.Add(nil, all.Start), all.Len(), regionReadOnly); err != nil {
		return err
	}
	for _, r := range mappings {
		for addr := r.Start; addr < r.End; addr += pageSize {
			// Linux fills only the data pages that this host's clock needs.
			if survive(func() { probe(unsafe.Add(nil, addr)) }) != nil {
				continue
			}
			offset, prot := addr-all.Start, platform.ProtRead
			if code.Contains(addr) {
				prot |= platform.ProtExec
			}
			leaf[level(0).index(clocksAt+offset)] = pageEntry(clocksStart+physical(offset), accessed, prot)
		}
	}
	s.vdso = platform.Range{Start: clocksAt + code.Start - all.Start, End: clocksAt + code.End - all.Start}
	s.vdsoCode = unsafe.Slice((*byte)(unsafe.Add(nil, code.Start)), code.Len())
	return nil
}

//go:noinline
func probe(p unsafe.Pointer) byte { return *(*byte)(p) }
