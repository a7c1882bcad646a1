package terminal

import (
	"fmt"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// A Console is a host pty between an engine, which gets the master, and a monitor.
type Console struct {
	Slave          int
	master, socket int
}

// NewConsole connects to an engine's console socket, and makes the pty.
func NewConsole(socket string, size *specs.Box) (*Console, error) {
	c := &Console{Slave: -1, master: -1, socket: -1}
	if err := c.connect(socket); err != nil {
		c.Close()
		return nil, fmt.Errorf("console socket %s: %w", socket, err)
	}
	if err := c.open(size); err != nil {
		c.Close()
		return nil, fmt.Errorf("make a terminal with /dev/ptmx: %w", err)
	}
	return c, nil
}

func (c *Console) connect(path string) error {
	// An address is short, and the socket's folder may not be.
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	address := &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))}
	for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		if c.socket, err = unix.Socket(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		if err = unix.Connect(c.socket, address); err != unix.EPROTOTYPE {
			return err
		}
		unix.Close(c.socket)
		c.socket = -1
	}
	return err
}

func (c *Console) open(size *specs.Box) (err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	if c.master, err = unix.Open("/dev/ptmx", flags, 0); err != nil {
		return err
	}
	if err := unix.IoctlSetPointerInt(c.master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return errno
	}
	if c.Slave = int(slave); size == nil {
		return nil
	}
	return unix.IoctlSetWinsize(c.master, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Height), Col: uint16(size.Width)})
}

// Deliver sends the master to the engine. The monitor has by then made the pty
// raw, so nothing that the engine types is echoed twice.
func (c *Console) Deliver() error {
	if err := fdpass.Send(c.socket, []byte("/dev/ptmx"), c.master); err != nil {
		return fmt.Errorf("send the terminal to the console socket: %w", err)
	}
	return nil
}

// Close closes this process's descriptors.
func (c *Console) Close() {
	for _, fd := range []int{c.Slave, c.master, c.socket} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}
