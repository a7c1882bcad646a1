package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// SignalStack is stack_t.
type SignalStack struct {
	Base  guest.Addr
	Flags stackFlags
	_     uint32
	Size  uint64
}

type stackFlags uint32

const (
	stackInUse      stackFlags = 1
	stackDisabled   stackFlags = 2
	stackAutoDisarm stackFlags = 1 << 31

	minSignalStack = 2048
)

func (s *SignalStack) contains(sp guest.Addr) bool { return sp > s.Base && uint64(sp-s.Base) <= s.Size }

// inUse reports whether a handler is running on the stack. One that disarms
// itself cannot be: it would be disabled now.
func (s *SignalStack) inUse(sp guest.Addr) bool {
	return s.Flags&stackAutoDisarm == 0 && s.contains(sp)
}

// AltStack is the task's alternate signal stack, as sigaltstack reports it.
func (t *Task) AltStack() SignalStack {
	s := t.altStack
	s.Flags &= stackAutoDisarm
	if s.Size == 0 {
		s.Flags |= stackDisabled
	} else if s.inUse(guest.Addr(t.Registers().Rsp)) {
		s.Flags |= stackInUse
	}
	return s
}

// SetAltStack changes AltStack.
func (t *Task) SetAltStack(s SignalStack) error {
	if t.altStack.inUse(guest.Addr(t.Registers().Rsp)) {
		return unix.EPERM
	}
	switch s.Flags &^ stackAutoDisarm {
	case stackDisabled:
		s.Base, s.Size = 0, 0
	case 0, stackInUse:
		if s.Size < minSignalStack {
			return unix.ENOMEM
		}
	default:
		return unix.EINVAL
	}
	t.altStack = SignalStack{Base: s.Base, Flags: s.Flags, Size: s.Size}
	return nil
}
