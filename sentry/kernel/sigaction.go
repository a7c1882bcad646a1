package kernel

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// SignalAction is struct sigaction as syscalls take it.
type SignalAction struct {
	Handler  guest.Addr
	Flags    actionFlags
	Restorer guest.Addr
	Mask     SignalSet
}

const (
	handlerDefault guest.Addr = 0
	handlerIgnore  guest.Addr = 1
)

type actionFlags uint64

const (
	saNoChildStop   actionFlags = 0x1
	saNoChildWait   actionFlags = 0x2
	saInfo          actionFlags = 0x4
	saExposeTagBits actionFlags = 0x800
	saRestorer      actionFlags = 0x04000000
	saOnStack       actionFlags = 0x08000000
	saRestart       actionFlags = 0x10000000
	saNoDefer       actionFlags = 0x40000000
	saResetHandler  actionFlags = 0x80000000

	// Other flags are dropped, which is how a program learns what is supported.
	knownActionFlags = saNoChildStop | saNoChildWait | saInfo | saExposeTagBits | saRestorer |
		saOnStack | saRestart | saNoDefer | saResetHandler
)

func (a SignalAction) caught() bool { return a.Handler != handlerDefault && a.Handler != handlerIgnore }

func (a SignalAction) ignores(sig unix.Signal) bool {
	return a.Handler == handlerIgnore || a.Handler == handlerDefault && ignoredByDefault.Has(sig)
}

// An actionTable has a lock of its own because CLONE_SIGHAND shares it between
// processes.
type actionTable struct {
	mu      sync.Mutex
	actions [lastSignal]SignalAction
}

func (a *actionTable) get(sig unix.Signal) SignalAction {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.actions[sig-1]
}

func (a *actionTable) swap(sig unix.Signal, next SignalAction) SignalAction {
	a.mu.Lock()
	defer a.mu.Unlock()
	old := a.actions[sig-1]
	a.actions[sig-1] = next
	return old
}

func (a *actionTable) resetHandler(sig unix.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.actions[sig-1].Handler = handlerDefault
}

// clone copies the table. With reset, it keeps only which signals are ignored.
func (a *actionTable) clone(reset bool) *actionTable {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !reset {
		return &actionTable{actions: a.actions}
	}
	c := &actionTable{}
	for i := range a.actions {
		if a.actions[i].Handler == handlerIgnore {
			c.actions[i].Handler = handlerIgnore
		}
	}
	return c
}

func (a *actionTable) summary() (ignored, caught SignalSet) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, action := range a.actions {
		if action.Handler == handlerIgnore {
			ignored |= 1 << i
		} else if action.caught() {
			caught |= 1 << i
		}
	}
	return ignored, caught
}

// SwapAction is sigaction. It changes nothing if next is nil.
func (p *Process) SwapAction(sig unix.Signal, next *SignalAction) (SignalAction, error) {
	if !ValidSignal(sig) || next != nil && unblockable.Has(sig) {
		return SignalAction{}, unix.EINVAL
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if next == nil {
		return p.actions.get(sig), nil
	}
	action := *next
	action.Flags &= knownActionFlags
	action.Mask &^= unblockable
	if action.ignores(sig) {
		p.discardEverywhere(setOf(sig))
	}
	return p.actions.swap(sig, action), nil
}

// IgnoresOrBlocks reports whether sig would have no effect on the task now,
// which a terminal asks before it stops a background job.
func (t *Task) IgnoresOrBlocks(sig unix.Signal) bool {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.mask.Has(sig) || t.process.actions.get(sig).Handler == handlerIgnore
}
