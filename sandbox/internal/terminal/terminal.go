// Package terminal relays between the user's terminal and a pty in the Sentry.
// It is not an API.
//
// The user's terminal is left alone until the guest waits for input. So a guest
// that only prints does not swallow what is typed ahead, or take keys from a
// pager, and can be suspended or run in the background like any other program.
// From then on the terminal is raw, and the pty does all the editing.
package terminal

import (
	"bytes"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// A Relay connects one terminal.
type Relay struct {
	// Guest describes the pty. The Sentry takes over Peer, the far end of socket.
	Guest boot.Terminal
	Peer  int

	in, out     int // the terminal
	socket      int
	peer, input sync.Once
	printed     chan struct{}

	mu     sync.Mutex
	saved  *unix.Termios // the settings to restore, once the keyboard is the guest's
	raw    bool
	closed bool
}

// Open returns nil if none of the standard streams is a terminal. If they are
// different terminals, it takes the first.
func Open() (*Relay, error) {
	var r *Relay
	var device uint64
	for fd := range 3 {
		var stat unix.Stat_t
		settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
		if err != nil || unix.Fstat(fd, &stat) != nil {
			continue
		}
		if r == nil {
			r, device = &Relay{in: fd, out: fd, printed: make(chan struct{})}, stat.Rdev
			r.Guest.Settings, r.Guest.Size = *settings, r.Size()
		}
		if r.Guest.Streams[fd] = stat.Rdev == device; r.Guest.Streams[fd] && r.out == 0 {
			r.out = fd
		}
	}
	if r == nil {
		return nil, nil
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("relay the terminal: %w", err)
	}
	r.socket, r.Peer = pair[0], pair[1]
	go r.print()
	return r, nil
}

// Size is the window's size now.
func (r *Relay) Size() unix.Winsize {
	if size, err := unix.IoctlGetWinsize(r.in, unix.TIOCGWINSZ); err == nil {
		return *size
	}
	return r.Guest.Size
}

// print copies the guest's output until the Sentry closes its end.
func (r *Relay) print() {
	defer close(r.printed)
	buffer := make([]byte, 32<<10)
	for {
		n, err := unix.Read(r.socket, buffer)
		if err == unix.EAGAIN || err == unix.EINTR {
			poll(-1, unix.PollFd{Fd: int32(r.socket), Events: unix.POLLIN})
			continue
		}
		if n <= 0 {
			return
		}
		text := buffer[:n]
		const addsReturns = unix.OPOST | unix.ONLCR
		if now, err := unix.IoctlGetTermios(r.out, unix.TCGETS); err == nil && now.Oflag&addsReturns == addsReturns {
			text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		}
		// A terminal that has hung up takes nothing, and must not hold the guest up.
		_ = writeAll(r.out, text)
	}
}

// TakeKeyboard starts to pass what is typed to the guest.
func (r *Relay) TakeKeyboard() {
	r.input.Do(func() {
		if socket, err := unix.FcntlInt(uintptr(r.socket), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			go r.listen(socket)
		}
	})
}

// Seize is TakeKeyboard for a terminal that no job shares. It returns once the
// terminal is raw.
func (r *Relay) Seize() error {
	if _, err := r.seize(); err != nil {
		return fmt.Errorf("make the terminal raw: %w", err)
	}
	r.TakeKeyboard()
	return nil
}

// listen has a descriptor of its own, because Close cannot wait for it.
func (r *Relay) listen(socket int) {
	defer unix.Close(socket)
	// The Sentry hangs the pty up when its input ends.
	defer func() { _ = unix.Shutdown(socket, unix.SHUT_WR) }()
	r.awaitForeground()
	text, err := r.seize()
	buffer := make([]byte, 4096)
	for err == nil && writeAll(socket, text) == nil {
		ready := poll(-1, unix.PollFd{Fd: int32(socket), Events: unix.POLLRDHUP}, unix.PollFd{Fd: int32(r.in), Events: unix.POLLIN})
		if ready[0].Revents != 0 {
			return
		}
		var n int
		if n, err = unix.Read(r.in, buffer); err == unix.EAGAIN || err == unix.EINTR {
			n, err = 0, nil
		} else if n <= 0 {
			return
		}
		text = buffer[:n]
	}
}

// awaitForeground is tcdrain, which stops a background job with SIGTTOU. Until
// then the settings are another job's.
func (r *Relay) awaitForeground() {
	for unix.IoctlSetInt(r.in, unix.TCSBRK, 1) == unix.EINTR {
	}
}

// seize makes the terminal raw, and returns the lines that were typed ahead.
func (r *Relay) seize() ([]byte, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, unix.EBADF
	} else if r.saved != nil {
		return nil, nil
	}
	saved, err := unix.IoctlGetTermios(r.in, unix.TCGETS)
	if err != nil {
		return nil, err
	}
	// Going raw would turn an end of file that is already queued into a zero byte.
	var typed []byte
	line := make([]byte, 4096)
	for saved.Lflag&unix.ICANON != 0 && len(typed) < len(line) &&
		poll(0, unix.PollFd{Fd: int32(r.in), Events: unix.POLLIN})[0].Revents == unix.POLLIN {
		n, err := unix.Read(r.in, line)
		if err != nil {
			break
		}
		if typed = append(typed, line[:n]...); n == 0 || line[n-1] != '\n' {
			typed = append(typed, saved.Cc[unix.VEOF])
		}
	}
	r.saved = saved
	return typed, r.makeRaw()
}

func (r *Relay) makeRaw() error {
	raw := *r.saved
	raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
	// In a pipeline, the commands that follow print here too.
	if r.Guest.Streams[1] {
		raw.Oflag &^= unix.OPOST
	}
	r.raw = true
	return unix.IoctlSetTermios(r.in, unix.TCSETS, &raw)
}

// Suspend gives the terminal its settings back, until Resume.
func (r *Relay) Suspend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.raw {
		r.raw = false
		_ = unix.IoctlSetTermios(r.in, unix.TCSETS, r.saved) // It fails only after a hang-up.
	}
}

// Resume follows any stop, because the shell has put its own settings in place.
func (r *Relay) Resume() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.saved != nil && !r.closed {
		_ = r.makeRaw() // It fails only after a hang-up.
	}
}

// ClosePeer closes this process's copy of Peer, once the Sentry has its own.
func (r *Relay) ClosePeer() { r.peer.Do(func() { unix.Close(r.Peer) }) }

// Close waits for the guest's last output and restores the terminal. The Sentry
// has closed its end or been killed. It may be called again.
func (r *Relay) Close() {
	r.ClosePeer()
	<-r.printed
	r.mu.Lock()
	if !r.closed {
		r.closed = true
		unix.Close(r.socket)
	}
	r.mu.Unlock()
	r.Suspend()
}

// poll waits for any of fds, for up to timeout milliseconds.
func poll(timeout int, fds ...unix.PollFd) []unix.PollFd {
	for {
		if _, err := unix.Poll(fds, timeout); err != unix.EINTR {
			return fds
		}
	}
}

// writeAll works whether or not fd blocks, which for a terminal others decide.
func writeAll(fd int, text []byte) error {
	for len(text) > 0 {
		switch n, err := unix.Write(fd, text); err {
		case nil:
			text = text[n:]
		case unix.EAGAIN, unix.EINTR:
			poll(-1, unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT})
		default:
			return err
		}
	}
	return nil
}
