package broker

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A descriptor is a non-blocking socket for which Go's poller waits. Closing it
// ends the waits.
type descriptor struct {
	file *os.File
	raw  syscall.RawConn
}

func newDescriptor(fd int) descriptor {
	d := descriptor{file: os.NewFile(uintptr(fd), "socket")}
	d.raw, _ = d.file.SyscallConn() // It fails only on nil.
	return d
}

func (d descriptor) close() { _ = d.file.Close() }

// read and write repeat a call until it has a result other than EAGAIN.
func (d descriptor) read(call func(fd int) error) error  { return retry(d.raw.Read, call) }
func (d descriptor) write(call func(fd int) error) error { return retry(d.raw.Write, call) }

func retry(wait func(func(uintptr) bool) error, call func(fd int) error) (err error) {
	if failure := wait(func(fd uintptr) bool {
		err = call(int(fd))
		return err != unix.EAGAIN
	}); failure != nil {
		return failure
	}
	return err
}

// use makes one call.
func (d descriptor) use(call func(fd int) error) (err error) {
	if failure := d.raw.Control(func(fd uintptr) { err = call(int(fd)) }); failure != nil {
		return failure
	}
	return err
}

// Errno gives any error of this package Linux's name. All but the host's own mean
// that the other process has gone.
func Errno(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.ENETDOWN
}
