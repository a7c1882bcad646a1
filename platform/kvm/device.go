package kvm

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// DevicePath is where Linux offers KVM.
const DevicePath = "/dev/kvm"

// A Device is an open DevicePath.
type Device int

// Open is for a process that has the right to, which a Sentry has not.
func Open() (Device, error) {
	fd, err := unix.Open(DevicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	var remedy string
	switch err {
	case nil:
		return Device(fd), nil
	case unix.ENOENT, unix.ENODEV, unix.ENXIO:
		remedy = "load the kvm_intel or kvm_amd module, turn virtualization on in the firmware or nested virtualization in the cloud, or give this container the device"
	case unix.EACCES:
		remedy = "join the group that owns it, usually kvm, or run as root"
	case unix.EPERM:
		remedy = "allow the device in this process's cgroup"
	default:
		return -1, fmt.Errorf("open %s: %w", DevicePath, err)
	}
	return -1, fmt.Errorf("open %s: %w; %s", DevicePath, err, remedy)
}

// Close closes the descriptor.
func (d Device) Close() { unix.Close(int(d)) }

// features is what the host's KVM can give a machine.
type features struct {
	cpuid        *cpuidTable
	xcr0, cr4    uint64
	physicalBits int
	slots, vcpus int
}

func (d Device) capability(number int) int {
	value, _ := descriptor(d).ask(kvmCheckExtension, number) // An unknown one is 0.
	return value
}

func (d Device) features() (f features, err error) {
	const apiVersion = 12
	const capSlots, capXSave, capXCRs, capVCPUs, capSyncRegisters, capImmediateExit = 10, 55, 56, 66, 74, 136
	if version, err := descriptor(d).ask(kvmGetAPIVersion, 0); err != nil || version != apiVersion {
		return f, fmt.Errorf("%s is not a KVM device; make it again with `mknod %[1]s c 10 232`", DevicePath)
	}
	f.slots, f.vcpus = d.capability(capSlots), d.capability(capVCPUs)
	f.cpuid = &cpuidTable{count: uint32(len(f.cpuid.leaves))}
	if err := exchange(descriptor(d), kvmGetSupportedCPUID, f.cpuid); err != nil {
		return f, fmt.Errorf("ask KVM for the processor's features: %w", err)
	}
	f.cpuid.takeHostName()
	extended, newer := f.cpuid.find(cpu.Extended+1), f.cpuid.find(7)
	for _, need := range []struct {
		what string
		met  bool
	}{
		{"KVM_CAP_SYNC_REGS", d.capability(capSyncRegisters)&syncSpecial != 0},
		{"KVM_CAP_IMMEDIATE_EXIT", d.capability(capImmediateExit) != 0},
		{"XSAVE", d.capability(capXSave) != 0 && d.capability(capXCRs) != 0},
		{"no-execute pages", extended[cpu.EDX]&(1<<20) != 0},
	} {
		if !need.met {
			return f, fmt.Errorf("this host's KVM lacks %s; use --platform=systrap", need.what)
		}
	}

	// AMX is off as a whole, since no guest thread may have its data.
	const tileConfiguration = 1 << 17
	f.xcr0 = uint64(f.cpuid.find(0xd)[cpu.EAX]) & platform.FPFeatures() &^ tileConfiguration
	// PVM does not list XSAVE, but cpuid offers programs AVX only if it is on.
	f.cr4 = cr4PAE | cr4FXSave | cr4SIMDFaults | cr4XSave
	// PVM lets ring 3 use what the host has, whatever it lists.
	for _, optional := range []struct {
		listed  uint32
		control uint64
	}{
		{newer[cpu.EBX] & (1 << 0), cr4SegmentBases}, {newer[cpu.EBX] & (1 << 7), cr4SMEP}, {newer[cpu.ECX] & (1 << 3), cr4ProtectionKeys},
	} {
		if optional.listed != 0 {
			f.cr4 |= optional.control
		}
	}
	// The second field, if set, is how many bits nested paging can map.
	sizes := f.cpuid.find(cpu.Extended + 8)[cpu.EAX]
	if f.physicalBits = int(uint8(sizes >> 16)); f.physicalBits == 0 {
		f.physicalBits = max(int(uint8(sizes)), 36)
	}
	return f, nil
}

func (t *cpuidTable) find(leaf uint32) [4]uint32 {
	for _, l := range t.leaves[:t.count] {
		if l.leaf == leaf && l.subleaf == 0 {
			return l.registers
		}
	}
	return [4]uint32{}
}

// takeHostName fills in the processor's name, which KVM leaves empty.
func (t *cpuidTable) takeHostName() {
	for i, l := range t.leaves[:t.count] {
		if l.leaf >= cpu.Extended+2 && l.leaf <= cpu.Extended+4 {
			t.leaves[i].registers = cpu.ID(l.leaf, 0)
		}
	}
}

func (d Device) newMachine() (descriptor, error) {
	vm, err := descriptor(d).ask(kvmCreateVM, 0)
	if errors.Is(err, unix.EBUSY) {
		return 0, fmt.Errorf("make a virtual machine: %w; stop the other hypervisor, such as VirtualBox, that holds the processor", err)
	} else if err != nil {
		return 0, fmt.Errorf("make a virtual machine: %w", err)
	}
	return descriptor(vm), nil
}
