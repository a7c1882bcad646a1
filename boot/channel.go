package boot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
)

// The bounds of a message, which travels as one packet or more.
const (
	maxPacket  = 32 << 10
	maxMessage = 16 << 20
	maxFDs     = 256
)

// The first byte of a packet says whether it ends its message.
const (
	lastPacket byte = iota
	morePackets
)

var errMalformed = errors.New("a control message is malformed")

// NewChannel returns the two ends of a channel: one for NewClient, and one for the
// Sentry. They are non-blocking and close-on-exec.
func NewChannel() (near, far int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, -1, fmt.Errorf("make a socket for the Sentry: %w", err)
	}
	return pair[0], pair[1], nil
}

// A message is what a channel carries.
type message struct {
	header
	body []byte
	fds  []int

	// short says that some descriptors were lost, for want of room for them.
	short bool
}

// takeFD removes the first descriptor from a message, or returns -1.
func (m *message) takeFD() int {
	if len(m.fds) == 0 {
		return -1
	}
	fd := m.fds[0]
	m.fds = m.fds[1:]
	return fd
}

func (m *message) closeFDs() {
	for _, fd := range m.fds {
		unix.Close(fd)
	}
	m.fds = nil
}

// A channel is one end of a SOCK_SEQPACKET connection.
type channel struct {
	file    *os.File
	raw     syscall.RawConn
	sending sync.Mutex
	packet  []byte // the receiver's
}

// openChannel takes over a non-blocking descriptor.
func openChannel(fd int) *channel {
	file := os.NewFile(uintptr(fd), "channel")
	raw, _ := file.SyscallConn() // It fails only for a nil file.
	return &channel{file: file, raw: raw}
}

// send may be called from any goroutine.
func (c *channel) send(m message) error {
	data, err := binary.Append(nil, binary.LittleEndian, &m.header)
	if err != nil {
		return err
	}
	if data = append(data, m.body...); len(data) > maxMessage {
		return fmt.Errorf("a control message is longer than %d bytes", maxMessage)
	} else if len(m.fds) > maxFDs {
		return fmt.Errorf("a control message has more than %d descriptors", maxFDs)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	for fds := m.fds; len(data) != 0 || len(fds) != 0; {
		n, count := min(len(data), maxPacket-1), min(len(fds), fdpass.MaxFDs)
		packet := append([]byte{morePackets}, data[:n]...)
		if n == len(data) && count == len(fds) {
			packet[0] = lastPacket
		}
		closed := c.raw.Write(func(socket uintptr) bool {
			err = fdpass.Send(int(socket), packet, fds[:count]...)
			return err != unix.EAGAIN
		})
		if closed != nil || err == unix.EPIPE || err == unix.ECONNRESET {
			return ErrGone
		} else if err != nil {
			return fmt.Errorf("send a control message: %w", err)
		}
		data, fds = data[n:], fds[count:]
	}
	return nil
}

// receive waits for a message with at most limit descriptors. After an error the
// channel is of no further use.
func (c *channel) receive(limit int) (m message, err error) {
	var data []byte
	for more := true; more; {
		var packet []byte
		if packet, err = c.receivePacket(&m); err == nil && (len(data)+len(packet) > maxMessage || len(m.fds) > limit || m.short && limit == 0) {
			err = errMalformed
		}
		if err != nil {
			m.closeFDs()
			return m, err
		}
		data, more = append(data, packet[1:]...), packet[0] == morePackets
	}
	n, err := binary.Decode(data, binary.LittleEndian, &m.header)
	if err != nil {
		m.closeFDs()
		return m, errMalformed
	}
	m.body = data[n:]
	return m, nil
}

func (c *channel) receivePacket(m *message) (packet []byte, err error) {
	if c.packet == nil {
		c.packet = make([]byte, maxPacket)
	}
	var received [fdpass.MaxFDs]int
	var n, count int
	closed := c.raw.Read(func(socket uintptr) bool {
		// An end that closed with messages unread causes one error, ahead of what it had sent.
		for range 2 {
			if n, count, err = fdpass.Receive(int(socket), c.packet, received[:], unix.MSG_DONTWAIT); !isEnd(err) {
				break
			}
		}
		return err != unix.EAGAIN
	})
	if closed != nil || isEnd(err) {
		return nil, ErrGone
	} else if err == unix.EMFILE {
		m.short = true
	} else if err != nil {
		return nil, fmt.Errorf("receive a control message: %w", err)
	}
	m.fds = append(m.fds, received[:count]...)
	return c.packet[:n], nil
}

func isEnd(err error) bool { return err == io.EOF }

// close also ends a receive.
func (c *channel) close() { _ = c.file.Close() }
