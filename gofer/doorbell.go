package gofer

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// A thread that sleeps on a socket is woken on another core, which is slow. So
// one lane's gofer thread sleeps in a seccomp notification instead, whose
// listener the Sentry holds and whose wake-ups hand over the current core. The
// messages still travel on the lane's socket, but nobody sleeps on it.
//
// A ring means only "look at the socket". A spurious one costs another look, so
// a ring that a signal or a freezer interrupts needs no special care.

// ringCall is the syscall in which the gofer waits. It would be harmless if the
// Sentry let it continue.
const ringCall = unix.SYS_GETPPID

// ring tells the Sentry that any reply has been sent, and waits for its answer.
func ring() error {
	if _, _, errno := unix.Syscall(ringCall, 0, 0, 0); errno != 0 && errno != unix.EINTR {
		return errno
	}
	return nil
}

// HostCalls is what a Client needs in the Sentry's filter. That filter must not
// allow SECCOMP_IOCTL_NOTIF_ADDFD, which could replace the gofer's descriptors.
func HostCalls() []filter.Rule {
	ioctl := func(request uint64) []filter.Condition { return filter.When(filter.Masked(1, 1<<32-1, request)) }
	return []filter.Rule{
		{Syscall: unix.SYS_SENDMSG, Why: "send a request to the gofer"},
		{Syscall: unix.SYS_RECVMSG, Why: "read the gofer's reply"},
		{Syscall: unix.SYS_IOCTL, When: ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND), Why: "wake the gofer on this core"},
		{Syscall: unix.SYS_IOCTL, When: ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV), Why: "take the gofer's ring"},
		{Syscall: unix.SYS_PPOLL, Why: "wait for the gofer to ring or die"},
	}
}

// A doorbell is the Sentry's end.
type doorbell struct {
	listener FD
	socket   int

	// waiting is the ID of the ring that the gofer waits in, or 0.
	waiting uint64
}

// notification and response are struct seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [9]uint64
	}
	response struct {
		id uint64
		_  [2]uint64
	}
)

// exchange lets the gofer run until it rings again.
func (d *doorbell) exchange() error {
	if d.waiting != 0 {
		answer := response{id: d.waiting}
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(d.listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
		if errno == unix.EINTR {
			return nil
		}
		d.waiting = 0
		// After ENOENT the gofer, which was interrupted, rings again.
		if errno != 0 && errno != unix.ENOENT {
			return errno
		}
	}
	// Before Linux 6.11 the ioctl alone would wait for ever on a dead gofer.
	fds := [...]unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}, {Fd: int32(d.socket), Events: unix.POLLRDHUP}}
	if _, err := unix.Ppoll(fds[:], nil, nil); err != nil && err != unix.EINTR {
		return err
	}
	if fds[1].Revents != 0 {
		return io.EOF
	}
	if fds[0].Revents&unix.POLLIN == 0 {
		return nil
	}
	var rung notification
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&rung)))
	if errno != 0 && errno != unix.ENOENT && errno != unix.EINTR {
		return errno
	}
	d.waiting = rung.id
	return nil
}
