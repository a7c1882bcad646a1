package kernel

import (
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// ClockTick is the unit of clock_t.
const ClockTick = 10 * time.Millisecond

// Ticks converts to clock_t, rounding down.
func Ticks(d time.Duration) int64 { return int64(d / ClockTick) }

// CPUTime is what the task has used. Anyone may call it.
func (t *Task) CPUTime() platform.CPUTime {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.cpuTime()
}

func (t *Task) cpuTime() platform.CPUTime {
	if t.thread == nil {
		return t.earlierCPU
	}
	// Asking the platform costs host calls, so a task is asked once in each sleep.
	if sleep := t.sleeping.Load(); sleep == 0 || sleep != t.sampledSleep {
		t.sampledSleep, t.sampledCPU = sleep, t.earlierCPU.Add(t.thread.CPUTime())
	}
	return t.sampledCPU
}

// CPUTime is what all threads of the process have used, past ones included.
func (p *Process) CPUTime() platform.CPUTime {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cpuTime()
}

func (p *Process) cpuTime() platform.CPUTime {
	total := p.exitedCPU
	for _, t := range p.tasks {
		total = total.Add(t.cpuTime())
	}
	return total
}

// ChildrenCPUTime is what the descendants that were waited for have used.
func (p *Process) ChildrenCPUTime() platform.CPUTime {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.childrenCPU
}
