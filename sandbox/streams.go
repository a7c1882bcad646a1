package sandbox

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"reflect"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// cutPatience is how long the output of a command that was killed may still take to be read.
const cutPatience = 100 * time.Millisecond

// streams join a command's standard streams to its caller's readers and writers.
type streams struct {
	// The guest's files are closed once the Sentry has copies, and the near ones when the command is done.
	guest, near []*os.File

	input   func() error
	outputs []func() error

	// stopInput, if not nil, makes input return.
	stopInput func()

	// Each copy sends its result to one of these. inputDone is nil if there is none to wait for.
	inputDone, outputDone chan error
}

type direction bool

const (
	toGuest   direction = true
	fromGuest direction = false
)

func (s *streams) pipe(d direction) (guest, near *os.File, err error) {
	if near, guest, err = os.Pipe(); err != nil {
		return nil, nil, err
	} else if d == toGuest {
		near, guest = guest, near
	}
	s.guest, s.near = append(s.guest, guest), append(s.near, near)
	return guest, near, nil
}

// open returns the descriptors for the guest.
func (s *streams) open(stdin io.Reader, stdout, stderr io.Writer) (streams boot.Streams, err error) {
	var files [3]*os.File
	if files[0], err = s.openInput(stdin); err != nil {
		return streams, err
	} else if files[1], err = s.openOutput(stdout); err != nil {
		return streams, err
	}
	if stdout != nil && reflect.ValueOf(stdout).Comparable() && stdout == stderr {
		files[2] = files[1]
	} else if files[2], err = s.openOutput(stderr); err != nil {
		return streams, err
	}
	for i, file := range files {
		streams.Standard[i] = int(file.Fd())
	}
	return streams, nil
}

// isPassable is false for what a Sentry that had fallen should not hold, such as a terminal or a folder.
func isPassable(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().Type()&^(fs.ModeNamedPipe|fs.ModeSocket) == 0
}

func (s *streams) null() (*os.File, error) {
	file, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		s.guest = append(s.guest, file)
	}
	return file, err
}

func (s *streams) openInput(from io.Reader) (*os.File, error) {
	file, isFile := from.(*os.File)
	if from == nil {
		return s.null()
	} else if isFile && isPassable(file) {
		return file, nil
	}
	guest, near, err := s.pipe(toGuest)
	if err != nil {
		return nil, err
	}
	if s.inputDone = make(chan error, 1); isFile {
		// A terminal would keep Wait waiting for a key, and take that from its next reader.
		stopped, stop, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		s.near, from = append(s.near, stopped, stop), &stoppable{file, int32(stopped.Fd())}
		s.stopInput = func() {
			stop.Close()
			near.Close()
		}
	}
	s.input = func() error {
		defer near.Close()
		_, err := io.Copy(near, from)
		if errors.Is(err, unix.EPIPE) || isFile && errors.Is(err, fs.ErrClosed) {
			return nil // A command need not read it all.
		}
		return err
	}
	return guest, nil
}

// A stoppable reads a file only once that has input, and until a pipe ends.
type stoppable struct {
	file *os.File
	pipe int32
}

func (s *stoppable) Read(p []byte) (int, error) {
	both := []unix.PollFd{{Fd: s.pipe, Events: unix.POLLIN}, {Fd: int32(s.file.Fd()), Events: unix.POLLIN}}
	for {
		switch _, err := unix.Poll(both, -1); {
		case err == unix.EINTR:
		case err != nil:
			return 0, err
		case both[0].Revents != 0:
			return 0, io.EOF
		default:
			return s.file.Read(p)
		}
	}
}

func (s *streams) openOutput(to io.Writer) (*os.File, error) {
	if to == nil {
		return s.null()
	} else if file, ok := to.(*os.File); ok && isPassable(file) {
		return file, nil
	}
	guest, near, err := s.pipe(fromGuest)
	s.outputs = append(s.outputs, func() error {
		defer near.Close() // If to fails, the guest gets EPIPE.
		_, err := io.Copy(to, near)
		return err
	})
	return guest, err
}

// sent closes this process's copies of the guest's ends.
func (s *streams) sent() {
	for _, file := range s.guest {
		file.Close()
	}
}

// copy starts the copies.
func (s *streams) copy() {
	if s.input != nil {
		go func() { s.inputDone <- s.input() }()
	}
	s.outputDone = make(chan error, len(s.outputs))
	for _, output := range s.outputs {
		go func() { s.outputDone <- output() }()
	}
}

// cut ends the copies, though some process may still hold the other ends.
func (s *streams) cut() {
	for _, file := range s.near {
		_ = file.SetDeadline(time.Now().Add(cutPatience)) // It may have been closed.
	}
}

// wait returns the first failure of a copy. A reader that never answers holds it up only
// until the command's context or its sandbox has ended.
func (s *streams) wait(cancelled, ended <-chan struct{}) (err error) {
	for range s.outputs {
		err = cmp.Or(err, <-s.outputDone)
	}
	if s.stopInput != nil {
		s.stopInput()
		cancelled, ended = nil, nil
	}
	if s.inputDone != nil {
		select {
		case failure := <-s.inputDone:
			err = cmp.Or(err, failure)
		case <-cancelled:
		case <-ended:
		}
	}
	return err
}

func (s *streams) close() {
	for _, file := range s.near {
		file.Close()
	}
}
