package boot

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// maxReason bounds a text from the Sentry.
const maxReason = 8 << 10

// Events are called, one at a time, for what a Sentry says unasked about the
// container or the process that a channel started. Any may be nil. None may call
// the Client, or block.
type Events struct {
	// Notice is a line for the user.
	Notice func(text string)
	// InputWanted says, once, that the guest waits for its terminal's input.
	InputWanted func()
	// Stopped says that a key was pressed while the process is stopped. Nobody in
	// the sandbox may be left to continue it.
	Stopped func()
}

// A Client is the host's end of a channel to a Sentry. Its methods may be called at
// the same time. Their errors are ErrGone, a *Failure, or the fault of a Sentry
// that has stopped making sense. To give up on a call, Close the Client.
//
// A channel starts at most one container or process, and is its lifeline: when the
// channel closes, the Sentry kills and forgets it. When the first channel closes,
// the Sentry exits.
type Client struct {
	channel *channel
	events  Events

	mu       sync.Mutex
	sequence uint32
	waiting  map[uint32]chan<- message
	broken   error
}

// NewClient takes over a non-blocking SOCK_SEQPACKET socket whose peer the Sentry
// has, or is going to get. Requests may be made before the Sentry has started.
func NewClient(socket int, events Events) *Client {
	c := &Client{channel: openChannel(socket), events: events, waiting: map[uint32]chan<- message{}}
	go c.listen()
	return c
}

// Close ends the calls that are waiting, with ErrGone.
func (c *Client) Close() { c.channel.close() }

// Attach makes a copy of a connected SOCK_SEQPACKET socket another channel. It may
// be a far end from NewChannel, or a connection that a listener has accepted.
func (c *Client) Attach(socket int) error {
	if err := unix.SetNonblock(socket, true); err != nil {
		return fmt.Errorf("prepare a channel: %w", err)
	}
	_, err := c.call(message{header: header{Op: opAttach}, fds: []int{socket}})
	return err
}

// Connect gives the sandbox's network an uplink, from a copy of what PackUplink
// returned. It comes before the first Create.
func (c *Client) Connect(parcel int) error {
	_, err := c.call(message{header: header{Op: opConnect}, fds: []int{parcel}})
	return err
}

// connectLater is the body of Offer's request.
const connectLater = "later"

// Offer is Connect for an uplink that has only a broker. It does not wait, and the
// Sentry opens the parcel when the guest first makes an Internet socket.
func (c *Client) Offer(parcel int) error {
	_, err := c.post(message{header: header{Op: opConnect}, body: []byte(connectLater), fds: []int{parcel}})
	return err
}

// Create does everything for a container short of running its program, which it
// finds and loads. gofer is the Sentry's end of a gofer.Socketpair; the gofer exits
// when the container has ended. If Create fails, nothing is left in the Sentry.
func (c *Client) Create(container *Container, gofer int, streams Streams) error {
	_, err := c.callWith(opCreate, createBody{*container}, append([]int{gofer}, streams.list(container.Process.Terminal)...))
	return err
}

// Start lets a created container run.
func (c *Client) Start(id string) error {
	_, err := c.ask(id, header{Op: opStart})
	return err
}

// Exec starts a process in a container that has been created, and is not paused.
func (c *Client) Exec(id string, process *Process, streams Streams) (PID, error) {
	reply, err := c.callWith(opExec, execBody{id, *process}, streams.list(process.Terminal))
	return reply.PID, err
}

// list puts the descriptors in the order in which they travel.
func (s Streams) list(terminal *Terminal) (fds []int) {
	if terminal != nil {
		fds = append(fds, s.Terminal)
	}
	for stream, fd := range s.Standard {
		if terminal == nil || !terminal.Streams[stream] {
			fds = append(fds, fd)
		}
	}
	return append(fds, s.Extra...)
}

// Signal sends a signal from outside the container. A pid of 0 is its first process.
func (c *Client) Signal(id string, target Target, pid PID, signal unix.Signal) error {
	if signal < 0 || signal > 64 {
		return fmt.Errorf("there is no signal %d", int(signal))
	}
	_, err := c.ask(id, header{Op: opSignal, Target: target, PID: pid, Signal: uint8(signal)})
	return err
}

// Resize sets the size of the terminal of the process that this channel started.
func (c *Client) Resize(size unix.Winsize) error {
	_, err := c.ask("", header{Op: opResize, Size: size})
	return err
}

// Wait returns once a process has ended, and its terminal's output has been sent.
// For a pid of 0 that is the whole container, which by then has let go of all that it
// held. The Sentry remembers the end of a container, or of a process of Exec, until
// its lifeline closes. Any other process must still exist.
func (c *Client) Wait(id string, pid PID) (Exit, error) {
	reply, err := c.ask(id, header{Op: opWait, PID: pid})
	return Exit{Status: reply.Status, Signal: unix.Signal(reply.Signal), OOMKilled: reply.OOMKilled, Wrote: reply.Wrote}, err
}

// Phase says how far a container has come. One that is being killed has stopped.
func (c *Client) Phase(id string) (Phase, error) {
	reply, err := c.ask(id, header{Op: opStatus})
	return reply.Phase, err
}

// Processes lists a container's processes in order of PID.
func (c *Client) Processes(id string) ([]ProcessInfo, error) {
	return query[[]ProcessInfo](c, id, opProcesses)
}

// Pause returns once no guest code of a container runs. SIGKILL still kills it.
func (c *Client) Pause(id string) error {
	_, err := c.ask(id, header{Op: opPause})
	return err
}

// Resume undoes Pause.
func (c *Client) Resume(id string) error {
	_, err := c.ask(id, header{Op: opResume})
	return err
}

// Update replaces all of a container's limits. Usage has those in force.
func (c *Client) Update(id string, resources Resources) error {
	_, err := c.callWith(opUpdate, updateBody{id, resources}, nil)
	return err
}

// Usage measures a container.
func (c *Client) Usage(id string) (Usage, error) { return query[Usage](c, id, opUsage) }

// Forward connects to a TCP port on the sandbox's loopback, and returns. The Sentry
// then relays between that connection and a copy of stream, a connected stream socket,
// until both have ended or the container has. The copy becomes non-blocking, and so
// stream does.
func (c *Client) Forward(id string, port uint16, stream int) error {
	if err := unix.SetNonblock(stream, true); err != nil {
		return fmt.Errorf("prepare the stream: %w", err)
	}
	_, err := c.call(message{header: header{Op: opForward, Port: port}, body: []byte(id), fds: []int{stream}})
	return err
}

// Trace has the Sentry write a container's trace to a copy of stream, a connected
// stream socket, until the container ends or the socket's peer shuts down its writing.
// only is for observer.Select. The container waits while the reader is far behind.
// The copy becomes non-blocking, and so stream does.
func (c *Client) Trace(id string, only []string, stream int) error {
	if err := unix.SetNonblock(stream, true); err != nil {
		return fmt.Errorf("prepare the stream: %w", err)
	}
	_, err := c.callWith(opTrace, traceBody{id, only}, []int{stream})
	return err
}

// Profile has the Sentry measure itself for a time. It may say anything.
func (c *Client) Profile(kind Profile, duration time.Duration) ([]byte, error) {
	reply, err := c.callWith(opProfile, profileBody{kind, duration}, nil)
	return reply.body, err
}

func query[T any](c *Client, id string, op operation) (answer T, err error) {
	reply, err := c.ask(id, header{Op: op})
	if err == nil && json.Unmarshal(reply.body, &answer) != nil {
		err = errMalformed
	}
	return answer, err
}

func (c *Client) ask(id string, h header) (message, error) {
	return c.call(message{header: h, body: []byte(id)})
}

func (c *Client) callWith(op operation, body any, fds []int) (message, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(body); err != nil {
		return message{}, err
	}
	return c.call(message{header: header{Op: op}, body: encoded.Bytes(), fds: fds})
}

// post sends a request, and returns where its reply will come.
func (c *Client) post(request message) (<-chan message, error) {
	replies := make(chan message, 1)
	c.mu.Lock()
	if c.broken != nil {
		defer c.mu.Unlock()
		return nil, c.broken
	}
	c.sequence++
	request.Sequence = c.sequence
	c.waiting[request.Sequence] = replies
	c.mu.Unlock()

	// If the Sentry has gone, listen may yet read why.
	if err := c.channel.send(request); err != nil && err != ErrGone {
		c.take(request.Sequence)
		return nil, err
	}
	return replies, nil
}

func (c *Client) call(request message) (message, error) {
	replies, err := c.post(request)
	if err != nil {
		return message{}, err
	}
	switch reply, ok := <-replies; {
	case !ok:
		return message{}, c.broken
	case reply.Op == opFailed && reply.Cause == causeErrno && request.Op >= opOpen:
		return message{}, unix.Errno(max(reply.Status, 1))
	case reply.Op == opFailed:
		return message{}, reply.failure()
	default:
		return reply, nil
	}
}

func (c *Client) take(sequence uint32) chan<- message {
	c.mu.Lock()
	defer c.mu.Unlock()
	replies := c.waiting[sequence]
	delete(c.waiting, sequence)
	return replies
}

func (c *Client) listen() {
	var err error
	for err == nil {
		var m message
		if m, err = c.channel.receive(0); err == nil {
			err = c.deliver(m)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = err
	for _, replies := range c.waiting {
		close(replies)
	}
	clear(c.waiting)
}

func (c *Client) deliver(m message) error {
	switch {
	case m.Op == opDone, m.Op == opFailed:
		replies := c.take(m.Sequence)
		if replies == nil {
			return errMalformed
		}
		replies <- m
	case m.Op == opBroken:
		return m.failure()
	case m.Op == opNotice && c.events.Notice != nil:
		c.events.Notice(m.text())
	case m.Op == opInputWanted && c.events.InputWanted != nil:
		c.events.InputWanted()
	case m.Op == opStopped && c.events.Stopped != nil:
		c.events.Stopped()
	}
	return nil
}

func (m *message) failure() *Failure {
	return &Failure{Text: m.text(), Status: m.Status, cause: m.Cause}
}

// text is a body that is fit to print.
func (m *message) text() string {
	return escape.Line(string(m.body[:min(len(m.body), maxReason)]))
}
