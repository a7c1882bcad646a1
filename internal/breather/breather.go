// Package breather keeps Go's runtime from fretting over a goroutine that serves
// one request after another. It is not an API.
//
// A goroutine that has not passed through the scheduler for 10 ms is preempted,
// even if it spent that time in syscalls. The runtime's monitor thread then polls
// every 20 µs for a while, and each poll takes a core from somebody.
package breather

import (
	"runtime"
	"time"
)

const interval = 5 * time.Millisecond

// A Breather belongs to one goroutine. Its zero value is ready.
type Breather struct {
	last time.Time
}

// Due reports whether it is time for Breathe.
func (b *Breather) Due() bool { return time.Since(b.last) > interval }

// Breathe passes through the scheduler.
func (b *Breather) Breathe() {
	runtime.Gosched()
	b.last = time.Now()
}
