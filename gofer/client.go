package gofer

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// ErrGone reports that the gofer has died or stopped making sense.
var ErrGone = errors.New("the gofer has gone")

// A Client is the Sentry's connection to one gofer. Anyone may call it at any
// time. A call blocks its thread in the host until the reply comes, and its
// error is the gofer's unix.Errno or else ErrGone.
type Client struct {
	lanes    [laneCount]lane // the fastest first
	events   FD
	requests atomic.Uint64
}

// A lane carries one request at a time.
type lane struct {
	mu       sync.Mutex
	socket   int
	doorbell *doorbell // or nil
	buffer   []byte
	broken   error
}

// NewClient takes over the Sentry's end of a Socketpair, and waits until the
// gofer is confined and ready. It needs only HostCalls.
func NewClient(socket int) (*Client, error) {
	message := make([]byte, maxMessage)
	fds := make([]int, fdpass.MaxFDs)
	n, count, err := fdpass.Receive(socket, message, fds, 0)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the gofer died while starting")
	} else if err != nil {
		return nil, fmt.Errorf("wait for the gofer: %w", err)
	}
	var greeting hello
	d := decoder{rest: message[:n]}
	readFixed(&d, &greeting)
	if failure := d.string(); failure != "" {
		return nil, errors.New(failure)
	}
	if d.short || count != laneCount-1+int(greeting.HasEvents+greeting.HasDoorbell) {
		return nil, errors.New("the gofer's greeting is malformed")
	}
	c := &Client{events: NoFD}
	fds = append([]int{socket}, fds[:count]...)
	for i := range c.lanes {
		c.lanes[i].socket = fds[laneCount-1-i]
	}
	c.lanes[0].buffer = message
	if greeting.HasEvents != 0 {
		c.events = FD(fds[laneCount])
	}
	if greeting.HasDoorbell != 0 {
		c.lanes[0].doorbell = &doorbell{listener: FD(fds[count]), socket: c.lanes[0].socket}
	}
	return c, nil
}

// Events is a non-blocking inotify descriptor, or NoFD. It reports changes to
// the names in each directory that has had an Attr.Watch, and to the contents and
// attributes of it and its files. The gofer may end a watch at any time.
func (c *Client) Events() FD { return c.events }

// Requests counts the round trips so far.
func (c *Client) Requests() uint64 { return c.requests.Load() }

// Close makes the gofer exit. Later calls fail.
func (c *Client) Close() {
	// The gofer's copy should be the last, since that close is slow.
	c.events.Close()
	for i := range c.lanes {
		l := &c.lanes[i]
		l.mu.Lock()
		unix.Close(l.socket)
		if l.doorbell != nil {
			l.doorbell.listener.Close()
		}
		l.broken = ErrGone
		l.mu.Unlock()
	}
}

func (c *Client) takeLane() *lane {
	turn := c.requests.Add(1)
	for i := range c.lanes {
		if c.lanes[i].mu.TryLock() {
			return &c.lanes[i]
		}
	}
	l := &c.lanes[turn%laneCount]
	l.mu.Lock()
	return l
}

// call sends a request about a file, and gives the reply to read, which may be
// nil. It returns the descriptor that came back, if any.
func (c *Client) call(about Ref, r request, read func(*decoder)) (FD, error) {
	r.Export, r.Path, r.ID = uint32(about.Export), about.Path, about.ID
	if len(r.Path) > MaxPath || len(r.OtherPath) > MaxPath {
		return NoFD, unix.ENAMETOOLONG
	}
	var fds []int
	if about.ByFD {
		fds = []int{int(about.FD)}
	}
	l := c.takeLane()
	defer l.mu.Unlock()
	if l.buffer == nil {
		l.buffer = make([]byte, maxMessage)
	}
	message := r.appendTo(l.buffer[:0])
	if len(message) > maxMessage {
		return NoFD, unix.E2BIG
	}
	reply, fd, err := l.roundTrip(message, fds)
	if err != nil {
		return NoFD, err
	}
	var failure status
	d := decoder{rest: reply}
	if readFixed(&d, &failure); failure != 0 {
		return NoFD, failure
	}
	if read != nil {
		read(&d)
	}
	if d.short {
		fd.Close()
		return NoFD, fmt.Errorf("%w: its reply is too short", ErrGone)
	}
	return fd, nil
}

// roundTrip's reply lies in the lane's buffer.
func (l *lane) roundTrip(message []byte, fds []int) ([]byte, FD, error) {
	if l.broken != nil {
		return nil, NoFD, l.broken
	}
	err := fdpass.Send(l.socket, message, fds...)
	if err != nil && err != unix.EPIPE && err != unix.ECONNRESET {
		return nil, NoFD, err
	}
	for err == nil || err == unix.EAGAIN {
		flags := 0
		if l.doorbell != nil {
			if err = l.doorbell.exchange(); err != nil {
				break
			}
			flags = unix.MSG_DONTWAIT
		}
		var n int
		got := [1]int{int(NoFD)}
		switch n, _, err = fdpass.Receive(l.socket, l.buffer, got[:], flags); err {
		case nil:
			return l.buffer[:n], FD(got[0]), nil
		case unix.EMFILE:
			return nil, NoFD, unix.ENFILE
		}
	}
	// A reply may still be on its way, and must not be taken for a later one.
	l.broken = fmt.Errorf("%w: %v", ErrGone, err)
	return nil, NoFD, l.broken
}
