package kvm

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A vcpu is a virtual processor. It belongs to one thread for the length of a Run.
type vcpu struct {
	m       *machine
	fd      descriptor
	run     *runArea
	local   *local
	localAt uint64 // in ring 0

	tid     int // of the host thread that runs it, or last did
	hostCPU uint32

	// loaded is the epoch of the last entry, and flushed that of the TLB.
	loaded, flushed epoch

	// The vector state stays in the processor until another thread or the Sentry needs it.
	vectorMu sync.Mutex
	tenant   *thread
	xsave    xsaveArea
}

// local is a processor's own memory in ring 0.
type local struct {
	gdt [16]uint64
	tss [26]uint32

	// The stack, which grows down from an address that is a multiple of 16.
	replays [maxReplays + 1]uint64
	word    uint64 // an exception's error code, or on the way in the guest's AX
	frame   frame
}

var _ [0]struct{} = [unsafe.Sizeof(local{}) % 16]struct{}{}

// A frame is what an exception pushes and iretq pops.
type frame struct{ rip, cs, rflags, rsp, ss uint64 }

const (
	msrSyscallSegments = 0xc0000081
	msrSyscall         = 0xc0000082
	msrSyscall32       = 0xc0000083
	msrSyscallMask     = 0xc0000084
	msrProcessorNumber = 0xc0000103
)

const (
	flagAlways     = 1 << 1
	flagTrap       = 1 << 8
	flagInterrupts = 1 << 9

	// userFlags are CF, PF, AF, ZF, SF, TF, DF, OF, NT, RF, AC and ID.
	userFlags = 0x254dd5
)

func (m *machine) newVCPU(id int) (*vcpu, error) {
	fd, err := m.vm.ask(kvmCreateVCPU, id)
	if err != nil {
		return nil, err
	}
	v := &vcpu{m: m, fd: descriptor(fd)}
	if err := v.setUp(); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return v, nil
}

func (v *vcpu) setUp() error {
	f := &v.m.features
	if err := exchange(v.fd, kvmSetCPUID, f.cpuid); err != nil {
		return fmt.Errorf("set its features: %w", err)
	}
	xcrs := xcrList{count: 1}
	xcrs.values[0].value = f.xcr0
	if err := exchange(v.fd, kvmSetXCRs, &xcrs); err != nil {
		return fmt.Errorf("turn on its vector registers: %w", err)
	}
	err := v.setMSRs(
		msr{index: msrSyscallSegments, value: userCS32<<48 | kernelCS<<32}, msr{index: msrSyscallMask, value: userFlags | flagInterrupts},
		msr{index: msrSyscall, value: exitFor(viaSyscall)}, msr{index: msrSyscall32, value: exitFor(viaSyscall32)})
	if err != nil {
		return fmt.Errorf("set its syscall entry: %w", err)
	}
	page, err := v.m.tables.takeRun(int(unsafe.Sizeof(local{})+pageSize-1) / pageSize)
	if err != nil {
		return err
	}
	area, err := unix.MmapPtr(int(v.fd), 0, nil, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("map its registers: %w", err)
	}
	v.run, v.local, v.localAt = (*runArea)(area), (*local)(unsafe.Pointer(v.m.tables.at(page))), inRing0(page)
	v.describe()
	return nil
}

// describe fills in the descriptor tables, and the registers that never change.
func (v *vcpu) describe() {
	l := v.local
	l.gdt = [...]uint64{
		kernelCS / 8: 0x00af9b000000ffff, kernelSS / 8: 0x00cf93000000ffff,
		userCS32 / 8: 0x00cffb000000ffff, host.UserSS / 8: 0x00cff3000000ffff, host.UserCS / 8: 0x00affb000000ffff,
		cpuSelector / 8: cpuDescriptor(0),
	}
	// With its bitmap beyond its end, the task state allows ring 3 no port.
	const firstStack, bitmapOffset = 9, 25
	top := v.localAt + uint64(unsafe.Sizeof(*l))
	l.tss[firstStack], l.tss[firstStack+1], l.tss[bitmapOffset] = uint32(top), uint32(top>>32), 0xffff<<16

	const busyTask = 11
	v.run.special = specialRegisters{
		tr:  segment{base: v.localAt + uint64(unsafe.Offsetof(l.tss)), limit: uint32(unsafe.Sizeof(l.tss) - 1), selector: taskState, kind: busyTask, present: 1},
		ldt: segment{unusable: 1},
		gdt: descriptorTable{base: v.localAt, limit: uint16(unsafe.Sizeof(l.gdt) - 1)}, idt: v.m.system.idt,
		cr0: cr0, cr4: v.m.features.cr4, efer: efer,
	}
	v.run.reported = syncGeneral | syncSpecial
}

func cpuDescriptor(number uint32) uint64 {
	return 0x0040f50000000000 | uint64(number&0xffff) | uint64(number>>16&0xf)<<48
}

func (v *vcpu) setMSRs(values ...msr) error {
	list := msrList{count: uint32(len(values))}
	copy(list.values[:], values)
	set, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(v.fd), uintptr(kvmSetMSRs), uintptr(unsafe.Pointer(&list)))
	if errno != 0 {
		return errno
	} else if int(set) < len(values) {
		return unix.EINVAL
	}
	return nil
}

// takeHostCycles makes rdtsc read the host's counter. KVM offers that from Linux 5.16.
func (v *vcpu) takeHostCycles() error {
	return exchange(v.fd, kvmSetDeviceAttr, &deviceAttribute{value: new(uint64)})
}

// follow makes the guest's getcpu name a processor of the host's.
func (v *vcpu) follow(hostCPU uint32) {
	if v.hostCPU != hostCPU {
		v.hostCPU, v.local.gdt[cpuSelector/8] = hostCPU, cpuDescriptor(hostCPU)
		// Where KVM refuses, guest code has no instruction that reads it.
		_ = v.setMSRs(msr{index: msrProcessorNumber, value: uint64(hostCPU)})
	}
}

// load prepares the stub to enter ring 3.
func (v *vcpu) load(r *platform.Registers, segments dataSegments, root physical, s *stale) {
	run, l := v.run, v.local
	run.changed = syncGeneral
	if special := &run.special; special.cs.selector != kernelCS || special.data != segments || special.cr3 != uint64(root) {
		special.cs = segment{limit: 1<<32 - 1, selector: kernelCS, kind: 11, present: 1, ordinary: 1, long: 1, page: 1}
		special.ss = segment{limit: 1<<32 - 1, selector: kernelSS, kind: 3, present: 1, ordinary: 1, wide: 1, page: 1}
		special.data, special.cr3 = segments, uint64(root)
		run.changed |= syncSpecial
	}
	run.general = generalRegisters{
		r.Rax, r.Rbx, r.Rcx, r.Rdx, r.Rsi, r.Rdi, v.localAt + uint64(unsafe.Offsetof(l.frame)), r.Rbp,
		r.R8, r.R9, r.R10, r.R11, r.R12, r.R13, r.R14, r.R15, uint64(stubAt) + resumeOffset, flagAlways,
	}
	l.frame = frame{rip: r.Rip, rflags: r.Eflags&userFlags | flagInterrupts | flagAlways, rsp: r.Rsp}
	l.frame.cs, l.frame.ss = host.Selectors(r)

	if v.loaded = s.epoch; v.flushed != s.epoch {
		first := maxReplays - len(s.entries)
		for i, e := range s.entries {
			l.replays[first+i] = inRing0(e)
		}
		l.replays[maxReplays], l.word = 0, r.Rax
		run.general.rip, run.general.rsp = uint64(stubAt)+flushOffset, v.localAt+uint64(unsafe.Offsetof(l.replays))+8*uint64(first)
	}
}

// rearm forgets kicks. It comes before a look at what they may have been for.
func (v *vcpu) rearm() { atomic.StoreUint32(&v.run.requests, 0) }

// kick ends the current or the next execute. Go's runtime takes the signal for
// a request to preempt that is no longer needed.
func (v *vcpu) kick() {
	if atomic.OrUint32(&v.run.requests, leaveAtOnce)&leaveAtOnce == 0 {
		_ = unix.Tgkill(v.m.cpus.pid, v.tid, unix.SIGURG) // The thread is in Run.
	}
}

// An exit is why a processor has left the machine.
type exit struct {
	kind      exitKind
	exception platform.Exception
	errorCode uint64
	address   platform.Addr // of a page fault
}

type exitKind uint8

const (
	exitEarly       exitKind = iota // before ring 3
	exitInterrupted                 // in ring 3
	exitTrapped
	exitRefused // the host had no page for an entry
	exitBroken
)

// execute runs what was loaded, and stores the registers of ring 3.
func (v *vcpu) execute(r *platform.Registers, segments *dataSegments) exit {
	run := v.run
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(v.fd), uintptr(kvmRun), 0)
	// An exception that is half-way in would reach the next thread. So wait, for as
	// long as it takes KVM to deliver it.
	for errno == unix.EINTR && v.inRing3() && !run.settled {
		atomic.StoreUint32(&run.requests, wantWindow)
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, uintptr(v.fd), uintptr(kvmRun), 0)
	}
	g, e := &run.general, exit{kind: exitInterrupted}
	at := frame{g.rip, uint64(run.special.cs.selector), g.rflags, g.rsp, uint64(run.special.ss.selector)}
	switch {
	case errno == unix.EFAULT && v.inRing3():
		e.kind = exitRefused
	case errno != 0 && errno != unix.EINTR, errno == 0 && run.exitReason != exitIO && run.exitReason != exitWindowOpen:
		return exit{kind: exitBroken}
	case v.inRing3():
	case g.rip-uint64(stubAt) >= flushOffset:
		return exit{kind: exitEarly}
	default:
		e = exit{kind: exitTrapped, exception: platform.Exception(g.rip-uint64(stubAt)) / exitSize, address: platform.Addr(run.special.cr2)}
		if e.exception <= viaInt80 {
			at = v.local.frame
			if g.rsp < v.localAt+uint64(unsafe.Offsetof(v.local.frame)) {
				e.errorCode = uint64(uint32(v.local.word))
			}
		} else {
			at.rip = exitFor(e.exception)
		}
	}

	if at.cs&3 == 0 && at.rip == strayEntry {
		at.rip = exitFor(viaSyscall32)
	}
	// Standard KVM enters ring 0 at the syscall entry. PVM jumps there in ring 3,
	// and faults. So can guest code, whose RCX and R11 are no more trusted than any register.
	switch at.rip {
	case exitFor(viaSyscall):
		e, at = exit{kind: exitTrapped, exception: viaSyscall}, frame{g.rcx, host.UserCS, g.r11, at.rsp, host.UserSS}
	case exitFor(viaSyscall32):
		e, at = exit{kind: exitTrapped, exception: viaSyscall32}, frame{g.rcx, userCS32, g.r11, at.rsp, host.UserSS}
	}
	if at.cs&3 != 3 {
		return exit{kind: exitBroken}
	}
	*segments = run.special.data
	*r = platform.Registers{
		Rax: g.rax, Rbx: g.rbx, Rcx: g.rcx, Rdx: g.rdx, Rsi: g.rsi, Rdi: g.rdi, Rbp: g.rbp,
		R8: g.r8, R9: g.r9, R10: g.r10, R11: g.r11, R12: g.r12, R13: g.r13, R14: g.r14, R15: g.r15,
		Rip: at.rip, Cs: at.cs & 0xffff, Eflags: at.rflags&userFlags | flagInterrupts | flagAlways, Rsp: at.rsp, Ss: at.ss & 0xffff,
		Fs_base: segments.fs.base, Gs_base: segments.gs.base,
		Ds: uint64(segments.ds.selector), Es: uint64(segments.es.selector), Fs: uint64(segments.fs.selector), Gs: uint64(segments.gs.selector),
	}
	return e
}

func (v *vcpu) inRing3() bool { return v.run.special.cs.selector&3 == 3 }
