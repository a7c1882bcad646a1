package syscalls

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func mqueueCalls() []entry {
	return []entry{
		call4(unix.SYS_MQ_OPEN, mqOpen),
		call1(unix.SYS_MQ_UNLINK, mqUnlink),
		call5(unix.SYS_MQ_TIMEDSEND, mqTimedsend).partial("a message over 1 MiB returns ENOMEM, whatever the queue allows"),
		call5(unix.SYS_MQ_TIMEDRECEIVE, mqTimedreceive),
		call2(unix.SYS_MQ_NOTIFY, mqNotify),
		call3(unix.SYS_MQ_GETSETATTR, mqGetsetattr),
	}
}

func mqOpen(t *kernel.Task, namePtr guest.String, flags vfs.OpenFlags, mode vfs.Mode, in guest.Ptr[ipc.QueueAttributes]) (vfs.FD, error) {
	var attributes *ipc.QueueAttributes
	if in != 0 {
		loaded, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		attributes = &loaded
	}
	name, err := guest.Path(namePtr).Load(t)
	if err != nil {
		return 0, err
	}
	slots, err := t.Files().Reserve(1)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	file, err := ipc.Of(t).OpenQueue(t, name, flags, mode, attributes)
	if err != nil {
		return 0, err
	}
	fd := slots.FDs()[0]
	slots.Install(unix.O_CLOEXEC, file)
	return fd, nil
}

func mqUnlink(t *kernel.Task, namePtr guest.String) (int, error) {
	name, err := guest.Path(namePtr).Load(t)
	if err != nil {
		return 0, err
	}
	return 0, ipc.Of(t).UnlinkQueue(t, name)
}

// loadWallDeadline reads a time on CLOCK_REALTIME, which is null for never.
func loadWallDeadline(t *kernel.Task, in guest.Ptr[unix.Timespec]) (time.Time, error) {
	if in == 0 {
		return time.Time{}, nil
	}
	sinceEpoch, err := loadDuration(t, in)
	return time.Unix(0, int64(sinceEpoch)), err
}

func mqTimedsend(t *kernel.Task, fd vfs.FD, src guest.Addr, size uint64, priority uint32, timeout guest.Ptr[unix.Timespec]) (int, error) {
	const priorities = 1 << 15
	deadline, err := loadWallDeadline(t, timeout)
	if err != nil {
		return 0, err
	}
	if priority >= priorities {
		return 0, unix.EINVAL
	}
	return 0, onFileOf(t, fd, unix.EBADF, func(file *vfs.File, q *ipc.Queue) error {
		switch {
		case !file.Flags().Writable():
			return unix.EBADF
		case size > uint64(q.Attributes().MessageSize):
			return unix.EMSGSIZE
		}
		text, err := loadText(t, src, size)
		if err != nil {
			return err
		}
		return q.Send(t, ipc.Message{Type: int64(priority), Text: text}, ipc.Patience{None: file.Flags().Has(unix.O_NONBLOCK), Deadline: deadline})
	})
}

func mqTimedreceive(t *kernel.Task, fd vfs.FD, dst guest.Addr, room uint64, priority guest.Ptr[uint32], timeout guest.Ptr[unix.Timespec]) (int, error) {
	deadline, err := loadWallDeadline(t, timeout)
	if err != nil {
		return 0, err
	}
	var m ipc.Message
	err = onFileOf(t, fd, unix.EBADF, func(file *vfs.File, q *ipc.Queue) (err error) {
		switch {
		case !file.Flags().Readable():
			return unix.EBADF
		case room < uint64(q.Attributes().MessageSize):
			return unix.EMSGSIZE
		}
		m, err = q.Receive(t, ipc.Patience{None: file.Flags().Has(unix.O_NONBLOCK), Deadline: deadline})
		return err
	})
	if err == nil {
		err = priority.StoreIfSet(t, uint32(m.Type))
	}
	if err != nil {
		return 0, err
	}
	return t.CopyOut(dst, m.Text)
}

func mqGetsetattr(t *kernel.Task, fd vfs.FD, in, out guest.Ptr[ipc.QueueAttributes]) (int, error) {
	var wanted ipc.QueueAttributes
	if in != 0 {
		var err error
		if wanted, err = in.Load(t); err != nil {
			return 0, err
		}
		if wanted.Flags&^unix.O_NONBLOCK != 0 {
			return 0, unix.EINVAL
		}
	}
	return 0, onFileOf(t, fd, unix.EBADF, func(file *vfs.File, q *ipc.Queue) error {
		old := q.Attributes()
		old.Flags = int64(file.Flags() & unix.O_NONBLOCK)
		if in != 0 {
			file.ChangeFlags(unix.O_NONBLOCK, vfs.OpenFlags(wanted.Flags))
		}
		return out.StoreIfSet(t, old)
	})
}

func mqNotify(t *kernel.Task, fd vfs.FD, in guest.Ptr[sigevent]) (int, error) {
	if in == 0 {
		return 0, onFileOf(t, fd, unix.EBADF, func(_ *vfs.File, q *ipc.Queue) error {
			q.Withdraw(t.Process())
			return nil
		})
	}
	event, err := in.Load(t)
	if err != nil {
		return 0, err
	}
	n := &ipc.Notification{Owner: t.Process(), Files: t.Files(), Method: event.Notify, End: func(*kernel.Task) {}}
	switch signal := unix.Signal(event.Signo); {
	case event.Notify == sigevThread:
		if n.End, err = cookieSender(t, vfs.FD(event.Signo), guest.Ptr[notifyCookie](event.Value)); err != nil {
			return 0, err
		}
	case event.Notify == sigevNone, event.Notify == sigevSignal && signal == 0:
	case event.Notify == sigevSignal && kernel.ValidSignal(signal):
		const fromQueue kernel.SignalCode = -3 // SI_MESGQ
		n.Signal = signal
		n.End = func(sender *kernel.Task) {
			if sender != nil {
				info := sender.UserSignal(signal, fromQueue)
				info.Fields[1] = event.Value
				_ = n.Owner.SendSignal(info) // Linux too drops what does not fit the queue of signals.
			}
		}
	default:
		return 0, unix.EINVAL
	}
	return 0, onFileOf(t, fd, unix.EBADF, func(_ *vfs.File, q *ipc.Queue) error { return q.Request(n) })
}

// A notifyCookie is what libc's helper thread reads from a netlink socket. The
// last byte says why it came.
type notifyCookie [32]byte

// A kernelInbox is a socket that takes messages from the kernel.
type kernelInbox interface {
	Deliver(message []byte)
}

func cookieSender(t *kernel.Task, socket vfs.FD, in guest.Ptr[notifyCookie]) (func(*kernel.Task), error) {
	const woken, withdrawn = 1, 2
	cookie, err := in.Load(t)
	if err != nil {
		return nil, err
	}
	file, err := t.Files().Get(socket)
	if err != nil {
		return nil, err
	}
	defer file.Release() // A closed socket drops what it is given.
	inbox, ok := file.Ops().(kernelInbox)
	switch {
	case file.Location().Type() != unix.S_IFSOCK:
		return nil, unix.ENOTSOCK
	case !ok:
		return nil, unix.EINVAL
	}
	return func(sender *kernel.Task) {
		if cookie[len(cookie)-1] = woken; sender == nil {
			cookie[len(cookie)-1] = withdrawn
		}
		inbox.Deliver(cookie[:])
	}, nil
}
