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
	relayed  bool // events come from the gofer
	requests atomic.Uint64
}

// A lane carries one request at a time.
type lane struct {
	mu sync.Mutex
	transport
	buffer []byte
	broken error
}

// NewClient takes over the Sentry's end of a Socketpair, and waits until the
// gofer is confined and ready. It may run under the Sentry's filter.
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
	if d.short {
		return nil, errors.New("the gofer's greeting is malformed")
	}
	return connect(greeting, append([]int{socket}, fds[:count]...))
}

func connect(greeting hello, fds []int) (*Client, error) {
	next := func() (fd FD) {
		if fd = NoFD; len(fds) != 0 {
			fd, fds = FD(fds[0]), fds[1:]
		}
		return fd
	}
	c := &Client{events: NoFD, relayed: greeting.Relays}
	var last socketTransport
	for i := range c.lanes {
		last = socketTransport(next())
		c.lanes[laneCount-1-i].transport = last
	}
	if greeting.HasEvents {
		c.events = next()
	}
	if greeting.HasDoorbell {
		mailbox := next()
		defer mailbox.Close()
		bell, err := newDoorbell(last, mailbox)
		if err != nil {
			return nil, err
		}
		bell.listen(next(), greeting.MustPoll)
		c.lanes[0].transport = bell
	}
	return c, nil
}

// Events is a descriptor for ReadEvents, or NoFD. Its queue reports changes to
// the names in each directory that has had an Attr.Watch, and to the contents and
// attributes of it and its files. The gofer may end a watch at any time.
func (c *Client) Events() FD { return c.events }

// Requests counts the round trips so far.
func (c *Client) Requests() uint64 { return c.requests.Load() }

// Close, called once, makes the gofer exit. Later calls fail.
func (c *Client) Close() {
	// The gofer's copy should be the last, since that close is slow.
	c.events.Close()
	for i := range c.lanes {
		l := &c.lanes[i]
		l.mu.Lock()
		l.close()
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
	if !about.ByFD {
		about.FD = NoFD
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
	reply, fd, err := l.roundTrip(message, about.FD)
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
func (l *lane) roundTrip(request []byte, with FD) (reply []byte, fd FD, err error) {
	if l.broken != nil {
		return nil, NoFD, l.broken
	}
	switch err = l.send(request, with); err {
	case nil:
		reply, fd, err = l.receive(l.buffer)
	case unix.EPIPE, unix.ECONNRESET:
	default:
		return nil, NoFD, err
	}
	switch err {
	case nil:
		return reply, fd, nil
	case unix.EMFILE:
		return nil, NoFD, unix.ENFILE
	}
	// A reply may still be on its way, and must not be taken for a later one.
	l.broken = fmt.Errorf("%w: %v", ErrGone, err)
	return nil, NoFD, l.broken
}
