package boot

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// MessageKind says what a Message means, and which of its fields count.
type MessageKind uint8

// Messages to the Sentry.
const (
	// SignalProcess sends Signal to the first process.
	SignalProcess MessageKind = iota + 1
	// SignalJob sends Signal to those who would get it from a terminal's keyboard.
	SignalJob
	// Resize gives the terminal its new Size.
	Resize
)

// Messages from the Sentry. Each of the final three is its last.
const (
	// Notice is Text for the user.
	Notice MessageKind = iota + 64
	// InputWanted says, once, that the guest waits for the terminal's input.
	InputWanted
	// Stopped says that a key was pressed while the first process is stopped.
	// Nobody in the sandbox may be left to continue it.
	Stopped
	// Unconfined says in Text which step of confinement the host denied.
	Unconfined
	// Failed says in Text why the first process did not start. Status is
	// statusCannotRun, StatusNotFound, or 0 if the program was not the cause.
	Failed
	// Exited has the Status that a shell would show, and Wrote.
	Exited
)

// The statuses that shells give a program that did not start.
const (
	statusCannotRun = 126
	StatusNotFound  = 127
)

// A Message is one packet on the control socket.
type Message struct {
	Kind   MessageKind
	Signal unix.Signal
	Status uint8
	Wrote  bool // the guest changed Config.Workspace
	Size   unix.Winsize
	Text   string
}

// oldHeader is a Message on the wire, where the text follows it. The layout is
// fixed and the text is short, because the supervisor distrusts the Sentry.
type oldHeader struct {
	Kind           MessageKind
	Signal, Status uint8
	Wrote          bool
	Size           unix.Winsize
}

const maxText = 8 << 10

// Control is one end of the control socket, a SOCK_SEQPACKET pair.
type Control struct {
	socket *os.File
}

// NewControl takes over a non-blocking descriptor.
func NewControl(fd int) *Control { return &Control{os.NewFile(uintptr(fd), "control socket")} }

// Send may be called from any goroutine.
func (c *Control) Send(m Message) error {
	packet, err := binary.Append(nil, binary.LittleEndian, oldHeader{m.Kind, uint8(m.Signal), m.Status, m.Wrote, m.Size})
	if err == nil {
		_, err = c.socket.Write(append(packet, m.Text[:min(len(m.Text), maxText)]...))
	}
	return err
}

// Receive returns io.EOF once the other end is closed.
func (c *Control) Receive() (Message, error) {
	var h oldHeader
	packet := make([]byte, binary.Size(h)+maxText)
	n, err := c.socket.Read(packet)
	if pathError, ok := err.(*os.PathError); ok && pathError.Err == unix.ECONNRESET {
		// The other end left messages unread. What it sent before is still to come.
		n, err = c.socket.Read(packet)
	}
	if err != nil {
		return Message{}, err
	}
	size, err := binary.Decode(packet[:n], binary.LittleEndian, &h)
	if err != nil {
		return Message{}, fmt.Errorf("control message: %w", io.ErrUnexpectedEOF)
	}
	return Message{h.Kind, unix.Signal(h.Signal), h.Status, h.Wrote, h.Size, string(packet[size:n])}, nil
}

// Close also ends a Receive.
func (c *Control) Close() { _ = c.socket.Close() }
