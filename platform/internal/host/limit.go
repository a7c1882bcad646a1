package host

import (
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// cushionSize is more than the Sentry needs to end a process.
const cushionSize = 512 << 10

// A Limit keeps the host from killing bystanders at a cgroup's memory limit. The host
// waits for its victim's memory only until that task has exited. If anyone is short of a page
// after that, it kills again. Two things hold the memory for longer:
//
//   - A copy by the Sentry, which may itself be short of pages. So the stub faults those in
//     first ([Memory.ToPopulate]), and if it is killed for that, nobody is left waiting.
//   - The stubs of the other threads, which die a moment later. So the Sentry has a cushion of
//     pages, which it gives up as soon as it hears of the first death.
//
// The zero value does neither, and costs nothing.
type Limit struct {
	cushion atomic.Pointer[[cushionSize]byte]
	losses  atomic.Int64 // address spaces that the host has killed, and not yet freed

	// filling is held by whoever makes the cushion or takes its pages back.
	filling sync.Mutex
}

// ExpectLimit implements platform.Limitable.
func (l *Limit) ExpectLimit() error {
	l.filling.Lock()
	defer l.filling.Unlock()
	if l.cushion.Load() != nil {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, cushionSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return fmt.Errorf("map a cushion for the memory limit: %w", err)
	}
	// The host frees part of a huge page late. This fails only if it has none.
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE)
	l.cushion.Store((*[cushionSize]byte)(memory))
	l.fill()
	return nil
}

// fill stops at a loss, so as not to use up the room that the cushion has left.
func (l *Limit) fill() {
	cushion := l.cushion.Load()
	for at := 0; cushion != nil && at < cushionSize && l.losses.Load() == 0; at += platform.PageSize {
		cushion[at] = 1
	}
}

// Lose is for the first sign that the host has killed a stub. It must come before
// anything that allocates. It takes no lock, since whoever has one may be waiting for memory.
func (m *Memory) Lose() {
	if m.lost.Swap(true) {
		return
	}
	m.limit.losses.Add(1)
	if cushion := m.limit.cushion.Load(); cushion != nil {
		_ = unix.Madvise(cushion[:], unix.MADV_DONTNEED) // It fails only for locked memory.
	}
}

// Freed follows the reaping of the last stub.
func (m *Memory) Freed() {
	if !m.lost.Load() {
		return
	}
	// Filling may wait for memory, and the reaper must not.
	go func(l *Limit) {
		l.filling.Lock()
		defer l.filling.Unlock()
		l.losses.Add(-1)
		l.fill()
	}(m.limit)
}
