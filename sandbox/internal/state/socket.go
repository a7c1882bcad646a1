package state

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// socketFile is where the container's monitor listens.
const socketFile = "socket"

// socket calls use with a new socket, and an address that is short enough
// whatever the length of the container's path.
func (c *Container) socket(flags int, use func(int, unix.Sockaddr) error) (int, error) {
	dir, err := unix.Open(c.Path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|flags, 0)
	if err != nil {
		return -1, err
	}
	if err := use(fd, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, socketFile)}); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// Listen makes the monitor's socket, of type SOCK_SEQPACKET. The mode of the
// container's folder keeps other users from it.
func (c *Container) Listen() (*os.File, error) {
	fd, err := c.socket(unix.SOCK_NONBLOCK, func(fd int, address unix.Sockaddr) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
	if err != nil {
		return nil, fmt.Errorf("listen in %s: %w", c.Path, err)
	}
	return os.NewFile(uintptr(fd), socketFile), nil
}

// Dial connects to the container's monitor.
func (c *Container) Dial() (int, error) {
	return c.socket(0, func(fd int, address unix.Sockaddr) (err error) {
		for err = unix.EINTR; err == unix.EINTR; {
			err = unix.Connect(fd, address)
		}
		return err
	})
}
