package kernel

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// handleSignals does all that is due before the task runs guest code again.
func (t *Task) handleSignals() {
	// A syscall that was not interrupted gives up its temporary mask first, so
	// a signal that only that mask lets through stays pending.
	if t.maskIsTemporary && t.interruption == 0 && t.Registers().Rax != errnoResult(unix.EINTR) {
		t.restoreMask()
	}
	for t.attention.Load() {
		info, action, ok := t.nextHandler()
		if !ok {
			break
		}
		t.observeSignal(&info)
		t.settleInterruption(&action)
		t.enterHandler(&info, &action)
	}
	if !t.exiting {
		t.settleInterruption(nil)
		t.restoreMask()
	}
}

// nextHandler acts on pending signals until it finds one that has a handler.
func (t *Task) nextHandler() (SignalInfo, SignalAction, bool) {
	p := t.process
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if t.killed.Load() {
			t.exiting = true
			return SignalInfo{}, SignalAction{}, false
		}
		if p.container.paused.Load() {
			t.freeze()
			continue
		}
		if p.stop.tellParent != 0 {
			t.reportContinued()
			continue
		}
		if t.mustStop() {
			t.joinStop()
			continue
		}
		tr := t.trace.Load()
		if tr.wantsStop() {
			t.reportJobState(tr)
			continue
		}
		info, ok := t.dequeue(^t.mask)
		if !ok {
			return SignalInfo{}, SignalAction{}, false
		}
		if tr != nil {
			if info, ok = t.reportSignal(tr, info); !ok {
				continue
			}
		}
		sig := info.Signal()
		switch action := p.actions.get(sig); {
		case action.caught():
			if action.Flags&saResetHandler != 0 {
				p.actions.resetHandler(sig)
			}
			return info, action, true
		case action.ignores(sig), p.shrugsOff(&info, action):
		case stopSignals.Has(sig):
			t.beginStop(sig)
		default:
			t.dieOf(info)
		}
		if t.observer() != nil {
			p.mu.Unlock()
			t.observeSignal(&info)
			p.mu.Lock()
		}
	}
}

// enterHandler makes the guest run a handler next.
func (t *Task) enterHandler(info *SignalInfo, action *SignalAction) {
	sig := info.Signal()
	if err := t.pushFrame(info, action); err != nil {
		if sig == unix.SIGSEGV && !errors.Is(err, platform.ErrDead) {
			t.crash(KernelSignal(sig))
		} else {
			t.failFrame(err)
		}
		return
	}
	t.maskIsTemporary = false // the frame has the mask to go back to
	mask := t.mask | action.Mask
	if action.Flags&saNoDefer == 0 {
		mask |= setOf(sig)
	}
	t.SetSignalMask(mask)
	if t.dropStalePace(); t.pace&Step != 0 {
		t.stopForTracer(t.trapStop(int32(unix.SIGTRAP), 0)) // entering the handler was the step
	}
}
