package link

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// A frame of bulkSize carries several segments. One that follows another within
	// bulkGap, in either direction, shows a bulk transfer.
	bulkSize = 32 << 10
	bulkGap  = time.Millisecond

	// bulkStreak of them tell a transfer from one large reply.
	bulkStreak = 8

	pause = 100 * time.Microsecond
)

// A moderator does for a receiver what interrupt moderation does in a network
// card. During a bulk transfer, waking for each frame or acknowledgement costs
// more than handling it, so they are left to gather for a moment.
type moderator struct {
	start    time.Time
	lastBulk atomic.Int64 // since start
	streak   atomic.Int32
}

func (m *moderator) sinceBulk() time.Duration {
	return time.Since(m.start) - time.Duration(m.lastBulk.Load())
}

// note counts a frame that is sent or received.
func (m *moderator) note(size int) {
	if size < bulkSize {
		return
	}
	gap := m.sinceBulk()
	m.lastBulk.Add(int64(gap))
	if gap > bulkGap {
		m.streak.Store(0)
	} else if m.streak.Load() < bulkStreak {
		m.streak.Add(1)
	}
}

func (m *moderator) inBulk() bool { return m.streak.Load() >= bulkStreak && m.sinceBulk() <= bulkGap }

// gather is for a receiver that has found no frame. It reports whether to look
// again, rather than wait to be woken.
func (e *Ethernet) gather() bool {
	bulk := e.moderator.inBulk()
	if !bulk && !e.backlog.open.Load() {
		return false
	}
	runtime.Gosched() // TCP first handles what has been delivered.
	if e.backlog.flush(bulk, e.sendOrDrop) {
		return true
	}
	if bulk {
		// Go's own timers would sleep for a millisecond.
		_, _ = unix.Ppoll(nil, new(unix.NsecToTimespec(int64(pause))), nil)
	}
	return bulk
}

func (e *Ethernet) sendOrDrop(pkt *stack.PacketBuffer) { _ = e.send(pkt) }
