package gofer

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/breather"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
)

// A server is what the gofer's lanes share.
type server struct {
	exports []*export
	trees   []confine.Tree // all that Landlock lets it open
	watches watches
	sockets HostSockets

	reporter *audit.Reporter
	relays   bool // it reads inotify's events for the Sentry

	// unreported is shared from a request's start until its report, if a log is kept.
	unreported sync.RWMutex

	observations observations
	workspace    *workspace // nil if there is none

	// mounts holds the exports' mounts that requests have reached, by ID. They
	// are private to this gofer, so a descriptor on one of them came from it.
	mu     sync.RWMutex
	mounts map[uint64]mount
}

type mount struct {
	export *export
	traits Traits
}

// A call is one request and its reply. A lane reuses it.
type call struct {
	*server
	request

	file    file // what the request is about
	reply   []byte
	replyFD FD // closed once it is sent
	lentFD  FD // sent in its place, and kept
	scratch []byte
	recent  recentDirectories

	// For the report: why it was refused, and whether it changed something before it failed.
	denied audit.Reason
	begun  bool

	withheld bool // the listing has said that it leaves names out
}

// serve answers the requests on one lane until it fails.
func (s *server) serve(lane transport) error {
	c := call{server: s, reply: make([]byte, 0, maxMessage), scratch: make([]byte, maxMessage)}
	for breath := new(breather.Breather); ; {
		if breath.Due() {
			breath.Breathe()
		}
		c.reply, c.replyFD, c.lentFD = appendFixed(c.reply[:0], new(status)), NoFD, NoFD
		message, fd, err := lane.receive(c.scratch)
		switch err {
		case nil:
			err = c.handle(message, fd)
		case unix.EMSGSIZE, unix.EMFILE:
		default:
			return err
		}
		if err := c.send(lane, err); err != nil {
			return err
		}
	}
}

func (c *call) send(lane transport, failure error) error {
	defer c.replyFD.Close()
	if failure == nil {
		return lane.send(c.reply, max(c.replyFD, c.lentFD))
	}
	errno, ok := errors.AsType[unix.Errno](failure)
	if !ok {
		errno = unix.EIO
	}
	return lane.send(bytesOf(&errno), NoFD)
}

// handle carries out a request. It closes the descriptor that came with it.
func (c *call) handle(message []byte, fd FD) (err error) {
	defer fd.Close()
	if err := c.parse(message); err != nil {
		return err
	}
	if c.reporter.Logs() {
		c.unreported.RLock()
		defer c.unreported.RUnlock()
	}
	switch c.Op {
	case opReopenReadOnly:
		return c.reopenReadOnly(fd)
	case opUnobserve:
		return c.unobserve()
	case opWorkspace:
		return c.serveWorkspace(fd)
	case opAccept:
		return c.accept(fd)
	case opEvents:
		return c.relayEvents()
	}
	if int(c.Export) >= len(c.exports) {
		return unix.EINVAL
	}
	if fd != NoFD {
		if c.file, err = c.recognise(fd); err != nil {
			return err
		}
	} else {
		if c.file, err = c.resolve(); err != nil {
			return err
		}
		defer c.file.close()
	}
	c.denied, c.begun = "", false
	err = c.dispatch()
	c.report(err)
	return err
}

// resolve finds the file at the request's path.
func (c *call) resolve() (file, error) {
	e := c.exports[c.Export]
	switch c.Op {
	case opWalk, opList, opOpenAt, opCreate, opCreateTemp, opRemove, opRename:
		return c.directory(e, c.Path, c.ID)
	}
	return e.resolve(c.Path, c.ID)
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
		return c.open(&c.file)
	case opOpenAt:
		return c.openAt()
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
	case opSyncFS:
		return c.syncFS()
	case opGetXattr, opSetXattr, opRemoveXattr:
		if c.file.withholds(unix.S_IROTH) {
			return unix.EACCES
		}
		return c.xattr()
	case opListXattrs:
		return c.listXattrs()
	case opObserve:
		return c.observe()
	case opConnect:
		return c.connect()
	case opRefused:
		return c.refused()
	}
	return unix.EOPNOTSUPP
}

// recognise accepts only a descriptor that this gofer handed out. The Sentry has
// others, such as the file behind the user's standard output.
func (s *server) recognise(fd FD) (file, error) {
	f := file{fd: fd, received: true}
	if err := f.restat(); err != nil {
		return file{}, err
	}
	s.mu.RLock()
	m, ours := s.mounts[f.stat.Mnt_id]
	s.mu.RUnlock()
	if !ours || !f.is(unix.S_IFREG) {
		return file{}, unix.EPERM
	}
	f.export = m.export
	return f, nil
}

// traits describes the mount of a file within an export, and records it.
func (s *server) traits(f *file) (Traits, error) {
	s.mu.RLock()
	m, known := s.mounts[f.stat.Mnt_id]
	s.mu.RUnlock()
	if known {
		return m.traits, nil
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(f.fd), &fs); err != nil {
		return 0, err
	}
	traits := traitsOf(fs.Type)
	s.mu.Lock()
	s.mounts[f.stat.Mnt_id] = mount{f.export, traits}
	s.mu.Unlock()
	return traits, nil
}
