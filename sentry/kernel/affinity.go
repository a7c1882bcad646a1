package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Affinity returns the processors that the task has chosen, of those that its
// container has now. Anyone may call it.
func (t *Task) Affinity() ProcessorSet {
	all := t.Container().Processors()
	if chosen := t.Attributes().Affinity; chosen != nil {
		return all.narrowed(ProcessorSet(*chosen))
	}
	return all
}

// SetAffinity keeps the task on some of the processors. Anyone may call it.
func (t *Task) SetAffinity(cpus unix.CPUSet) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	t.attributes.Affinity = &cpus
	t.pin()
}

// pin tells the platform. The caller holds Process.mu.
func (t *Task) pin() {
	if thread, ok := t.thread.(platform.Pinner); ok && t.attributes.Affinity != nil {
		thread.Pin(t.attributes.Affinity)
	}
}
