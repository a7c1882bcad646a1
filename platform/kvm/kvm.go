// Package kvm runs guest code in ring 3 of a virtual machine, from which it can
// make no host syscall. It is not an API.
//
// The Sentry stays outside. Ring 0 is a stub that leaves the machine at every
// trap and enters ring 3 again. This package writes the page tables: it does the
// demand paging and the copy-on-write, in frames of the Sentry's own memory and
// in views of host files.
//
// A hypervisor that shadows page tables does not see what the host writes to them.
// So two rules hold, which revoke.go and tablepool.go carry out: an entry that has
// lost a right is stored again from inside the machine before guest code goes on,
// and a table's page is not used again until the hypervisor has forgotten it.
//
// The lock order is machine.forks, warden.mu, a parent's space.mu, its child's, then
// any one of the others, and last slots.mu and thread.mu.
package kvm

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A machine is the one virtual machine, which holds every address space.
type machine struct {
	vm       descriptor
	features features
	system   system

	tables *tablePool
	frames *framePool
	views  *viewPool
	cpus   cpuPool
	turns  turns
	warden warden

	// largestReserve is the most that one mapping may ask the host to promise.
	largestReserve uint64

	epochs atomic.Uint64
	keeper platform.CopyKeeper

	// forks is held for reading by each fork, so that none carries a page past dropCopies.
	forks sync.RWMutex

	mu     sync.Mutex
	spaces map[*space]struct{}
}

// New starts the platform, and closes device, so that no other machine can be
// made. The caller must be able to read /proc, and not yet be under its filter.
func New(device Device) (platform.Platform, error) {
	defer device.Close()
	m := &machine{spaces: map[*space]struct{}{}}
	m.keeper = m.dropCopies
	var err error
	if m.features, err = device.features(); err != nil {
		return nil, err
	}
	if m.vm, err = device.newMachine(); err != nil {
		return nil, err
	}
	if err := m.divideMemory(); err != nil {
		return nil, fmt.Errorf("set up the machine's memory: %w", err)
	}
	if err := m.buildSystem(); err != nil {
		return nil, fmt.Errorf("set up ring 0: %w", err)
	}
	if err := m.startProcessors(); err != nil {
		return nil, fmt.Errorf("make a virtual processor: %w", err)
	}
	if err := m.shareClocks(); err != nil {
		return nil, fmt.Errorf("map the host's vDSO: %w", err)
	}
	return m, nil
}

// HostCalls are the rules that the platform needs in the Sentry's own filter.
func HostCalls() []filter.Rule {
	ioctl := func(r request, why string) filter.Rule {
		return filter.Rule{Syscall: unix.SYS_IOCTL, When: filter.When(filter.Is(1, uint64(r))), Why: why}
	}
	return []filter.Rule{
		ioctl(kvmRun, "run guest code"),
		ioctl(kvmGetXSave, "save a thread's vector state"),
		ioctl(kvmSetXSave, "load a thread's vector state"),
		ioctl(kvmSetMemoryRegion, "give the machine memory as it needs it"),
		ioctl(kvmCreateVCPU, "add a virtual processor"),
		ioctl(kvmSetCPUID, "give a new virtual processor its features"),
		ioctl(kvmSetXCRs, "give a new virtual processor its vector registers"),
		ioctl(kvmSetMSRs, "give a virtual processor its syscall entry and its number"),
		ioctl(kvmSetDeviceAttr, "give a new virtual processor the host's cycle counter"),
		{
			Syscall: unix.SYS_MREMAP, When: filter.When(filter.Within(3, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED|unix.MREMAP_DONTUNMAP)),
			Why: "see more of a mapped file, whose descriptor may be closed",
		},
		{Syscall: unix.SYS_SCHED_SETAFFINITY, Why: "keep a thread on the processors that the guest chose"},
	}
}

func (m *machine) Layout() platform.Layout {
	return platform.Layout{Min: host.LowestAddress, Max: systemStart, VDSO: m.system.vdso}
}

func (m *machine) NewRunner() platform.Runner { return host.NewRunner(false) }

func (m *machine) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	as, err := m.newSpace()
	if err != nil {
		return nil, nil, err
	}
	return as, as.newThread(), nil
}

// Close leaves the machine's descriptors to the end of the process, since the
// host is slow to close them.
func (m *machine) Close() {
	for _, as := range m.allSpaces() {
		as.kill()
	}
}

func (m *machine) allSpaces() []*space {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.spaces))
}
