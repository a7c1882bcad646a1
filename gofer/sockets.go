package gofer

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// HostSockets is a set of rights to the Unix sockets in the exports.
//
// They are for streams and sequenced packets only. A datagram socket in the Sentry's
// hands could send to any abstract name of the host's, even once it is connected.
type HostSockets uint8

// The rights.
const (
	// OpenSockets lets the guest connect to a socket on which the host listens.
	OpenSockets HostSockets = 1 << iota
	// CreateSockets lets the host connect to a socket on which the guest listens.
	CreateSockets
)

// SocketType is unix.SOCK_STREAM or unix.SOCK_SEQPACKET.
type SocketType uint32

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// rules are the syscalls that the rights add to the gofer's filter.
func (rights HostSockets) rules() (rules []filter.Rule) {
	if rights == 0 {
		return nil
	}
	for _, kind := range []int32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET} {
		when := filter.When(filter.IsInt(0, unix.AF_UNIX), filter.IsInt(1, kind|socketFlags))
		rules = append(rules, filter.Rule{Syscall: unix.SYS_SOCKET, When: when, Why: "make a Unix socket for the guest"})
	}
	if rights&OpenSockets != 0 {
		rules = append(rules, filter.Rule{Syscall: unix.SYS_CONNECT, Why: "connect to a socket in an export"})
	}
	if rights&CreateSockets != 0 {
		rules = append(rules,
			filter.Rule{Syscall: unix.SYS_BIND, Why: "name a socket in an export"},
			filter.Rule{Syscall: unix.SYS_LISTEN, Why: "let the host connect to it"},
			filter.Rule{Syscall: unix.SYS_GETSOCKOPT, Why: "see that a listener from the Sentry is this gofer's"},
			filter.Rule{Syscall: unix.SYS_ACCEPT4, Why: "take the host's connection"},
		)
	}
	return rules
}

// newSocket leaves the socket in replyFD, which a failed request does not send.
func (c *call) newSocket() (int, error) {
	if c.Flags != unix.SOCK_STREAM && c.Flags != unix.SOCK_SEQPACKET {
		return -1, unix.EPROTOTYPE
	}
	fd, err := unix.Socket(unix.AF_UNIX, int(c.Flags)|socketFlags, 0)
	if err == nil {
		c.replyFD = FD(fd)
	}
	return fd, err
}

func (c *call) connect() error {
	// Where the host's sockets are hidden, only an export that is itself one leads out.
	if c.sockets&OpenSockets == 0 || !c.file.is(unix.S_IFSOCK) || c.file.export.hidesSockets && c.file.path != "" {
		return unix.ECONNREFUSED
	} else if c.file.withholds(unix.S_IWOTH) {
		return unix.EACCES
	}
	if err := c.mayUse(&c.file); err != nil {
		return err
	}
	fd, err := c.newSocket()
	if err != nil {
		return err
	}
	return unix.Connect(fd, &unix.SockaddrUnix{Name: c.file.link()})
}

// createSocket makes a name on which the host can connect, if that is asked for and
// allowed. It listens only once the name has the mode and the owner that guard it.
func (c *call) createSocket(permissions uint32) (err error) {
	if c.Flags == 0 || c.sockets&CreateSockets == 0 {
		return unix.Mknodat(int(c.file.fd), c.Name, unix.S_IFSOCK|permissions, 0)
	}
	address := &unix.SockaddrUnix{Name: c.file.link() + "/" + c.Name}
	if len(address.Name) >= len(unix.RawSockaddrUnix{}.Path) {
		return unix.ENAMETOOLONG
	}
	fd, err := c.newSocket()
	if err != nil {
		return err
	}
	// A socket's own mode becomes that of its name.
	if err := unix.Fchmodat(unix.AT_FDCWD, (&file{fd: FD(fd)}).link(), permissions, 0); err != nil {
		return err
	}
	if err = unix.Bind(fd, address); err == unix.EADDRINUSE {
		return unix.EEXIST
	}
	return err
}

func (c *call) listen() error {
	const backlog = 128
	if c.replyFD == NoFD {
		return nil
	}
	return unix.Listen(int(c.replyFD), backlog)
}

// accept takes no listener but this gofer's, which is PID 1 where it can see.
func (c *call) accept(listener FD) error {
	if c.sockets&CreateSockets == 0 {
		return unix.EPERM
	}
	if maker, err := unix.GetsockoptUcred(int(listener), unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil || maker.Pid != 1 {
		return unix.EPERM
	}
	fd, _, errno := unix.Syscall6(unix.SYS_ACCEPT4, uintptr(listener), 0, 0, socketFlags, 0, 0)
	if errno != 0 {
		return errno
	}
	c.replyFD = FD(fd)
	return nil
}

// Connect returns a non-blocking connection to a socket on which the host listens.
// Without OpenSockets it is refused. If the listener is busy, the error is unix.EAGAIN.
func (c *Client) Connect(file Ref, kind SocketType) (FD, error) {
	return c.call(file, request{header: header{Op: opConnect, Flags: uint64(kind)}}, nil)
}

// Accept takes a connection, without waiting, from a listener that Create returned.
func (c *Client) Accept(listener FD) (FD, error) {
	return c.call(Ref{ByFD: true, FD: listener}, request{header: header{Op: opAccept}}, nil)
}
