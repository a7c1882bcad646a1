package kernel

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// SignalMask is the signals that the task blocks.
func (t *Task) SignalMask() SignalSet { return t.mask }

// SetSignalMask changes SignalMask.
func (t *Task) SetSignalMask(mask SignalSet) {
	mask &^= unblockable
	if mask == t.mask {
		return
	}
	p := t.process
	p.mu.Lock()
	defer p.mu.Unlock()
	blocked := mask &^ t.mask
	t.mask = mask
	p.redirect(blocked)
	t.updateAttention()
}

// SetTemporaryMask changes the mask until the syscall returns. If a signal
// interrupts the syscall, its handler still runs under this mask.
func (t *Task) SetTemporaryMask(mask SignalSet) {
	if !t.maskIsTemporary {
		t.savedMask, t.maskIsTemporary = t.mask, true
	}
	t.SetSignalMask(mask)
}

func (t *Task) restoreMask() {
	if t.maskIsTemporary {
		t.maskIsTemporary = false
		t.SetSignalMask(t.savedMask)
	}
}

// PendingSignals is the signals that wait for the task or its process. Anyone
// may call it.
func (t *Task) PendingSignals() SignalSet { return t.pending.signals() | t.process.pending.signals() }

// updateAttention is for the task itself, with Process.mu held.
func (t *Task) updateAttention() {
	stop := &t.process.stop
	t.attention.Store(t.killed.Load() || t.mustStop() || stop.tellParent != 0 || t.PendingSignals()&^t.mask != 0 ||
		t.process.container.paused.Load() || t.trace.Load().wantsStop())
}

// Pause sleeps until a signal comes, and returns the error for that.
func (t *Task) Pause() error {
	for t.Block(time.Time{}) == nil {
	}
	return vfs.ErrRestartNoHandler
}

// takeSignal removes one of the wanted signals without running its action.
func (t *Task) takeSignal(wanted SignalSet) (SignalInfo, bool) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.dequeue(wanted &^ unblockable)
}

// AwaitSignal is sigtimedwait. It fails with unix.EAGAIN at the deadline, and
// with unix.EINTR for any other signal.
func (t *Task) AwaitSignal(wanted SignalSet, deadline time.Time) (SignalInfo, error) {
	p := t.process
	wanted &^= unblockable
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if info, ok := t.dequeue(wanted); ok {
			// A sender may have chosen this task for one of the others too.
			p.redirect(wanted & t.mask)
			return info, nil
		}
		if !deadline.IsZero() && time.Until(deadline) <= 0 {
			return SignalInfo{}, unix.EAGAIN
		}
		if t.attention.Load() {
			return SignalInfo{}, unix.EINTR
		}
		t.awaited = wanted
		p.mu.Unlock()
		_ = t.Block(deadline) // the loop finds out again why it ended
		p.mu.Lock()
		t.awaited = 0
	}
}
