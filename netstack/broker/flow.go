package broker

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// A Flow is one end of a socket pair that stands for a host socket.
type Flow struct{ descriptor }

// Close also ends a Send or a Receive.
func (f *Flow) Close() { f.close() }

// End has the broker close a flow that is not a connection's, and its host socket,
// once it has dealt with what was sent before.
func (f *Flow) End() { _ = f.Send(Message{Kind: End}) } // If this fails, it has.

// Send waits for room.
func (f *Flow) Send(m Message) error {
	b := NewBuffer()
	defer b.Release()
	return f.SendFrom(b, m)
}

// SendFrom is Send for a message whose payload is in b already.
func (f *Flow) SendFrom(b *Buffer, m Message) error { return f.send(b.encode(&m)) }

func (f *Flow) send(packet []byte, fds ...int) error {
	return f.write(func(fd int) error { return fdpass.Send(fd, packet, fds...) })
}

// Offer is Send for a datagram, which is dropped if there is no room.
func (f *Flow) Offer(m Message) {
	b := NewBuffer()
	defer b.Release()
	_ = f.use(func(fd int) error { return fdpass.Send(fd, b.encode(&m)) })
}

// Receive lends each message to handle, until the flow ends or handle fails. It
// returns io.EOF if the other end closed.
func (f *Flow) Receive(handle func(Message) error) error { return f.receive(false, handle) }

// ReceiveFlows is Receive for a listener's flow, which brings others.
func (f *Flow) ReceiveFlows(handle func(Message) error) error { return f.receive(true, handle) }

// SetDeadline makes Receive fail at a time.
func (f *Flow) SetDeadline(t time.Time) { _ = f.file.SetReadDeadline(t) } // It fails once closed.

func (f *Flow) receive(withFlows bool, handle func(Message) error) error {
	for {
		b, m, err := f.next(withFlows)
		if err == unix.EMFILE && withFlows {
			continue // That connection is lost, but not the listener.
		} else if err != nil {
			return err
		}
		err = handle(m)
		if b.Release(); err != nil {
			return err
		}
	}
}

// next waits for a message. The caller releases its Buffer.
func (f *Flow) next(withFlow bool) (b *Buffer, m Message, err error) {
	err = f.read(func(fd int) (err error) {
		b = NewBuffer()
		if m, err = receiveMessage(fd, b, withFlow); err != nil {
			b.Release()
		}
		return err
	})
	return b, m, err
}

func receiveMessage(socket int, b *Buffer, withFlow bool) (Message, error) {
	var array [1]int
	fds := array[:0]
	if withFlow {
		fds = array[:]
	}
	n, count, err := fdpass.Receive(socket, b[:], fds, 0)
	if err != nil {
		return Message{}, err
	}
	m, err := decode(b[:n])
	if count > 0 {
		m.Flow = &Flow{newDescriptor(fds[0])}
	}
	return m, err
}
