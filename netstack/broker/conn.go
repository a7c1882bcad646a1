package broker

import (
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A flowConn is the broker's end of a TCP flow, as a stream of bytes. One goroutine may
// read while another writes.
type flowConn struct {
	flow *Flow

	buffer *Buffer // holds unread, if that is not empty
	unread []byte
	ended  bool // the guest will send no more
}

// fill waits for something to read. It returns io.EOF for an orderly end alone.
func (c *flowConn) fill() error {
	for len(c.unread) == 0 {
		if c.ended {
			return io.EOF
		}
		b, m, err := c.flow.next(false)
		if err != nil {
			return unix.ECONNRESET
		}
		if c.buffer, c.ended = b, m.Kind == End; m.Kind == Data && len(m.Payload) > 0 {
			c.unread = m.Payload
		} else if c.release(); m.Kind != Data && m.Kind != End {
			return unix.EPROTO
		}
	}
	return nil
}

func (c *flowConn) Read(into []byte) (int, error) {
	if err := c.fill(); err != nil {
		return 0, err
	}
	n := copy(into, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.release()
	}
	return n, nil
}

// WriteTo spares io.Copy a buffer.
func (c *flowConn) WriteTo(to io.Writer) (total int64, err error) {
	for {
		if err := c.fill(); err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := to.Write(c.unread)
		total += int64(n)
		if c.release(); err != nil {
			return total, err
		}
	}
}

func (c *flowConn) release() {
	if c.buffer != nil {
		c.buffer.Release()
	}
	c.buffer, c.unread = nil, nil
}

func (c *flowConn) Write(data []byte) (sent int, err error) {
	for sent < len(data) {
		part := data[sent:min(len(data), sent+maxPayload)]
		if err := c.flow.Send(Message{Kind: Data, Payload: part}); err != nil {
			return sent, err
		}
		sent += len(part)
	}
	return sent, nil
}

// finish tells the Sentry that all which the guest sent has been dealt with, and waits
// for it to close the flow.
func (c *flowConn) finish() {
	if c.flow.Send(Message{Kind: Done}) == nil {
		_ = c.flow.Receive(func(Message) error { return unix.EPROTO })
	}
}

// A bareConn is a stream as package tls wants it. Its owner closes it, and sets any deadline.
type bareConn struct {
	io.Reader
	io.Writer
}

func (bareConn) Close() error                     { return nil }
func (bareConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (bareConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (bareConn) SetDeadline(time.Time) error      { return nil }
func (bareConn) SetReadDeadline(time.Time) error  { return nil }
func (bareConn) SetWriteDeadline(time.Time) error { return nil }

// A watchedWriter remembers a failure, which tells one of the host's from one of the guest's.
type watchedWriter struct {
	to     io.Writer
	broken bool
}

func (w *watchedWriter) Write(data []byte) (int, error) {
	n, err := w.to.Write(data)
	w.broken = w.broken || err != nil
	return n, err
}
