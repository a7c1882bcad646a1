package kernel

import (
	"math"
	"sync"
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
)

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
