package kernel

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A SeccompListener is the file through which a supervisor answers the syscalls
// that a filter passes to it.
type SeccompListener struct {
	vfs.Events
	// killable makes a task whose call has been received wait through signals.
	killable bool
	gone     atomic.Bool

	mu        sync.Mutex
	waiting   []*notification // oldest first; a task has at most one
	lastID    uint64
	abandoned bool
}

type notification struct {
	id       uint64
	task     *Task
	call     seccomp.Call
	received bool
	answer   *SeccompAnswer
}

// SeccompNotice is struct seccomp_notif.
type SeccompNotice struct {
	ID    uint64
	PID   PID
	Flags uint32
	Call  seccomp.Call
}

// SeccompAnswer is struct seccomp_notif_resp.
type SeccompAnswer struct {
	ID    uint64
	Value int64
	Error int32
	Flags uint32
}

// NewSeccompListener returns a listener for one new filter.
func NewSeccompListener(killable bool) *SeccompListener {
	return &SeccompListener{killable: killable, lastID: rand.Uint64()}
}

// Listening implements seccomp.Supervisor.
func (l *SeccompListener) Listening() bool { return !l.gone.Load() }

// Abandoned implements seccomp.Supervisor.
func (l *SeccompListener) Abandoned() {
	l.mu.Lock()
	l.abandoned = true
	l.mu.Unlock()
	l.Notify(waiter.EventHUp)
}

// Close implements vfs.FileOps.
func (l *SeccompListener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.gone.Store(true)
	for _, n := range l.waiting {
		n.task.Wake()
	}
}

// Ready implements vfs.Pollable.
func (l *SeccompListener) Ready(events waiter.EventMask) (ready waiter.EventMask) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range l.waiting {
		if !n.received {
			ready |= events & waiter.ReadableEvents
		} else if n.answer == nil {
			ready |= events & waiter.WritableEvents
		}
	}
	if l.abandoned {
		ready |= waiter.EventHUp
	}
	return ready
}

// consult waits for the supervisor's answer. Its error is the syscall's.
func (l *SeccompListener) consult(t *Task, call *seccomp.Call) (SeccompAnswer, error) {
	t.settle() // The listener may change the arguments' memory before the task sleeps.
	n := &notification{task: t, call: *call}
	l.mu.Lock()
	l.lastID++
	n.id, l.waiting = l.lastID, append(l.waiting, n)
	l.mu.Unlock()
	l.Notify(waiter.ReadableEvents)

	l.mu.Lock()
	defer l.mu.Unlock()
	defer func() { l.waiting = slices.DeleteFunc(l.waiting, func(other *notification) bool { return other == n }) }()
	for interrupted := false; n.answer == nil; {
		switch {
		case l.gone.Load():
			return SeccompAnswer{}, unix.ENOSYS
		case t.killed.Load(), interrupted && (!l.killable || !n.received):
			return SeccompAnswer{}, vfs.ErrRestartSys
		}
		l.mu.Unlock()
		if interrupted {
			t.sleepUntil(func() bool { return t.woken.Swap(false) })
		} else {
			interrupted = t.Block(time.Time{}) != nil
		}
		l.mu.Lock()
	}
	return *n.answer, nil
}

// Ioctl implements vfs.Ioctler.
func (l *SeccompListener) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	// The first version of ID_VALID had the wrong direction, and ADDFD may grow.
	const oldIDValid, sizeAndDirection = 0x80082102, 0xffff0000
	t, ok := c.(*Task)
	switch {
	case !ok:
	case request == unix.SECCOMP_IOCTL_NOTIF_RECV:
		return l.receive(t, guest.Ptr[SeccompNotice](arg))
	case request == unix.SECCOMP_IOCTL_NOTIF_SEND:
		return 0, l.send(t, guest.Ptr[SeccompAnswer](arg))
	case request == unix.SECCOMP_IOCTL_NOTIF_ID_VALID, request == oldIDValid:
		id, err := guest.Ptr[uint64](arg).Load(t)
		if err == nil && l.whileAwaited(id, func(*notification) error { return nil }) != nil {
			err = unix.ENOENT
		}
		return 0, err
	case request == unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS && arg&^unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP == 0:
		return 0, nil // a hint about which core to wake on
	case request&^sizeAndDirection == unix.SECCOMP_IOCTL_NOTIF_ADDFD&^sizeAndDirection:
		return l.addFile(t, guest.Ptr[addFileRequest](arg), uint64(request>>16&0x3fff))
	}
	return 0, unix.EINVAL
}

func (l *SeccompListener) receive(t *Task, out guest.Ptr[SeccompNotice]) (int, error) {
	if old, err := out.Load(t); err != nil {
		return 0, err
	} else if old != (SeccompNotice{}) {
		return 0, unix.EINVAL
	}
	var n *notification
	_, err := t.Await(l, waiter.ReadableEvents, time.Time{}, func() (int, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if i := slices.IndexFunc(l.waiting, func(n *notification) bool { return !n.received }); i >= 0 {
			n = l.waiting[i]
			n.received = true
			return 0, nil
		}
		if l.abandoned {
			return 0, unix.ENOENT
		}
		return 0, unix.EAGAIN
	})
	if err != nil {
		return 0, err
	}
	events := waiter.WritableEvents
	if err = out.Store(t, SeccompNotice{ID: n.id, PID: t.PIDOf(n.task.ID()), Call: n.call}); err != nil {
		l.mu.Lock()
		n.received, events = false, waiter.ReadableEvents
		l.mu.Unlock()
	}
	l.Notify(events)
	return 0, err
}

// whileAwaited calls use on a notification that has been received and not answered.
func (l *SeccompListener) whileAwaited(id uint64, use func(n *notification) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.waiting, func(n *notification) bool { return n.id == id })
	if i < 0 {
		return unix.ENOENT
	}
	n := l.waiting[i]
	if !n.received || n.answer != nil {
		return unix.EINPROGRESS
	}
	err := use(n)
	if n.answer != nil {
		n.task.Wake()
	}
	return err
}

func (l *SeccompListener) send(t *Task, in guest.Ptr[SeccompAnswer]) error {
	answer, err := in.Load(t)
	switch {
	case err != nil:
		return err
	case answer.Flags&^unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE != 0, answer.Flags != 0 && (answer.Error != 0 || answer.Value != 0):
		return unix.EINVAL
	}
	return l.whileAwaited(answer.ID, func(n *notification) error {
		n.answer = &answer
		return nil
	})
}

// addFileRequest is struct seccomp_notif_addfd.
type addFileRequest struct {
	id           uint64
	flags        uint32
	source, dest vfs.FD
	destFlags    vfs.OpenFlags
}

func (l *SeccompListener) addFile(t *Task, in guest.Ptr[addFileRequest], size uint64) (int, error) {
	if size >= platform.PageSize {
		return 0, unix.EINVAL
	}
	request, err := in.LoadExtensible(t, size, uint64(unsafe.Sizeof(addFileRequest{})))
	chosen := request.flags&unix.SECCOMP_ADDFD_FLAG_SETFD != 0
	switch {
	case err != nil:
		return 0, err
	case !request.destFlags.Within(unix.O_CLOEXEC), request.dest != 0 && !chosen,
		request.flags&^(unix.SECCOMP_ADDFD_FLAG_SETFD|unix.SECCOMP_ADDFD_FLAG_SEND) != 0:
		return 0, unix.EINVAL
	}
	file, err := t.files.Get(request.source)
	if err != nil {
		return 0, err
	}
	defer file.Release()
	fd, closeOnExec := request.dest, request.destFlags != 0
	err = l.whileAwaited(request.id, func(n *notification) (err error) {
		// The task cannot leave its syscall, and so keeps its table, while the lock is held.
		if chosen {
			err = n.task.files.InstallAt(fd, file.Hold(), closeOnExec)
		} else {
			fd, err = n.task.files.Add(file.Hold(), closeOnExec)
		}
		if err == nil && request.flags&unix.SECCOMP_ADDFD_FLAG_SEND != 0 {
			n.answer = &SeccompAnswer{Value: int64(fd)}
		}
		return err
	})
	return int(fd), err
}
