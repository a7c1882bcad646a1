package ipc

import (
	"bytes"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The flags of msgrcv.
const (
	flagTruncate Flags = 0o10000 // MSG_NOERROR
	flagExcept   Flags = 0o20000
	flagCopy     Flags = 0o40000
)

// QueueStatus is struct msqid64_ds.
type QueueStatus struct {
	Permissions
	Sent, Received, Changed   int64
	Bytes, Messages, MaxBytes uint64
	Sender, Receiver          kernel.PID
	_                         [2]uint64
}

// A Message has a type in a System V queue, and a priority in a POSIX one.
type Message struct {
	Type int64
	Text []byte
}

func (m Message) cost() int { return messageCost + len(m.Text) }

type messageQueue struct {
	object
	pool             *Pool
	messages         []Message
	bytes, maxBytes  uint64
	sent, received   int64
	sender, receiver *kernel.ID
	senders          line[*sending]
	receivers        line[*receiving]
}

func (q *messageQueue) status(t *kernel.Task) QueueStatus {
	return QueueStatus{
		Permissions: q.seenBy(t), Sent: q.sent, Received: q.received, Changed: q.changed,
		Bytes: q.bytes, Messages: uint64(len(q.messages)), MaxBytes: q.maxBytes,
		Sender: t.PIDOf(q.sender), Receiver: t.PIDOf(q.receiver),
	}
}

func (q *messageQueue) advance() {
	for progress := true; progress; {
		progress = q.receivers.advance() || q.senders.advance()
	}
}

// GetQueue is msgget.
func (ns *Namespace) GetQueue(t *kernel.Task, key Key, flags Flags) (ID, error) {
	return ns.queues.get(ns, t, key, flags, func(*messageQueue) bool { return true }, func() (*messageQueue, error) {
		if uint64(len(ns.queues.byIndex)) >= ns.limits[Queues] {
			return nil, unix.ENOSPC
		}
		return &messageQueue{pool: ns.pool, maxBytes: ns.limits[QueueBytes]}, ns.pool.take(objectCost)
	})
}

type sending struct {
	q       *messageQueue
	message Message
	by      *kernel.ID
}

func (s *sending) try() error {
	q, size := s.q, uint64(len(s.message.Text))
	if q.bytes+size > q.maxBytes || uint64(len(q.messages)) >= q.maxBytes {
		return errWait
	}
	if err := q.pool.take(s.message.cost()); err != nil {
		return err
	}
	q.messages = append(q.messages, Message{s.message.Type, bytes.Clone(s.message.Text)})
	q.bytes, q.sent, q.sender = q.bytes+size, now(), s.by
	return nil
}

// Send is msgsnd. It does not keep the text.
func (ns *Namespace) Send(t *kernel.Task, id ID, m Message, flags Flags) error {
	if m.Type < 1 {
		return unix.EINVAL
	}
	return ns.queues.use(ns, t, id, mayWrite, func(q *messageQueue) error {
		s := &sending{q, m, t.Process().ID()}
		switch err := s.try(); {
		case err != errWait:
			q.advance()
			return err
		case flags&unix.IPC_NOWAIT != 0:
			return unix.EAGAIN
		}
		return unlessHandled(q.senders.wait(ns, t, s, time.Time{}))
	})
}

// unlessHandled makes any signal handler end a wait, whatever its flags.
func unlessHandled(err error) error {
	if err == vfs.ErrRestartSys {
		return vfs.ErrRestartNoHandler
	}
	return err
}

type receiving struct {
	q       *messageQueue
	wanted  int64
	room    int
	flags   Flags
	by      *kernel.ID
	message Message
}

// choose returns the place of the message that is wanted, or -1.
func (r *receiving) choose() int {
	messages := r.q.messages
	switch {
	case r.flags&flagCopy != 0 && uint64(r.wanted) < uint64(len(messages)):
		return int(r.wanted)
	case r.flags&flagCopy != 0:
		return -1
	case r.wanted >= 0:
		return slices.IndexFunc(messages, func(m Message) bool {
			return r.wanted == 0 || (m.Type == r.wanted) != (r.flags&flagExcept != 0)
		})
	}
	lowest, most := -1, -max(r.wanted, -math.MaxInt64)
	for i, m := range messages {
		if m.Type <= most {
			lowest, most = i, m.Type-1
		}
	}
	return lowest
}

func (r *receiving) try() error {
	q, i := r.q, r.choose()
	if i < 0 {
		return errWait
	}
	m := q.messages[i]
	if len(m.Text) > r.room && r.flags&flagTruncate == 0 {
		return unix.E2BIG
	}
	r.message = Message{m.Type, m.Text[:min(len(m.Text), r.room)]}
	if r.flags&flagCopy == 0 {
		q.messages = without(q.messages, i)
		q.bytes, q.received, q.receiver = q.bytes-uint64(len(m.Text)), now(), r.by
		q.pool.give(m.cost())
	}
	return nil
}

// without removes a message, in constant time if it is the first.
func without(messages []Message, i int) []Message {
	if i > 0 {
		return slices.Delete(messages, i, i+1)
	}
	messages[0] = Message{}
	return messages[1:]
}

// Receive is msgrcv.
func (ns *Namespace) Receive(t *kernel.Task, id ID, wanted int64, room int, flags Flags) (Message, error) {
	if room < 0 || flags&flagCopy != 0 && flags&(flagExcept|unix.IPC_NOWAIT) != unix.IPC_NOWAIT {
		return Message{}, unix.EINVAL
	}
	r := &receiving{wanted: wanted, room: room, flags: flags, by: t.Process().ID()}
	err := ns.queues.use(ns, t, id, mayRead, func(q *messageQueue) error {
		r.q = q
		switch err := r.try(); {
		case err != errWait:
			q.advance()
			return err
		case flags&unix.IPC_NOWAIT != 0:
			return unix.ENOMSG
		}
		return unlessHandled(q.receivers.wait(ns, t, r, time.Time{}))
	})
	return r.message, err
}

// StatQueue returns a queue's status.
func (ns *Namespace) StatQueue(t *kernel.Task, id ID, how Lookup) (Entry[QueueStatus], error) {
	return stat(ns, t, &ns.queues, id, how)
}

// ListQueues returns the status of every queue.
func (ns *Namespace) ListQueues(t *kernel.Task) []Entry[QueueStatus] { return list(ns, t, &ns.queues) }

// ChangeQueue is IPC_SET.
func (ns *Namespace) ChangeQueue(t *kernel.Task, id ID, to QueueStatus) error {
	return ns.queues.control(ns, t, id, func(q *messageQueue) error {
		maxBytes := uint64(uint32(to.MaxBytes))
		if maxBytes > ns.limits[QueueBytes] && !t.Credentials().Can(unix.CAP_SYS_RESOURCE) {
			return unix.EPERM
		}
		if err := q.set(t, to.Permissions); err != nil {
			return err
		}
		q.maxBytes = maxBytes
		q.advance()
		return nil
	})
}

// RemoveQueue is IPC_RMID.
func (ns *Namespace) RemoveQueue(t *kernel.Task, id ID) error {
	return ns.queues.control(ns, t, id, func(q *messageQueue) error {
		ns.removeQueue(q)
		return nil
	})
}

func (ns *Namespace) removeQueue(q *messageQueue) {
	q.senders.dismiss(unix.EIDRM)
	q.receivers.dismiss(unix.EIDRM)
	ns.queues.remove(q)
	ns.pool.give(objectCost + len(q.messages)*messageCost + int(q.bytes))
}

// QueueInfo is struct msginfo.
type QueueInfo struct {
	Pool, Map, MessageSize, QueueBytes, Queues, SegmentSize, Total int32
	Segments                                                       uint16
	_                                                              uint16
}

// DescribeQueues is IPC_INFO, or with usage MSG_INFO. It also returns the last index in use.
func (ns *Namespace) DescribeQueues(usage bool) (QueueInfo, int) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	l, usual := ns.limits, defaultLimits()
	info := QueueInfo{
		MessageSize: int32(l[MessageSize]), QueueBytes: int32(l[QueueBytes]), Queues: int32(l[Queues]),
		// Linux reports these, and uses none.
		Pool: int32(usual[Queues] * usual[QueueBytes] >> 10), Map: int32(usual[QueueBytes]), Total: int32(usual[QueueBytes]),
		SegmentSize: 16, Segments: math.MaxUint16,
	}
	if usage {
		info.Pool, info.Map, info.Total = int32(len(ns.queues.byIndex)), 0, 0
		for _, q := range ns.queues.byIndex {
			info.Map, info.Total = info.Map+int32(len(q.messages)), info.Total+int32(q.bytes)
		}
	}
	return info, ns.queues.lastIndex()
}
