package goferfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// These methods make a socket's file a unixsock.HostFile.

// ConnectHost connects to the socket of the host's that has this name.
func (n *inode) ConnectHost(kind int32) (platform.HostFD, error) {
	fd := gofer.NoFD
	err := n.ask(func(ref gofer.Ref, _ tick) (err error) {
		fd, err = n.fs.host.client.Connect(ref, gofer.SocketType(kind))
		return err
	})
	if err == unix.ESTALE {
		err = unix.ECONNREFUSED
	}
	return platform.HostFD(fd), err
}

// TakeHostListener hands over, once, the listener that came with a new file.
func (n *inode) TakeHostListener() (platform.HostFD, bool) {
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	listener := n.listener
	if n.listener = nil; listener == nil {
		return 0, false
	}
	return platform.HostFD(*listener), true
}

// AcceptHost takes a connection from that listener.
func (n *inode) AcceptHost(listener platform.HostFD) (platform.HostFD, error) {
	fd, err := n.fs.host.client.Accept(gofer.FD(listener))
	return platform.HostFD(fd), err
}
