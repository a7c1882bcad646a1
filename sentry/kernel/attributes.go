package kernel

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

const defaultTimerSlack = 50 * time.Microsecond

// A Personality is an execution domain in its low byte, and flags above that.
type Personality uint32

// The flags that have an effect.
const (
	NoRandomize    Personality = 0x40000   // ADDR_NO_RANDOMIZE
	StickyTimeouts Personality = 0x4000000 // STICKY_TIMEOUTS
)

// IsLinux32 reports whether the domain is PER_LINUX32.
func (p Personality) IsLinux32() bool { return p&0xff == 8 }

// Attributes are the settings of a task that its children inherit. Most are only
// kept, as the host does the scheduling and the paging.
type Attributes struct {
	Nice        int32
	Policy      SchedPolicy
	Priority    int32
	IOPriority  IOPriority
	Personality Personality

	// DefaultTimerSlack is the TimerSlack that the task started with.
	TimerSlack, DefaultTimerSlack time.Duration

	MemoryPolicy mm.Policy

	// What prctl has been told.
	NoHugePages, ChoseMemoryErrors, EarlyMemoryErrors bool

	// Without privilege, OOMAdjustment cannot go below LeastOOMAdjustment.
	OOMAdjustment, LeastOOMAdjustment int16

	// Affinity is nil for all processors.
	Affinity *unix.CPUSet
}

// inherited returns the attributes of a child.
func (a Attributes) inherited() Attributes {
	a.DefaultTimerSlack = a.TimerSlack
	if a.Policy&unix.SCHED_RESET_ON_FORK == 0 {
		return a
	}
	a.Policy &^= unix.SCHED_RESET_ON_FORK
	if a.Policy == unix.SCHED_FIFO || a.Policy == unix.SCHED_RR {
		a.Policy, a.Priority, a.Nice = unix.SCHED_NORMAL, 0, 0
	}
	a.Nice = max(a.Nice, 0)
	return a
}

// Attributes returns the task's settings. Anyone may call it.
func (t *Task) Attributes() Attributes {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.attributes
}

// UpdateAttributes lets change, which takes no lock, edit the task's settings.
// Anyone may call it.
func (t *Task) UpdateAttributes(change func(*Attributes)) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	change(&t.attributes)
}

// SetTimerSlack takes 0 for the task's default. Anyone may call it.
func (t *Task) SetTimerSlack(slack time.Duration) {
	t.UpdateAttributes(func(a *Attributes) { a.TimerSlack = cmp.Or(slack, a.DefaultTimerSlack) })
}
