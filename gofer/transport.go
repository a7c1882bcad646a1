package gofer

import "github.com/redoubt-sandbox/redoubt/internal/fdpass"

// A transport is one end of a lane. It carries messages, each with a descriptor
// or NoFD, and the two ends take turns to send.
type transport interface {
	send(message []byte, fd FD) error

	// receive waits for a message. Its errors are those of fdpass.Receive.
	receive(buffer []byte) (message []byte, fd FD, err error)

	close()
}

// A socketTransport sleeps on its socket.
type socketTransport FD

func (s socketTransport) send(message []byte, fd FD) error {
	if fd == NoFD {
		return fdpass.Send(int(s), message)
	}
	return fdpass.Send(int(s), message, int(fd))
}

func (s socketTransport) receive(buffer []byte) ([]byte, FD, error) { return s.receiveWith(buffer, 0) }

func (s socketTransport) receiveWith(buffer []byte, flags int) ([]byte, FD, error) {
	fds := [1]int{int(NoFD)}
	n, _, err := fdpass.Receive(int(s), buffer, fds[:], flags)
	if err != nil {
		return nil, NoFD, err
	}
	return buffer[:n], FD(fds[0]), nil
}

func (s socketTransport) close() { FD(s).Close() }
