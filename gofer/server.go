package gofer

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// A server is what the gofer's lanes share.
type server struct {
	exports []*export
	watches watches

	// mounts holds the exports' mounts that requests have reached, by ID. They
	// are private to this gofer, so a descriptor on one of them came from it.
	mu     sync.RWMutex
	mounts map[uint64]Traits
}

// A call is one request and its reply. A lane reuses it.
type call struct {
	*server
	request

	file    file // what the request is about
	reply   []byte
	replyFD FD
	scratch []byte
}

// serve answers the requests on one socket until it fails.
func (s *server) serve(socket int, hasDoorbell bool) error {
	c := call{server: s, reply: make([]byte, 0, maxMessage), scratch: make([]byte, maxMessage)}
	for {
		flags := 0
		if hasDoorbell {
			if err := ring(); err != nil {
				return err
			}
			flags = unix.MSG_DONTWAIT
		}
		fds := [1]int{int(NoFD)}
		n, _, err := fdpass.Receive(socket, c.scratch, fds[:], flags)
		c.reply, c.replyFD = appendFixed(c.reply[:0], new(status)), NoFD
		switch err {
		case nil:
			err = c.handle(c.scratch[:n], FD(fds[0]))
		case unix.EAGAIN:
			continue
		case unix.EMSGSIZE, unix.EMFILE:
		default:
			return err
		}
		if err := c.send(socket, err); err != nil {
			return err
		}
	}
}

func (c *call) send(socket int, failure error) error {
	defer c.replyFD.Close()
	switch {
	case failure != nil:
		errno, ok := errors.AsType[unix.Errno](failure)
		if !ok {
			errno = unix.EIO
		}
		return fdpass.Send(socket, bytesOf(&errno))
	case c.replyFD != NoFD:
		return fdpass.Send(socket, c.reply, int(c.replyFD))
	}
	return fdpass.Send(socket, c.reply)
}

// handle carries out a request. It closes the descriptor that came with it.
func (c *call) handle(message []byte, fd FD) (err error) {
	defer fd.Close()
	if err := c.parse(message); err != nil {
		return err
	}
	if c.Op == opReopenReadOnly {
		return c.reopenReadOnly(fd)
	}
	if int(c.Export) >= len(c.exports) {
		return unix.EINVAL
	}
	if fd != NoFD {
		if c.file, err = c.recognise(fd); err != nil {
			return err
		}
	} else {
		if c.file, err = c.exports[c.Export].resolve(c.Path, c.ID); err != nil {
			return err
		}
		defer c.file.close()
	}
	return c.dispatch()
}

func (c *call) dispatch() error {
	switch c.Op {
	case opStat:
		return c.describe(&c.file)
	case opWalk:
		return c.walk()
	case opList:
		return c.list()
	case opOpen:
		return c.open()
	case opCreate:
		return c.create()
	case opCreateTemp:
		return c.createTemp()
	case opLink:
		return c.link()
	case opRemove:
		return c.remove()
	case opRename:
		return c.rename()
	case opSetStat:
		return c.setStat()
	case opStatFS:
		return c.statFS()
	case opSync:
		return c.sync()
	case opGetXattr, opSetXattr, opRemoveXattr:
		if c.file.withholds(unix.S_IROTH) {
			return unix.EACCES
		}
		return c.xattr()
	case opListXattrs:
		return c.listXattrs()
	}
	return unix.EOPNOTSUPP
}

// recognise accepts only a descriptor that this gofer handed out. The Sentry has
// others, such as the file behind the user's standard output.
func (s *server) recognise(fd FD) (file, error) {
	f := file{fd: fd}
	if err := f.restat(); err != nil {
		return file{}, err
	}
	s.mu.RLock()
	_, ours := s.mounts[f.stat.Mnt_id]
	s.mu.RUnlock()
	if !ours || !f.is(unix.S_IFREG) {
		return file{}, unix.EPERM
	}
	return f, nil
}

// traits describes the mount of a file within an export, and records it.
func (s *server) traits(f *file) (Traits, error) {
	s.mu.RLock()
	traits, known := s.mounts[f.stat.Mnt_id]
	s.mu.RUnlock()
	if known {
		return traits, nil
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(f.fd), &fs); err != nil {
		return 0, err
	}
	traits = traitsOf(fs.Type)
	s.mu.Lock()
	s.mounts[f.stat.Mnt_id] = traits
	s.mu.Unlock()
	return traits, nil
}
