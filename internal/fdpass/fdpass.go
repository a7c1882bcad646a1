// Package fdpass sends messages with descriptors over Unix sockets that keep
// message boundaries. It is not an API.
//
// A received descriptor is close-on-exec, and a failed Receive leaves none open.
package fdpass

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"
)

// MaxFDs is how many descriptors one message can carry.
const MaxFDs = 8

// rights is a control message of type SCM_RIGHTS.
type rights struct {
	unix.Cmsghdr
	fds [MaxFDs]int32
}

// transfer makes one sendmsg or recvmsg, and returns the header as Linux left it.
func transfer(call uintptr, socket int, data []byte, control *rights, controlLen, flags int) (int, unix.Msghdr, error) {
	iov := unix.Iovec{Base: unsafe.SliceData(data), Len: uint64(len(data))}
	for {
		msg := unix.Msghdr{Iov: &iov, Iovlen: 1, Control: (*byte)(unsafe.Pointer(control)), Controllen: uint64(controlLen)}
		n, _, errno := unix.Syscall(call, uintptr(socket), uintptr(unsafe.Pointer(&msg)), uintptr(flags))
		switch errno {
		case 0:
			return int(n), unix.Msghdr{Controllen: msg.Controllen, Flags: msg.Flags}, nil
		case unix.EINTR:
		default:
			return 0, unix.Msghdr{}, errno
		}
	}
}

// Send sends data, which is not empty, with copies of fds.
func Send(socket int, data []byte, fds ...int) error {
	if len(fds) > MaxFDs {
		return unix.ETOOMANYREFS
	}
	control := rights{Cmsghdr: unix.Cmsghdr{Level: unix.SOL_SOCKET, Type: unix.SCM_RIGHTS}}
	for i, fd := range fds {
		control.fds[i] = int32(fd)
		control.Len = uint64(unix.CmsgLen(4 * (i + 1)))
	}
	_, _, err := transfer(unix.SYS_SENDMSG, socket, data, &control, int(control.Len), unix.MSG_NOSIGNAL)
	return err
}

// Receive reads one message into data and its descriptors into fds, and returns
// how many of each it got. flags may be unix.MSG_DONTWAIT.
//
// Its error is io.EOF once the peer has gone, unix.EMSGSIZE if the message does
// not fit data, and unix.EMFILE if the descriptors do not fit fds or this
// process's table. The last two consume the message, and the last still gives its data.
func Receive(socket int, data []byte, fds []int, flags int) (n, count int, err error) {
	var control rights
	room := unix.CmsgLen(4 * min(len(fds), MaxFDs))
	n, msg, err := transfer(unix.SYS_RECVMSG, socket, data, &control, room, flags|unix.MSG_CMSG_CLOEXEC)
	if err == unix.ECONNRESET {
		return 0, 0, io.EOF
	} else if err != nil {
		return 0, 0, err
	}
	if msg.Controllen != 0 && control.Level == unix.SOL_SOCKET && control.Type == unix.SCM_RIGHTS {
		count = (int(control.Len) - unix.SizeofCmsghdr) / 4
	}
	for i := range count {
		fds[i] = int(control.fds[i])
	}
	switch {
	case n == 0:
		err = io.EOF
	case msg.Flags&unix.MSG_TRUNC != 0:
		n, err = 0, unix.EMSGSIZE
	case msg.Flags&unix.MSG_CTRUNC != 0:
		err = unix.EMFILE
	default:
		return n, count, nil
	}
	for _, fd := range fds[:count] {
		unix.Close(fd)
	}
	return n, 0, err
}
