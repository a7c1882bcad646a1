package ipc

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// QueueAttributes is struct mq_attr.
type QueueAttributes struct {
	Flags, Depth, MessageSize, Messages int64
	_                                   [4]int64
}

// A Queue is a POSIX message queue: an inode, and every open file on it.
type Queue struct {
	node
	vfs.Events
	ns                 *Namespace
	depth, messageSize int
	user               auth.UID

	// Guarded by the namespace's lock.
	users        int       // its name, and its open files
	messages     []Message // in the order that they will be received
	bytes        int
	senders      line[*posting]
	receivers    line[*collecting]
	notification *Notification
}

// A Notification is a process's request to hear of a message in an empty queue.
type Notification struct {
	Owner  *kernel.Process
	Files  *vfs.FDTable // closing the queue there withdraws it
	Method int32        // SIGEV_*
	Signal unix.Signal

	// End is called once, with no lock. sender is nil if the request was withdrawn.
	End func(sender *kernel.Task)
}

// reservation is what Linux counts against RLIMIT_MSGQUEUE.
func (q *Queue) reservation() uint64 { return uint64(q.depth) * uint64(q.messageSize+messageCost) }

func (q *Queue) release() {
	if q.users--; q.users == 0 {
		q.ns.posixCount--
		q.ns.pool.unreserve(q.user, q.reservation())
		q.ns.pool.give(objectCost + len(q.messages)*messageCost + q.bytes)
		q.messages = nil
	}
}

// Open implements vfs.Inode.
func (q *Queue) Open(vfs.Caller, vfs.OpenFlags) (vfs.FileOps, error) {
	q.ns.mu.Lock()
	defer q.ns.mu.Unlock()
	if q.users == 0 {
		return nil, unix.ENOENT
	}
	q.users++
	return q, nil
}

// Close implements vfs.FileOps.
func (q *Queue) Close() {
	q.ns.mu.Lock()
	defer q.ns.mu.Unlock()
	q.release()
}

// Flush implements vfs.Flusher.
func (q *Queue) Flush(files *vfs.FDTable) {
	q.withdraw(func(n *Notification) bool { return n.Files == files })
}

// Ready implements vfs.Pollable.
func (q *Queue) Ready(events waiter.EventMask) (ready waiter.EventMask) {
	a := q.Attributes()
	if a.Messages > 0 {
		ready |= waiter.ReadableEvents
	}
	if a.Messages < a.Depth {
		ready |= waiter.WritableEvents
	}
	return ready & events
}

// ReadAt implements vfs.RandomAccess: reading a queue describes it.
func (q *Queue) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	q.ns.mu.Lock()
	size, n := q.bytes, q.notification
	q.ns.mu.Unlock()
	if n == nil {
		n = new(Notification)
	}
	var pid kernel.PID
	if t, ok := c.(*kernel.Task); ok && n.Owner != nil {
		pid = t.PIDOf(n.Owner.ID())
	}
	text := fmt.Sprintf("QSIZE:%-10d NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n", size, n.Method, int(n.Signal), pid)
	return copy(dst, text[min(offset, int64(len(text))):]), nil
}

// WriteAt implements vfs.RandomAccess.
func (*Queue) WriteAt(vfs.Caller, []byte, int64) (int, error) { return 0, unix.EINVAL }

// Attributes leaves out Flags, which belong to an open file.
func (q *Queue) Attributes() QueueAttributes {
	q.ns.mu.Lock()
	defer q.ns.mu.Unlock()
	return QueueAttributes{Depth: int64(q.depth), MessageSize: int64(q.messageSize), Messages: int64(len(q.messages))}
}

type posting struct {
	q       *Queue
	message Message
}

func (p *posting) try() error {
	q, m := p.q, p.message
	if len(q.messages) == q.depth {
		return errWait
	}
	if err := q.ns.pool.take(m.cost()); err != nil {
		return err
	}
	place := sort.Search(len(q.messages), func(i int) bool { return q.messages[i].Type < m.Type })
	q.messages = slices.Insert(q.messages, place, Message{m.Type, bytes.Clone(m.Text)})
	q.bytes += len(m.Text)
	return nil
}

type collecting struct {
	q       *Queue
	message Message
}

func (c *collecting) try() error {
	q := c.q
	if len(q.messages) == 0 {
		return errWait
	}
	c.message = q.messages[0]
	q.messages, q.bytes = without(q.messages, 0), q.bytes-len(c.message.Text)
	q.ns.pool.give(c.message.cost())
	return nil
}

// A Patience says how long an operation on a Queue waits.
type Patience struct {
	None     bool
	Deadline time.Time
}

// perform carries an attempt out, now or from its line. It needs the lock.
func perform[A attempt](q *Queue, t *kernel.Task, l *line[A], a A, p Patience) error {
	switch err := a.try(); {
	case err != errWait:
		return err
	case p.None:
		return unix.EAGAIN
	}
	return l.wait(q.ns, t, a, p.Deadline)
}

// Send is mq_timedsend. It does not keep the text, which fits the queue.
func (q *Queue) Send(t *kernel.Task, m Message, p Patience) error {
	var due *Notification
	q.ns.mu.Lock()
	wasEmpty := len(q.messages) == 0
	err := perform(q, t, &q.senders, &posting{q, m}, p)
	if err == nil && !q.receivers.advance() && wasEmpty {
		due, q.notification = q.notification, nil
	}
	q.ns.mu.Unlock()
	if err != nil {
		return err
	}
	if due != nil {
		due.End(t)
	}
	q.touch()
	q.Notify(waiter.ReadableEvents)
	return nil
}

// Receive is mq_timedreceive.
func (q *Queue) Receive(t *kernel.Task, p Patience) (Message, error) {
	c := &collecting{q: q}
	q.ns.mu.Lock()
	err := perform(q, t, &q.receivers, c, p)
	q.senders.advance()
	q.ns.mu.Unlock()
	if err == nil {
		q.touch()
		q.Notify(waiter.WritableEvents)
	}
	return c.message, err
}

// Request is mq_notify. If it fails, n.End is not called.
func (q *Queue) Request(n *Notification) error {
	q.ns.mu.Lock()
	defer q.ns.mu.Unlock()
	if q.notification != nil {
		return unix.EBUSY
	}
	q.notification = n
	return nil
}

// Withdraw ends p's request, if it has made one.
func (q *Queue) Withdraw(p *kernel.Process) {
	q.withdraw(func(n *Notification) bool { return n.Owner == p })
}

func (q *Queue) withdraw(matches func(*Notification) bool) {
	q.ns.mu.Lock()
	n := q.notification
	found := n != nil && matches(n)
	if found {
		q.notification = nil
	}
	q.ns.mu.Unlock()
	if found {
		n.End(nil)
	}
}
