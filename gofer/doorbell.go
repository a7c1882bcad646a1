package gofer

import (
	"fmt"
	"io"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// A thread that sleeps on a socket is woken on another core, which is slow. So
// one lane's gofer thread sleeps in a seccomp notification instead, whose
// listener the Sentry holds and whose wake-ups hand over the current core. That
// lane's messages lie in shared memory. Only descriptors travel on its socket,
// and nobody sleeps on it.
//
// A ring, or its answer, means only "look at the mailbox". A spurious one costs
// another look, so a ring that a signal or a freezer interrupts needs no care.

// ringCall is the syscall in which the gofer waits. It would be harmless if the
// Sentry let it continue.
const ringCall = unix.SYS_GETPPID

// HostCalls is what a Client needs in the Sentry's filter, besides mmap, munmap
// and close. That filter must not allow SECCOMP_IOCTL_NOTIF_ADDFD, which could
// replace the gofer's descriptors.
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

// A mailbox is the shared memory. The other end may write it at any moment, so a
// message is copied out before it is parsed.
type mailbox struct {
	posted  atomic.Uint32 // counts the messages of both ends
	length  atomic.Uint32
	hasFD   atomic.Bool
	message [maxMessage]byte
}

const mailboxSize = int(unsafe.Sizeof(mailbox{}))

// newMailbox returns a memfd that the Sentry cannot shrink under the gofer.
func newMailbox() (FD, error) {
	fd, err := unix.MemfdCreate("gofer-mailbox", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err == nil {
		err = unix.Ftruncate(fd, int64(mailboxSize))
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return NoFD, fmt.Errorf("make the gofer's mailbox: %w", err)
	}
	return FD(fd), nil
}

// A doorbell is either end of the lane.
type doorbell struct {
	socket socketTransport
	box    *mailbox
	seen   uint32 // box.posted after this end's last message

	// yield lets the other end run.
	yield func() error

	// The rest is the Sentry's.
	listener FD
	waiting  uint64 // the ID of the ring that the gofer waits in, or 0
	poll     bool   // whether the next wait has to watch the socket too
	mustPoll bool   // whether every wait has to
}

// newDoorbell makes the gofer's end.
func newDoorbell(socket socketTransport, memfd FD) (*doorbell, error) {
	memory, err := unix.MmapPtr(int(memfd), 0, nil, uintptr(mailboxSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map the gofer's mailbox: %w", err)
	}
	return &doorbell{socket: socket, box: (*mailbox)(memory), yield: ring, listener: NoFD}, nil
}

// listen turns d into the Sentry's end.
func (d *doorbell) listen(listener FD, mustPoll bool) {
	d.listener, d.mustPoll, d.yield = listener, mustPoll, d.answer
}

func (d *doorbell) close() {
	d.socket.close()
	d.listener.Close()
	_ = unix.MunmapPtr(unsafe.Pointer(d.box), uintptr(mailboxSize))
}

func (d *doorbell) send(message []byte, fd FD) error {
	if fd != NoFD {
		if err := d.socket.send(message[:1], fd); err != nil {
			return err
		}
	}
	d.box.length.Store(uint32(copy(d.box.message[:], message)))
	d.box.hasFD.Store(fd != NoFD)
	d.seen = d.box.posted.Add(1)
	return nil
}

func (d *doorbell) receive(buffer []byte) (message []byte, fd FD, err error) {
	// Yielding at least once leaves the gofer in a ring that the Sentry has taken.
	for {
		if err := d.yield(); err != nil {
			return nil, NoFD, err
		}
		if d.box.posted.Load() != d.seen {
			break
		}
	}
	if fd = NoFD; d.box.hasFD.Load() {
		if _, fd, err = d.socket.receiveWith(buffer, unix.MSG_DONTWAIT); err != nil {
			return nil, NoFD, err
		}
	}
	return buffer[:copy(buffer, d.box.message[:min(d.box.length.Load(), maxMessage)])], fd, nil
}

// ring is the gofer's yield.
func ring() error {
	switch _, _, errno := unix.Syscall(ringCall, 0, 0, 0); errno {
	case 0, unix.EINTR:
		return nil
	case unix.ENOSYS:
		return io.EOF // the listener has closed
	default:
		return errno
	}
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

// answer is the Sentry's yield. It lets the gofer run until it rings again.
func (d *doorbell) answer() error {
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
	if d.poll || d.mustPoll {
		if rung, err := d.awaitRing(); !rung {
			return err
		}
	}
	var rung notification
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&rung)))
	if errno != 0 && errno != unix.ENOENT && errno != unix.EINTR {
		return errno
	}
	// ENOENT is an interrupted ring, or a dead gofer.
	d.waiting, d.poll = rung.id, errno == unix.ENOENT
	return nil
}

// awaitRing returns io.EOF if the gofer dies first.
func (d *doorbell) awaitRing() (rung bool, err error) {
	fds := [...]unix.PollFd{{Fd: int32(d.listener), Events: unix.POLLIN}, {Fd: int32(d.socket), Events: unix.POLLRDHUP}}
	if _, err := unix.Ppoll(fds[:], nil, nil); err != nil && err != unix.EINTR {
		return false, err
	}
	if fds[1].Revents != 0 {
		return false, io.EOF
	}
	return fds[0].Revents&unix.POLLIN != 0, nil
}

// listenerOutlivesGofer reports whether this host's SECCOMP_IOCTL_NOTIF_RECV may
// wait for ever on a process that has died.
func listenerOutlivesGofer() bool {
	var host unix.Utsname
	var major, minor int
	if unix.Uname(&host) == nil {
		_, _ = fmt.Sscanf(unix.ByteSliceToString(host.Release[:]), "%d.%d", &major, &minor)
	}
	return major < 6 || major == 6 && minor < 12
}
