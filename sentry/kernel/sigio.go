package kernel

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// OwnerKind is one of F_OWNER_*.
type OwnerKind int32

// What a file's owner can be.
const (
	OwnerThread OwnerKind = iota
	OwnerProcess
	OwnerGroup
)

// FileOwner is struct f_owner_ex: who gets a file's SIGIO. ID 0 is nobody.
type FileOwner struct {
	Kind OwnerKind
	ID   PID
}

// A SignalledIO sends SIGIO to a file's owner when the file has O_ASYNC and
// becomes ready.
type SignalledIO struct {
	file      *vfs.File
	recipient atomic.Pointer[recipient]
	signal    atomic.Int32 // from F_SETSIG; 0 for a plain SIGIO
	fd        atomic.Int32 // through which O_ASYNC was set

	mu    sync.Mutex // taken before the file's locks, and never by NotifyEvent
	entry waiter.Entry
}

// A recipient is an owner as it was found, so that a reused ID gets nothing.
type recipient struct {
	kind    OwnerKind
	id      *ID
	task    *Task
	process *Process
	group   *ProcessGroup

	// Who set the owner.
	realUID, effectiveUID auth.UID
}

// SignalledIOOf returns the one SignalledIO of f.
func SignalledIOOf(f *vfs.File) *SignalledIO {
	return vfs.Watcher(f, func() *SignalledIO {
		s := &SignalledIO{file: f}
		s.recipient.Store(&recipient{})
		return s
	})
}

func findRecipient(kind OwnerKind, id *ID) (r recipient, found bool) {
	switch r.kind, r.id = kind, id; kind {
	case OwnerThread:
		r.task = id.Task()
	case OwnerProcess:
		r.process = id.Process()
	case OwnerGroup:
		r.group = id.Group()
	}
	return r, r.task != nil || r.process != nil || r.group != nil
}

// Owner returns the owner, whose ID is 0 once it has gone.
func (s *SignalledIO) Owner(t *Task) FileOwner {
	r := s.recipient.Load()
	if _, found := findRecipient(r.kind, r.id); !found {
		return FileOwner{Kind: r.kind}
	}
	return FileOwner{r.kind, t.PIDOf(r.id)}
}

// SetOwner is F_SETOWN_EX. The owner gets only signals that t could send now.
func (s *SignalledIO) SetOwner(t *Task, owner FileOwner) error {
	if owner.Kind < OwnerThread || owner.Kind > OwnerGroup {
		return unix.EINVAL
	}
	r, _ := findRecipient(owner.Kind, t.PIDNamespace().ID(owner.ID))
	// Linux takes any ID in use, and signals nobody if it is of another kind.
	if r.id == nil && owner.ID != 0 {
		return unix.ESRCH
	}
	r.realUID, r.effectiveUID = t.Credentials().RealUID, t.Credentials().EffectiveUID
	s.recipient.Store(&r)
	return nil
}

// Signal is F_GETSIG.
func (s *SignalledIO) Signal() unix.Signal { return unix.Signal(s.signal.Load()) }

// SetSignal is F_SETSIG.
func (s *SignalledIO) SetSignal(sig unix.Signal) error {
	if sig != 0 && !ValidSignal(sig) {
		return unix.EINVAL
	}
	s.signal.Store(int32(sig))
	return nil
}

// Enable sets or clears O_ASYNC. It reports whether the file is of a kind that
// can have it: a pipe, a socket, inotify, or a device that makes callers wait.
func (s *SignalledIO) Enable(fd vfs.FD, on bool) bool {
	f := s.file
	_, signals := f.Ops().(vfs.Signaller)
	if f.Location().Type() == 0 && !signals || !vfs.CanWait(f.Ops()) {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch subscribed := s.entry.Mask() != 0; {
	case on && !subscribed:
		events := waiter.EventErr | waiter.EventHUp
		if f.Flags().Readable() {
			events |= waiter.ReadableEvents
		}
		if f.Flags().Writable() {
			events |= waiter.WritableEvents
		}
		s.fd.Store(int32(fd))
		s.entry.Init(s, events)
		f.Subscribe(&s.entry)
		f.ChangeFlags(unix.O_ASYNC, unix.O_ASYNC)
	case !on && subscribed:
		f.Unsubscribe(&s.entry)
		s.entry.Init(nil, 0)
		f.ChangeFlags(unix.O_ASYNC, 0)
	}
	return true
}

// FileReleased implements vfs.ReleaseWatcher.
func (s *SignalledIO) FileReleased(*vfs.File) { s.Enable(0, false) }

// NotifyEvent implements waiter.EventListener.
func (s *SignalledIO) NotifyEvent(events waiter.EventMask) {
	s.send(s.describe(events))
}

// Adopt makes t's process the owner, if there is none, as a lease and F_NOTIFY do.
func (s *SignalledIO) Adopt(t *Task) {
	if s.recipient.Load().id == nil {
		_ = s.SetOwner(t, FileOwner{OwnerProcess, t.process.PID()}) // which exists
	}
}

// Disown forgets the owner and the signal, as the end of a lease does.
func (s *SignalledIO) Disown() {
	s.recipient.Store(&recipient{})
	s.signal.Store(0)
}

// Announce tells the owner that a lease or F_NOTIFY has news for fd. It does not block.
func (s *SignalledIO) Announce(fd vfs.FD) {
	const pollMessage SignalCode = 3
	const band = unix.POLLIN | unix.EPOLLRDNORM | unix.EPOLLMSG
	if s.Signal() == 0 {
		s.send(KernelSignal(unix.SIGIO))
	} else {
		s.send(SignalInfo{Signo: s.signal.Load(), Code: pollMessage, Fields: [4]uint64{band, uint64(fd)}})
	}
}

// SignalUrgentData sends SIGURG to the file's owner, whether or not it has O_ASYNC.
func (s *SignalledIO) SignalUrgentData() { s.send(KernelSignal(unix.SIGURG)) }

func (s *SignalledIO) send(info SignalInfo) {
	r := s.recipient.Load()
	deliver := func(to *Task, send func(SignalInfo) error) {
		if r.maySignal(to.Credentials()) && send(info) != nil {
			_ = send(KernelSignal(unix.SIGIO)) // the queue is full; a standard signal cannot fail
		}
	}
	switch {
	case r.task != nil:
		deliver(r.task, r.task.SendSignal)
	case r.process != nil:
		deliver(r.process.Leader(), r.process.SendSignal)
	case r.group != nil:
		for _, p := range r.group.Processes() {
			deliver(p.Leader(), p.SendSignal)
		}
	}
}

func (r *recipient) maySignal(to *auth.Credentials) bool {
	return r.effectiveUID == 0 || r.effectiveUID == to.SavedUID || r.effectiveUID == to.RealUID ||
		r.realUID == to.SavedUID || r.realUID == to.RealUID
}

func (s *SignalledIO) describe(events waiter.EventMask) SignalInfo {
	const pollIn, pollOut, pollErr, pollHangUp SignalCode = 1, 2, 4, 6
	const writeBand = 0x200 // POLLWRBAND
	if s.Signal() == 0 {
		return KernelSignal(unix.SIGIO)
	}
	code, band := pollHangUp, waiter.EventHUp|waiter.EventErr
	switch {
	case events&waiter.ReadableEvents != 0:
		code, band = pollIn, waiter.ReadableEvents
	case events&waiter.WritableEvents != 0:
		code, band = pollOut, waiter.WritableEvents|writeBand
	case events&waiter.EventErr != 0:
		code, band = pollErr, waiter.EventErr
	}
	return SignalInfo{Signo: s.signal.Load(), Code: code, Fields: [4]uint64{uint64(band), uint64(s.fd.Load())}}
}
