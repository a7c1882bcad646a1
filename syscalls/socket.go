package syscalls

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func socketCalls(s Services) []entry {
	return []entry{
		call3(unix.SYS_SOCKET, s.socket).
			partial("only AF_UNIX, AF_INET, AF_INET6, AF_PACKET and AF_NETLINK; raw sockets only of ICMP, TCP, UDP and IPPROTO_RAW; " +
				"netlink only for routes, sock_diag, uevents, audit and NETLINK_USERSOCK"),
		call4(unix.SYS_SOCKETPAIR, s.socketpair),
		call3(unix.SYS_BIND, bind),
		call3(unix.SYS_CONNECT, connect),
		call2(unix.SYS_LISTEN, listen),
		call3(unix.SYS_ACCEPT, accept),
		call4(unix.SYS_ACCEPT4, accept4),
		call2(unix.SYS_SHUTDOWN, shutdown),
		call3(unix.SYS_GETSOCKNAME, getsockname),
		call3(unix.SYS_GETPEERNAME, getpeername),
	}
}

// socketType is the second argument of socket: a type, and flags.
type socketType int32

const (
	socketTypeMask = 0xf
	socketFlags    = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
)

func (v socketType) String() string {
	text := socket.Type(v & socketTypeMask).String()
	if flags := vfs.OpenFlags(v &^ socketTypeMask); flags != 0 {
		text += "|" + guest.Names{
			{unix.SOCK_CLOEXEC, "SOCK_CLOEXEC"},
			{unix.SOCK_NONBLOCK, "SOCK_NONBLOCK"},
		}.Flags(uint64(flags))
	}
	return text
}

func (v socketType) split() (socket.Type, vfs.OpenFlags, error) {
	kind, flags := socket.Type(v&socketTypeMask), vfs.OpenFlags(v&^socketTypeMask)
	if !flags.Within(socketFlags) || kind > unix.SOCK_PACKET {
		return 0, 0, unix.EINVAL
	}
	return kind, flags, nil
}

// An openSocket is a held file that is a socket.
type openSocket struct {
	socket.Socket
	file *vfs.File
}

func getSocket(t *kernel.Task, fd vfs.FD) (openSocket, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return openSocket{}, err
	}
	s, ok := file.Ops().(socket.Socket)
	if !ok {
		file.Release()
		return openSocket{}, unix.ENOTSOCK
	}
	return openSocket{s, file}, nil
}

func (s openSocket) release() { s.file.Release() }

// effective adds MSG_DONTWAIT to flags if the file does not block.
func (s openSocket) effective(flags socket.MessageFlags) socket.MessageFlags {
	if s.file.Flags().Has(unix.O_NONBLOCK) {
		flags |= unix.MSG_DONTWAIT
	}
	return flags
}

// await is Task.Await under a socket's rules: MSG_DONTWAIT tries once, and it has timeouts.
func (s openSocket) await(t *kernel.Task, d socket.Directions, flags socket.MessageFlags, try func() (int, error)) (int, error) {
	if flags.Has(unix.MSG_DONTWAIT) {
		return try()
	}
	events, timeout := waiter.ReadableEvents, s.ReadTimeout()
	if d == socket.Sending {
		events, timeout = waiter.WritableEvents, s.WriteTimeout()
	}
	if timeout == 0 {
		return t.Await(s.file, events, time.Time{}, try)
	}
	deadline := time.Now().Add(timeout)
	n, err := t.Await(s.file, events, deadline, try)
	return n, limitedWaitError(err, deadline)
}

func newSocketFile(t *kernel.Task, s socket.Socket, flags vfs.OpenFlags) *vfs.File {
	description := vfs.Anonymous{Name: "socket", Mode: unix.S_IFSOCK | 0o777}
	file := t.Kernel().VFS().NewAnonymousFile(t, description, unix.O_RDWR|flags&unix.O_NONBLOCK, s)
	stat, _ := file.Stat(t) // an anonymous inode always answers
	s.Publish(s, socket.Identity{Inode: stat.Ino, Owner: stat.UID, File: file})
	return file
}

func loadSocketAddress(t *kernel.Task, addr givenAddress, length int32) (socket.Address, error) {
	if length < 0 || length > socket.MaxAddress {
		return nil, unix.EINVAL
	}
	return guest.Ptr[byte](addr).LoadSlice(t, int(length))
}

// storeSocketAddress writes as much of an address as there is room for, and its whole length.
func storeSocketAddress(t *kernel.Task, a socket.Address, addr returnedAddress, length guest.Ptr[int32]) error {
	room, err := length.Load(t)
	if err != nil {
		return err
	}
	if room < 0 {
		return unix.EINVAL
	}
	if _, err := t.CopyOut(guest.Addr(addr), a[:min(len(a), int(room))]); err != nil {
		return err
	}
	return length.Store(t, int32(len(a)))
}

func (s Services) newSocket(t *kernel.Task, kind socket.Kind) (socket.Socket, error) {
	if kind.Family == unix.AF_UNIX {
		return s.UnixSockets.Socket(netstack.Of(t), kind)
	}
	return netstack.Of(t).Socket(t, kind)
}

func (s Services) socket(t *kernel.Task, family socket.Family, typeAndFlags socketType, protocol socket.Protocol) (vfs.FD, error) {
	kind, flags, err := typeAndFlags.split()
	if err != nil {
		return 0, err
	}
	created, err := s.newSocket(t, socket.Kind{Family: family, Type: kind, Protocol: protocol})
	if err != nil {
		return 0, err
	}
	return t.Files().Add(newSocketFile(t, created, flags), flags.Has(unix.SOCK_CLOEXEC))
}

func (s Services) socketpair(t *kernel.Task, family socket.Family, typeAndFlags socketType, protocol socket.Protocol, out guest.Ptr[[2]vfs.FD]) (int, error) {
	socketType, flags, err := typeAndFlags.split()
	if err != nil {
		return 0, err
	}
	slots, err := t.Files().Reserve(2)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	if err := out.Store(t, [2]vfs.FD(slots.FDs())); err != nil {
		return 0, err
	}
	kind := socket.Kind{Family: family, Type: socketType, Protocol: protocol}
	if family != unix.AF_UNIX {
		// Bad arguments get socket's error.
		created, err := netstack.Of(t).Socket(t, kind)
		if err != nil {
			return 0, err
		}
		created.Close()
		return 0, unix.EOPNOTSUPP
	}
	a, b, err := s.UnixSockets.Pair(t, netstack.Of(t), kind)
	if err != nil {
		return 0, err
	}
	slots.Install(flags, newSocketFile(t, a, flags), newSocketFile(t, b, flags))
	return 0, nil
}

func bind(t *kernel.Task, fd vfs.FD, addr givenAddress, length int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	local, err := loadSocketAddress(t, addr, length)
	if err != nil {
		return 0, err
	}
	return 0, s.Bind(t, local)
}

func connect(t *kernel.Task, fd vfs.FD, addr givenAddress, length int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	peer, err := loadSocketAddress(t, addr, length)
	if err != nil {
		return 0, err
	}
	var unfinished error // what the first try said, and so what a timeout says
	_, err = s.await(t, socket.Sending, s.effective(0), func() (int, error) {
		err := s.Connect(t, peer)
		if err != unix.EINPROGRESS && err != unix.EALREADY {
			return 0, err
		}
		if unfinished == nil {
			unfinished = err
		}
		return 0, unix.EAGAIN
	})
	if err == unix.EAGAIN && unfinished != nil {
		return 0, unfinished
	}
	return 0, err
}

func listen(t *kernel.Task, fd vfs.FD, backlog int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	return 0, s.Listen(t, int(min(uint32(backlog), uint32(s.Core().MaxBacklog.Load()))))
}

func accept(t *kernel.Task, fd vfs.FD, addr returnedAddress, length guest.Ptr[int32]) (vfs.FD, error) {
	return accept4(t, fd, addr, length, 0)
}

func accept4(t *kernel.Task, fd vfs.FD, addr returnedAddress, length guest.Ptr[int32], flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(socketFlags) {
		return 0, unix.EINVAL
	}
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	slots, err := t.Files().Reserve(1)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	var accepted socket.Socket
	var peer socket.Address
	if _, err := s.await(t, socket.Receiving, s.effective(0), func() (_ int, err error) {
		accepted, peer, err = s.Accept()
		return 0, err
	}); err != nil {
		return 0, err
	}
	if addr != 0 {
		if err := storeSocketAddress(t, peer, addr, length); err != nil {
			accepted.Close()
			return 0, err
		}
	}
	slots.Install(flags, newSocketFile(t, accepted, flags))
	return slots.FDs()[0], nil
}

func shutdown(t *kernel.Task, fd vfs.FD, how int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	switch how {
	case unix.SHUT_RD:
		return 0, s.Shutdown(socket.Receiving)
	case unix.SHUT_WR:
		return 0, s.Shutdown(socket.Sending)
	case unix.SHUT_RDWR:
		return 0, s.Shutdown(socket.Both)
	}
	return 0, unix.EINVAL
}

func getsockname(t *kernel.Task, fd vfs.FD, addr returnedAddress, length guest.Ptr[int32]) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	return 0, storeSocketAddress(t, s.LocalAddress(), addr, length)
}

func getpeername(t *kernel.Task, fd vfs.FD, addr returnedAddress, length guest.Ptr[int32]) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	peer, err := s.PeerAddress()
	if err != nil {
		return 0, err
	}
	return 0, storeSocketAddress(t, peer, addr, length)
}
