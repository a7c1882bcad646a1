package kernel

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A ProcessorSet is some of the host's processors.
type ProcessorSet unix.CPUSet

// Processors returns those that guests run on.
func (k *Kernel) Processors() ProcessorSet {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		set.Set(0) // the host has more than a set can hold
	}
	return ProcessorSet(set)
}

// List returns the processors' numbers in order.
func (s ProcessorSet) List() (cpus []int) {
	set := unix.CPUSet(s)
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// String spells the set as Linux does a list: "0-3,8".
func (s ProcessorSet) String() string {
	var runs []string
	for cpus := s.List(); len(cpus) > 0; {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		run := strconv.Itoa(cpus[0])
		if n > 1 {
			run += "-" + strconv.Itoa(cpus[n-1])
		}
		runs, cpus = append(runs, run), cpus[n:]
	}
	return strings.Join(runs, ",")
}

// Mask spells the set as Linux does a mask: "1,0000000f".
func (s ProcessorSet) Mask() string {
	var text string
	for i := 2*len(s) - 1; i >= 0; i-- {
		switch word := uint32(s[i/2] >> (i % 2 * 32)); {
		case text != "":
			text += fmt.Sprintf(",%08x", word)
		case word != 0 || i == 0:
			text = fmt.Sprintf("%x", word)
		}
	}
	return text
}

// CPUTime is what the kernel's processes, and the children that they waited
// for, have used.
func (k *Kernel) CPUTime() (used platform.CPUTime) {
	for _, p := range k.Processes() {
		used = used.Add(p.CPUTime()).Add(p.ChildrenCPUTime())
	}
	return used
}

type loadAverage struct {
	mu      sync.Mutex
	sampled time.Duration // since the kernel started
	used    time.Duration
	values  [3]float64
}

// LoadAverage returns how many processors the kernel's tasks have kept busy
// over 1, 5 and 15 minutes. No timer ticks for it: the time that they have used
// since it was last asked for counts as spread evenly.
func (k *Kernel) LoadAverage() [3]float64 {
	const period = 5 * time.Second
	l := &k.load
	l.mu.Lock()
	defer l.mu.Unlock()
	if elapsed := time.Since(k.started) - l.sampled; elapsed >= period {
		used := k.CPUTime().Total()
		busy := float64(max(0, used-l.used)) / float64(elapsed)
		for i, minutes := range [...]float64{1, 5, 15} {
			l.values[i] = busy + (l.values[i]-busy)*math.Exp(-elapsed.Minutes()/minutes)
		}
		l.sampled, l.used = l.sampled+elapsed, used
	}
	return l.values
}
