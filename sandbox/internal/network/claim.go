package network

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errClaimed = errors.New("another sandbox has taken over this network namespace, and two cannot share one; " +
	"put both containers in one pod, or give each a network of its own")

const claimName = "@redoubt/network"

// claim marks this thread's network namespace as taken until the file is closed,
// however the process ends. Abstract socket names belong to a network namespace.
func claim() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: claimName}); err != nil {
		unix.Close(fd)
		if err == unix.EADDRINUSE {
			return nil, errClaimed
		}
		return nil, err
	}
	return os.NewFile(uintptr(fd), "claim"), nil
}

// claimed reports whether this thread's network namespace is taken. It does not
// take it even for a moment, as sandboxes that share one may start together.
func claimed() bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.Connect(fd, &unix.SockaddrUnix{Name: claimName}) == nil
}
