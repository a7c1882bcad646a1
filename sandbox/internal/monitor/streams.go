package monitor

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// lateStreams relay between pipes that the guest has had since `create`, and the
// standard streams of `start`. gVisor's shim gives a pod's containers theirs so.
type lateStreams struct {
	guest, near [3]*os.File
	connected   sync.Once
	output      sync.WaitGroup
}

// awaitStreams makes pipes the guest's streams.
func (m *Monitor) awaitStreams(record *state.Container) (*lateStreams, error) {
	l := &lateStreams{}
	for stream := range 3 {
		reader, writer, err := os.Pipe()
		if err != nil {
			return nil, fmt.Errorf("make a pipe for the container: %w", err)
		}
		if l.guest[stream], l.near[stream] = writer, reader; stream == 0 {
			l.guest[stream], l.near[stream] = reader, writer
		}
		m.Streams.Standard[stream] = int(l.guest[stream].Fd())
	}
	return l, m.listen(record, l.receive)
}

// sent closes this process's copies of the guest's ends.
func (l *lateStreams) sent() {
	for _, file := range l.guest {
		file.Close()
	}
}

func (l *lateStreams) receive(connection int) {
	var fds [3]int
	var far []*os.File
	_, count, _ := fdpass.Receive(connection, make([]byte, 1), fds[:], 0)
	for _, fd := range fds[:count] {
		far = append(far, os.NewFile(uintptr(fd), "standard stream"))
	}
	if count != len(fds) {
		return
	}
	l.connected.Do(func() {
		go relay(l.near[0], far[0])
		l.output.Go(func() { relay(far[1], l.near[1]) })
		l.output.Go(func() { relay(far[2], l.near[2]) })
		_ = fdpass.Send(connection, []byte{0}) // If `start` has gone, the container stays created.
	})
}

func relay(to, from *os.File) {
	defer to.Close()
	defer from.Close()
	_, _ = io.Copy(to, from) // Either side learns of a failure as the other end closes.
}

// drain returns once the output of a guest that has ended is written.
func (l *lateStreams) drain() {
	l.connected.Do(func() {})
	l.output.Wait()
}

// SendStreams gives this process's standard streams to a container that has LateStreams.
func SendStreams(c *state.Container) error {
	socket, err := c.Dial()
	if err == nil {
		defer unix.Close(socket)
		err = fdpass.Send(socket, []byte{0}, 0, 1, 2)
	}
	if err == nil {
		_, _, err = fdpass.Receive(socket, make([]byte, 1), nil, 0)
	}
	if err == io.EOF {
		return fmt.Errorf("its monitor did not take the standard streams")
	} else if err != nil {
		return fmt.Errorf("send the standard streams to its monitor: %w", err)
	}
	return nil
}
