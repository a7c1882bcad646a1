package systrap

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// ringSyscall is the syscall by which a stub rings. The host never carries it out.
const ringSyscall = unix.SYS_GETPPID

// What a ring returns to the stub.
const (
	replyLook  = 0 // look at the mailbox
	replySleep = 1 // wait on the mailbox's futex
)

// notification is struct seccomp_notif.
type notification struct {
	id     notificationID
	pid    host.PID
	_      uint32
	number int32
	arch   uint32
	ip     uint64
	args   [6]uint64
}

type notificationID uint64

// response is struct seccomp_notif_resp.
type response struct {
	id    notificationID
	value int64
	errno int32 // negated
	flags uint32
}

// A listener is the host's end of the stubs' filter.
type listener struct {
	fd    int
	alarm int // an eventfd that ends a wait
}

func (l *listener) init(fd int) (err error) {
	l.fd = fd
	if l.alarm, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err != nil {
		return fmt.Errorf("create an eventfd: %w", err)
	}
	// A ring and its answer should each run the other side where they were made,
	// which is several times faster than waking an idle core. Hosts before Linux
	// 6.6 refuse, and are only slower.
	_, _, _ = unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return nil
}

// receive waits for a notification. It fails if the stub that rang has been
// stopped or killed since.
func (l *listener) receive(n *notification) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n)))
	return errno == 0
}

// send answers a notification. If its stub was stopped or frozen meanwhile, the
// answer is lost, and the stub will make the same call again.
func (l *listener) send(r response) (delivered bool) {
	errno := unix.EINTR
	for errno == unix.EINTR {
		_, _, errno = unix.RawSyscall(unix.SYS_IOCTL, uintptr(l.fd), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
	}
	return errno == 0
}

// pending reports whether receive would return at once.
func (l *listener) pending() bool {
	fd, now := unix.PollFd{Fd: int32(l.fd), Events: unix.POLLIN}, unix.Timespec{}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fd)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return fd.Revents&unix.POLLIN != 0
}

// await is pending, but waits until it is true or the alarm is raised.
func (l *listener) await() bool {
	fds := [2]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}, {Fd: int32(l.alarm), Events: unix.POLLIN}}
	_, _, _ = unix.Syscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), 2, 0, 0, 0, 0)
	if fds[1].Revents != 0 {
		var count [8]byte
		_, _ = unix.Read(l.alarm, count[:])
	}
	return fds[0].Revents&unix.POLLIN != 0
}

func (l *listener) raiseAlarm() {
	one := [8]byte{1}
	_, _ = unix.Write(l.alarm, one[:])
}
