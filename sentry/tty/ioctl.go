package tty

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// load returns *field, which t.mu guards.
func load[T any](t *Terminal, field *T) T {
	t.mu.Lock()
	defer t.mu.Unlock()
	return *field
}

func storeInt[T ~int | ~int32 | ~uint64](c vfs.Caller, arg guest.Addr, value T) error {
	return guest.Ptr[int32](arg).Store(c, int32(value))
}

func storeBool(c vfs.Caller, arg guest.Addr, value bool) error {
	if value {
		return storeInt(c, arg, 1)
	}
	return storeInt(c, arg, 0)
}

// Ioctl implements vfs.Ioctler.
func (r *replica) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	task, ok := c.(*kernel.Task)
	if !ok {
		return 0, unix.ENOTTY
	}
	return 0, r.ioctl(task, request, arg)
}

func (r *replica) ioctl(task *kernel.Task, request vfs.IoctlRequest, arg guest.Addr) error {
	t := r.terminal
	if err := r.refuseIfHungUp(request == unix.TIOCSPGRP); err != nil {
		return err
	}
	switch request {
	case unix.TCFLSH, unix.TCXONC, unix.TCSBRK, unix.TCSBRKP, unix.TIOCSBRK, unix.TIOCCBRK, unix.TIOCSETD:
		if err := t.checkForeground(task, unix.SIGTTOU); err != nil {
			return err
		}
	case unix.TIOCGPGRP, unix.TIOCGSID:
		if !t.controls(task.Process()) {
			return unix.ENOTTY
		}
	}
	switch request {
	case unix.TIOCINQ:
		t.mu.Lock()
		n := t.unread()
		t.mu.Unlock()
		return storeInt(task, arg, n)
	case unix.TCFLSH:
		return t.flush(arg, t.flushInput, t.flushOutput)
	case unix.TCXONC:
		return t.controlFlow(arg)
	case unix.TIOCSCTTY:
		return t.setControlling(task, r.readable, int32(arg) == 1)
	case unix.TIOCNOTTY:
		return t.detach(task)
	case unix.TIOCEXCL, unix.TIOCNXCL:
		t.change(func() { t.exclusive = request == unix.TIOCEXCL })
		return nil
	case unix.TIOCVHANGUP:
		if !task.Credentials().Can(unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		t.Revoke()
		return nil
	case unix.TIOCGEXCL:
		return storeBool(task, arg, load(t, &t.exclusive))
	}
	return t.ioctl(task, request, arg)
}

// Ioctl implements vfs.Ioctler.
func (m *Master) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	task, ok := c.(*kernel.Task)
	switch {
	case !ok:
		return 0, unix.ENOTTY
	case request == unix.TIOCGPTPEER:
		fd, err := m.openPeer(task, vfs.OpenFlags(arg))
		return int(fd), err
	}
	return 0, m.ioctl(task, request, arg)
}

func (m *Master) ioctl(task *kernel.Task, request vfs.IoctlRequest, arg guest.Addr) error {
	t := m.terminal
	switch request {
	case unix.TIOCGPTN:
		return storeInt(task, arg, t.index)
	case unix.TIOCGPTLCK:
		return storeBool(task, arg, load(t, &t.locked))
	case unix.TIOCGPKT:
		return storeBool(task, arg, load(t, &t.packets))
	case unix.TIOCSPTLCK, unix.TIOCPKT:
		on, err := guest.Ptr[int32](arg).Load(task)
		if err != nil {
			return err
		}
		t.change(func() {
			if request == unix.TIOCSPTLCK {
				t.locked = on != 0
			} else if t.packets = on != 0; !t.packets {
				t.status = 0
			}
		})
		return nil
	case unix.TIOCSIG:
		sig := unix.Signal(int32(arg))
		if sig != unix.SIGINT && sig != unix.SIGQUIT && sig != unix.SIGTSTP {
			return unix.EINVAL
		}
		t.change(func() { t.signalForeground(sig) })
		return nil
	case unix.TIOCINQ:
		return storeInt(task, arg, min(len(load(t, &t.output)), lineLimit))
	case unix.TCFLSH:
		return t.flush(arg, func() { t.output = nil }, t.flushBacklog)
	}
	return t.ioctl(task, request, arg)
}

// ioctl answers what means the same at both ends.
func (t *Terminal) ioctl(task *kernel.Task, request vfs.IoctlRequest, arg guest.Addr) error {
	switch request {
	case unix.TCGETS:
		return guest.Ptr[termios](arg).Store(task, load(t, &t.settings.termios))
	case unix.TCGETS2:
		return guest.Ptr[settings](arg).Store(task, load(t, &t.settings))
	case unix.TCGETA:
		current := load(t, &t.settings)
		return guest.Ptr[termio](arg).Store(task, current.termio())
	case unix.TCSETS, unix.TCSETSW, unix.TCSETSF, unix.TCSETS2, unix.TCSETSW2, unix.TCSETSF2, unix.TCSETA, unix.TCSETAW, unix.TCSETAF:
		return t.loadSettings(task, request, arg)

	case unix.TIOCGWINSZ:
		return guest.Ptr[unix.Winsize](arg).Store(task, load(t, &t.size))
	case unix.TIOCSWINSZ:
		size, err := guest.Ptr[unix.Winsize](arg).Load(task)
		if err == nil {
			t.resize(size)
		}
		return err

	case unix.TIOCGPGRP:
		return storeInt(task, arg, task.PIDOf(t.Foreground()))
	case unix.TIOCSPGRP:
		if err := t.checkForeground(task, unix.SIGTTOU); err == unix.EIO {
			return unix.ENOTTY
		} else if err != nil {
			return err
		}
		id, err := guest.Ptr[kernel.PID](arg).Load(task)
		if err != nil {
			return err
		}
		return t.setForeground(task.Process(), id)
	case unix.TIOCGSID:
		if session := load(t, &t.session); session != nil {
			return storeInt(task, arg, task.PIDOf(session.ID()))
		}

	case unix.TIOCOUTQ:
		// What one end writes is at once the other's to read.
		return storeInt(task, arg, 0)
	case unix.TCSBRK, unix.TCSBRKP, unix.TIOCSBRK, unix.TIOCCBRK:
		// So there is nothing to drain, and a pty has no line to send a break on.
		return nil
	case unix.TIOCGDEV:
		return storeInt(task, arg, t.Device())
	case unix.TIOCGETD:
		return storeInt(task, arg, standardDiscipline)
	case unix.TIOCSETD:
		number, err := guest.Ptr[int32](arg).Load(task)
		if err == nil && number != standardDiscipline {
			return unix.EINVAL
		}
		return err
	case unix.TIOCSTI:
		return unix.EIO // as with dev.tty.legacy_tiocsti = 0
	}
	return unix.ENOTTY
}

// standardDiscipline is N_TTY, the only one here.
const standardDiscipline = 0

// loadSettings is tcsetattr, in each of its three formats.
func (t *Terminal) loadSettings(task *kernel.Task, request vfs.IoctlRequest, arg guest.Addr) error {
	err := t.checkForeground(task, unix.SIGTTOU)
	if err != nil {
		return err
	}
	next := load(t, &t.settings)
	switch request {
	case unix.TCSETS, unix.TCSETSW, unix.TCSETSF:
		next.termios, err = guest.Ptr[termios](arg).Load(task)
	case unix.TCSETS2, unix.TCSETSW2, unix.TCSETSF2:
		next, err = guest.Ptr[settings](arg).Load(task)
	default:
		var old termio
		old, err = guest.Ptr[termio](arg).Load(task)
		next.setTermio(old)
	}
	if err == nil {
		t.setSettings(next, request == unix.TCSETSF || request == unix.TCSETSF2 || request == unix.TCSETAF)
	}
	return err
}

// flush is tcflush, given what drops that end's unread and unsent data.
func (t *Terminal) flush(which guest.Addr, unread, unsent func()) error {
	if which > unix.TCIOFLUSH {
		return unix.EINVAL
	}
	t.change(func() {
		if which != unix.TCOFLUSH {
			unread()
		}
		if which != unix.TCIFLUSH {
			unsent()
		}
	})
	return nil
}

// controlFlow is tcflow.
func (t *Terminal) controlFlow(action guest.Addr) (err error) {
	send := func(index int) {
		if c := t.settings.chars[index]; c != disabled && len(t.output) < bufferLimit {
			t.output = append(t.output, c)
		}
	}
	t.change(func() {
		switch action {
		case unix.TCOOFF, unix.TCOON:
			t.suspend(action == unix.TCOOFF)
		case unix.TCIOFF:
			send(unix.VSTOP)
		case unix.TCION:
			send(unix.VSTART)
		default:
			err = unix.EINVAL
		}
	})
	return err
}
