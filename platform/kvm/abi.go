package kvm

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A request is one of KVM's ioctls.
type request uint32

const (
	kvmGetAPIVersion     request = 0xae00
	kvmCreateVM          request = 0xae01
	kvmCheckExtension    request = 0xae03
	kvmGetSupportedCPUID request = 0xc008ae05
	kvmCreateVCPU        request = 0xae41
	kvmSetShadowPages    request = 0xae44 // KVM_SET_NR_MMU_PAGES
	kvmSetMemoryRegion   request = 0x4020ae46
	kvmRun               request = 0xae80
	kvmSetMSRs           request = 0x4008ae89
	kvmSetCPUID          request = 0x4008ae90
	kvmGetXSave          request = 0x9000aea4
	kvmSetXSave          request = 0x5000aea5
	kvmSetXCRs           request = 0x4188aea7
	kvmSetDeviceAttr     request = 0x4018aee1
)

// A descriptor is that of the device, the machine or a virtual processor.
type descriptor int

// ask makes a request that takes a number and returns one.
func (d descriptor) ask(r request, arg int) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), uintptr(r), uintptr(arg))
		if errno == 0 {
			return int(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// exchange makes a request that takes a structure.
func exchange[T any](d descriptor, r request, arg *T) error {
	for {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d), uintptr(r), uintptr(unsafe.Pointer(arg)))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// runArea is struct kvm_run, which a virtual processor shares with the host.
type runArea struct {
	requests   uint32 // wantWindow and leaveAtOnce
	_          uint32
	exitReason uint32
	settled    bool // ready_for_interrupt_injection: no exception is on its way in
	_          [3]byte
	_          [2]uint64
	_          [256]byte

	reported, changed uint64 // syncGeneral and syncSpecial
	general           generalRegisters
	special           specialRegisters
}

const (
	wantWindow  = 1 << 0 // request_interrupt_window
	leaveAtOnce = 1 << 8 // immediate_exit

	syncGeneral = 1 << 0
	syncSpecial = 1 << 1

	exitIO         = 2
	exitWindowOpen = 7
)

type generalRegisters struct {
	rax, rbx, rcx, rdx, rsi, rdi, rsp, rbp uint64
	r8, r9, r10, r11, r12, r13, r14, r15   uint64
	rip, rflags                            uint64
}

type segment struct {
	base                                            uint64
	limit                                           uint32
	selector                                        uint16
	kind, present, ring, wide, ordinary, long, page uint8
	_, unusable, _                                  uint8
}

// dataSegments are those that ring 3 can load without a jump.
type dataSegments struct{ ds, es, fs, gs segment }

type descriptorTable struct {
	base  uint64
	limit uint16
	_     [3]uint16
}

type specialRegisters struct {
	cs                 segment
	data               dataSegments
	ss, tr, ldt        segment
	gdt, idt           descriptorTable
	cr0, cr2, cr3, cr4 uint64
	_, efer, _         uint64
	_                  [4]uint64
}

type memoryRegion struct {
	slot, flags uint32
	start       physical
	size        uint64
	host        uintptr
}

const regionReadOnly = 1 << 1

type cpuidLeaf struct {
	leaf, subleaf, _ uint32
	registers        [4]uint32
	_                [3]uint32
}

type cpuidTable struct {
	count, _ uint32
	leaves   [256]cpuidLeaf
}

type msr struct {
	index, _ uint32
	value    uint64
}

type msrList struct {
	count, _ uint32
	values   [4]msr
}

type xcrList struct {
	count, _ uint32
	values   [16]struct{ _, value uint64 }
	_        [16]uint64
}

type deviceAttribute struct {
	_, _  uint32 // group KVM_VCPU_TSC_CTRL
	_     uint64 // attribute KVM_VCPU_TSC_OFFSET
	value *uint64
}

type xsaveArea [4096]byte
