package unixsock

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Network is the network namespace that a socket belongs to. The C library asks
// about its interfaces on a socket of any family.
type Network interface {
	vfs.Ioctler
	Core() *socket.Core
}

// A Namespace is the Unix sockets of a sandbox, in all its network namespaces.
type Namespace struct {
	// queued is the cost of all unread messages and unaccepted connections.
	queued  atomic.Int64
	flight  flight
	stalled stalled

	hostSockets atomic.Int32

	mu    sync.Mutex
	bound map[key]*Socket
}

// NewNamespace returns an empty namespace.
func NewNamespace() *Namespace { return &Namespace{bound: map[key]*Socket{}} }

// A key finds a bound socket, by its file or else by its abstract name. Each
// network, and each type of socket in it, has abstract names of its own.
type key struct {
	file     *vfs.InodeState // which may be shown by several inodes
	abstract string
	network  *socket.Core
	kind     socket.Type
}

// A name is what a socket is bound to. Accepted sockets share their listener's.
type name struct {
	key     key
	inode   vfs.Inode // kept, so that the name leads to the same file
	address socket.Address
}

// pathOffset is where sun_path starts.
const pathOffset = 2

// parseAddress returns the path in an address, or else its abstract name, with
// the zero byte that starts it.
func parseAddress(a socket.Address) (path, abstract string, err error) {
	switch {
	case len(a) <= pathOffset || len(a) > unix.SizeofSockaddrUnix || a.Family() != unix.AF_UNIX:
		return "", "", unix.EINVAL
	case a[pathOffset] == 0:
		return "", string(a[pathOffset:]), nil
	}
	return unix.ByteSliceToString(a[pathOffset:]), "", nil
}

func formatAddress(text string) socket.Address {
	return slices.Concat([]byte{unix.AF_UNIX, 0}, []byte(text))
}

// Bind implements socket.Socket.
func (s *Socket) Bind(c vfs.Caller, local socket.Address) error {
	if len(local) == pathOffset && local.Family() == unix.AF_UNIX {
		return s.autobind()
	}
	path, abstract, err := parseAddress(local)
	if err != nil {
		return err
	}
	s.binding.Lock()
	defer s.binding.Unlock()
	if s.name.Load() != nil {
		return unix.EINVAL
	}
	if path == "" {
		return s.claimAbstract(abstract)
	}
	inode, err := s.createFile(c.(*kernel.Task), path)
	if err == nil {
		err = s.adoptHostListener(inode)
	}
	if err != nil {
		return err
	}
	return s.claim(&name{key{file: vfs.Common(inode)}, inode, formatAddress(path + "\x00")})
}

// autobind gives a socket that has no name an abstract one of five hex digits.
func (s *Socket) autobind() error {
	const names = 1 << 20
	s.binding.Lock()
	defer s.binding.Unlock()
	if s.name.Load() != nil {
		return nil
	}
	first := rand.N(names)
	for i := range names {
		if s.claimAbstract(fmt.Sprintf("\x00%05x", (first+i)%names)) == nil {
			return nil
		}
	}
	return unix.ENOSPC
}

// autobindForCredentials names a socket with SO_PASSCRED, as Linux does when it
// connects or sends a datagram.
func (s *Socket) autobindForCredentials() error {
	if !s.Settings().On(unix.SO_PASSCRED) || s.name.Load() != nil {
		return nil
	}
	return s.autobind()
}

func (s *Socket) claimAbstract(abstract string) error {
	return s.claim(&name{key{abstract: abstract, network: s.Core(), kind: s.Kind().Type}, nil, formatAddress(abstract)})
}

func (s *Socket) claim(n *name) error {
	s.ns.mu.Lock()
	defer s.ns.mu.Unlock()
	if s.ns.bound[n.key] != nil {
		return unix.EADDRINUSE
	}
	s.ns.bound[n.key] = s
	s.name.Store(n)
	return nil
}

// forget frees the name of a socket. The caller holds mu.
func (ns *Namespace) forget(s *Socket) {
	if n := s.name.Load(); n != nil && ns.bound[n.key] == s {
		delete(ns.bound, n.key)
	}
}

// find returns the socket of s's type that an address names.
func (s *Socket) find(c vfs.Caller, a socket.Address) (*Socket, error) {
	path, abstract, err := parseAddress(a)
	if err != nil {
		return nil, err
	}
	k := key{abstract: abstract, network: s.Core(), kind: s.Kind().Type}
	if path != "" {
		inode, err := findFile(c.(*kernel.Task), path)
		if err != nil {
			return nil, err
		}
		k = key{file: vfs.Common(inode)}
	}
	s.ns.mu.Lock()
	defer s.ns.mu.Unlock()
	switch target := s.ns.bound[k]; {
	case target == nil:
		return nil, unix.ECONNREFUSED
	case target.Kind().Type != s.Kind().Type:
		return nil, unix.EPROTOTYPE
	default:
		return target, nil
	}
}

// createFile makes the socket file of bind.
func (s *Socket) createFile(t *kernel.Task, path string) (vfs.Inode, error) {
	node := vfs.NewNode{Mode: unix.S_IFSOCK | 0o777}
	if !s.isDatagram() {
		node.SocketType = int32(s.Kind().Type)
	}
	at, err := t.FS().Create(t, vfs.Path{Name: path}, node)
	switch err {
	case nil:
		return at.Inode(), nil
	case unix.EEXIST:
		return nil, unix.EADDRINUSE
	}
	return nil, err
}

// findFile resolves the path of connect or sendto.
func findFile(t *kernel.Task, path string) (vfs.Inode, error) {
	at, err := t.FS().Resolve(t, vfs.Path{Name: path})
	if err != nil {
		return nil, err
	}
	return at.Inode(), vfs.CheckAccess(t.Credentials(), at.Inode().Access(), vfs.MayWrite)
}
