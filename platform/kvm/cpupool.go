package kvm

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A cpuPool has the virtual processors, which are made as they are needed.
//
// A processor stays with one host thread where it can: before Linux 6.13, KVM waits
// for milliseconds when another runs it. Go moves goroutines among more threads than
// run at once, so there are more processors than turns.
type cpuPool struct {
	pid        int
	anywhere   unix.CPUSet // the host processors that the Sentry may use
	hostCycles bool        // rdtsc reads the same inside as outside

	mu          sync.Mutex
	freed       sync.Cond
	idle        []*vcpu // the longest idle first
	made, limit int
}

const (
	// The host's scheduler shares its processors among this many guest threads for each.
	turnsPerCPU = 4

	vcpusPerTurn = 2
)

func (m *machine) startProcessors() error {
	p := &m.cpus
	p.pid, p.freed.L = unix.Getpid(), &p.mu
	if err := unix.SchedGetaffinity(0, &p.anywhere); err != nil {
		return err
	}
	m.turns.limit = min(turnsPerCPU*p.anywhere.Count(), m.features.vcpus)
	p.limit = min(vcpusPerTurn*m.turns.limit, m.features.vcpus)
	first, err := m.newVCPU(0)
	if err != nil {
		return err
	}
	p.idle, p.made, p.hostCycles = []*vcpu{first}, 1, first.takeHostCycles() == nil
	return nil
}

// takeVCPU is called by a goroutine that has a turn and is locked to its thread.
func (m *machine) takeVCPU() *vcpu {
	p, tid := &m.cpus, unix.Gettid()
	p.mu.Lock()
	defer p.mu.Unlock()
	i := len(p.idle) - 1
	for i >= 0 && p.idle[i].tid != tid && p.idle[i].tid != 0 {
		i--
	}
	if i < 0 && p.made < p.limit {
		// If the host refuses, those that exist will do. A number cannot be tried twice.
		v, err := m.newVCPU(p.made)
		if p.made++; err == nil && (!p.hostCycles || v.takeHostCycles() == nil) {
			v.tid = tid
			return v
		}
	}
	for len(p.idle) == 0 {
		p.freed.Wait()
	}
	i = max(i, 0)
	v := p.idle[i]
	v.tid, p.idle = tid, slices.Delete(p.idle, i, i+1)
	return v
}

func (p *cpuPool) put(v *vcpu) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, v)
	p.freed.Signal()
}
