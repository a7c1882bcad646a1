package hostfile

import (
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// How much can be written without waiting once poll has said that there is room:
// PIPE_BUF, and the mark below which a terminal wakes its writers.
const (
	pipeRoom     = 4096
	terminalRoom = 256
)

// newStream returns the behaviour of anything but a regular file.
func newStream(n *inode, kind vfs.Mode) (vfs.FileOps, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	interest := unix.EpollEvent{Events: unix.EPOLLET}
	if n.flags.Readable() {
		interest.Events |= unix.EPOLLIN | unix.EPOLLRDHUP
	}
	if n.flags.Writable() {
		interest.Events |= unix.EPOLLOUT
	}
	if err = unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, n.fd, &interest); err == nil {
		err = unix.SetNonblock(epoll, true)
	}
	if err != nil {
		unix.Close(epoll)
		if err == unix.EPERM {
			return &device{hostOffset: hostOffset(n.fd), inode: n}, nil
		}
		return nil, fmt.Errorf("watch it with epoll: %w", err)
	}
	s := &stream{inode: n, epoll: epoll, room: terminalRoom}
	if kind == unix.S_IFIFO || kind == unix.S_IFSOCK {
		s.room = pipeRoom
	}
	return s, nil
}

// A device is one that never makes anyone wait, such as /dev/null.
type device struct {
	vfs.AlwaysReady
	hostOffset
	inode *inode
}

func (d *device) Close() { d.inode.release(func() {}) }

// A stream is a pipe, a socket or a terminal, whose descriptor may be blocking.
//
// It is read and written with RWF_NOWAIT. Where Linux lacks that (terminals, named
// FIFOs, and pipes before 6.4) it is polled first. Then the thread can still block,
// but only if a process outside takes the data or the room in between.
type stream struct {
	vfs.Events
	inode *inode
	room  int

	epoll    int
	watching sync.Once
	watcher  *os.File // epoll, from the first Subscribe on

	mu       sync.Mutex
	mustPoll bool
}

func (s *stream) Ready(events waiter.EventMask) waiter.EventMask {
	fds := [1]unix.PollFd{{Fd: int32(s.inode.fd), Events: int16(events.ToLinux())}}
	if _, err := transfer(func() (int, error) { return unix.Ppoll(fds[:], &unix.Timespec{}, nil) }); err != nil {
		return waiter.EventErr
	}
	return waiter.EventMaskFromLinux(uint32(fds[0].Revents))
}

func (s *stream) Read(_ vfs.Caller, dst []byte) (int, error) {
	if len(dst) == 0 {
		return 0, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.mustPoll {
		n, err := transfer(func() (int, error) { return unix.Preadv2(s.inode.fd, [][]byte{dst}, -1, unix.RWF_NOWAIT) })
		if s.mustPoll = err == unix.EOPNOTSUPP; !s.mustPoll {
			return n, err
		}
	}
	if s.Ready(waiter.EventIn) == 0 {
		return 0, unix.EAGAIN
	}
	return transfer(func() (int, error) { return unix.Read(s.inode.fd, dst) })
}

func (s *stream) Write(_ vfs.Caller, src []byte) (int, error) {
	if len(src) == 0 {
		return 0, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.mustPoll {
		n, err := transfer(func() (int, error) { return unix.Pwritev2(s.inode.fd, [][]byte{src}, -1, unix.RWF_NOWAIT) })
		if s.mustPoll = err == unix.EOPNOTSUPP; !s.mustPoll {
			return n, err
		}
	}
	for done := 0; ; {
		n, err := 0, error(unix.EAGAIN)
		if s.Ready(waiter.EventOut) != 0 {
			n, err = transfer(func() (int, error) { return unix.Write(s.inode.fd, src[done:min(done+s.room, len(src))]) })
		}
		switch done += n; {
		case done == 0:
			return 0, err
		case done == len(src), n == 0:
			return done, nil
		}
	}
}

// Subscribe starts watching the descriptor, which most programs never need.
func (s *stream) Subscribe(e *waiter.Entry) {
	s.Events.Subscribe(e)
	s.watching.Do(func() {
		s.watcher = os.NewFile(uintptr(s.epoll), "epoll")
		go s.watch()
	})
}

// watch passes on the host's events until the watcher is closed. It waits in Go's
// poller, and so takes no thread.
func (s *stream) watch() {
	conn, err := s.watcher.SyscallConn()
	if err != nil {
		return
	}
	_ = conn.Read(func(epoll uintptr) bool {
		var event unix.EpollEvent
		if n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, epoll, uintptr(unsafe.Pointer(&event)), 1, 0, 0, 0); n == 1 {
			s.Notify(waiter.EventMaskFromLinux(event.Events) | expand(event.Events))
		}
		return false
	})
}

// expand adds the synonyms of EPOLLIN and EPOLLOUT.
func expand(events uint32) (mask waiter.EventMask) {
	if events&unix.EPOLLIN != 0 {
		mask |= waiter.ReadableEvents
	}
	if events&unix.EPOLLOUT != 0 {
		mask |= waiter.WritableEvents
	}
	// Whoever waits for either also needs to hear of the end.
	if events&(unix.EPOLLHUP|unix.EPOLLERR) != 0 {
		mask |= waiter.ReadableEvents | waiter.WritableEvents
	}
	return mask
}

func (s *stream) Close() {
	s.inode.release(func() {
		s.watching.Do(func() { unix.Close(s.epoll) })
		if s.watcher != nil {
			// That waits for watch, which may want a lock that the caller holds.
			go s.watcher.Close()
		}
	})
}
