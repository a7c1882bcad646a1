package tty

import "golang.org/x/sys/unix"

// hangUp follows the master's close.
func (t *Terminal) hangUp() { t.cutOff(func() { t.hungUp, t.output = true, nil }) }

// Revoke is vhangup: it hangs up on the files that are open now, and resets the
// terminal for whoever opens it next.
func (t *Terminal) Revoke() {
	t.cutOff(func() {
		t.revocations++
		t.configure(defaultSettings())
	})
}

func (t *Terminal) cutOff(mark func()) {
	t.mu.Lock()
	mark()
	if t.session != nil {
		t.session.HangUp(t.foreground)
	}
	t.session, t.foreground = nil, nil
	t.flushInput()
	t.mu.Unlock()
	t.replicaEvents.Notify(allEvents)
}

// hungUp is called with the terminal's mu held.
func (r *replica) hungUp() bool { return r.terminal.hungUp || r.revocations != r.terminal.revocations }

// refuseIfHungUp is the answer to every ioctl after a hang-up.
func (r *replica) refuseIfHungUp(setsForeground bool) error {
	r.terminal.mu.Lock()
	defer r.terminal.mu.Unlock()
	switch {
	case !r.hungUp():
		return nil
	case setsForeground:
		return unix.ENOTTY
	}
	return unix.EIO
}
