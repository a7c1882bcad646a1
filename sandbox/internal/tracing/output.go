package tracing

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// maxBatch is how many bytes of lines are written at once, at least, while more are ready.
const maxBatch = 256 << 10

// Create opens the file for a trace. What it has is kept until Replace.
func Create(path string) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | unix.O_NOCTTY
	if !IsStream(path) {
		flags |= unix.O_NOFOLLOW
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if errors.Is(err, unix.ELOOP) {
		return nil, errors.New("it is a symlink, which a guest could have made; name the file itself")
	} else if pathError, ok := errors.AsType[*os.PathError](err); ok {
		return nil, pathError.Err
	}
	if isRegular(file) && unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
		file.Close()
		return nil, errors.New("another sandbox is writing it; name another file, or put %ID% in the name")
	}
	return file, nil
}

// Close closes a file of Create, and frees it even if a new child still has a copy.
func Close(file *os.File) error {
	if isRegular(file) {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // Closing follows.
	}
	return file.Close()
}

// IsStream reports whether a path names a device, or one of the caller's descriptors.
func IsStream(path string) bool {
	switch filepath.Dir(path) {
	case "/dev", "/dev/fd", "/proc/self/fd":
		return true
	}
	return false
}

func isRegular(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular()
}

// Replace is JSON for a file of Create.
func Replace(file *os.File, header trace.Header) (Output, error) {
	if isRegular(file) {
		if err := file.Truncate(0); err != nil {
			return nil, err
		}
	}
	return JSON(file, header)
}

// Command is a program's arguments for a Header, as far as a line surely has room.
func Command(args []string) (command []string) {
	room := trace.MaxLine / 16
	for _, arg := range args {
		if room -= len(arg) + 1; room < 0 {
			return append(command, "...")
		}
		command = append(command, string(audit.TextOf(arg)))
	}
	return command
}

// lines is an Output that writes only whole lines.
type lines struct {
	to      io.Writer
	format  func(e *trace.Event, b []byte) []byte
	pending []byte
}

// JSON writes the header, and returns the Output for the rest of a trace.
func JSON(to io.Writer, header trace.Header) (Output, error) {
	l := &lines{to: to, pending: header.AppendJSON(nil), format: func(e *trace.Event, b []byte) []byte {
		if e.Kind == trace.Blocked {
			return b
		}
		return e.AppendJSON(b)
	}}
	return l, l.Flush()
}

// Live is JSON with the calls that are Blocked too, for a reader that acts on them.
func Live(to io.Writer, header trace.Header) (Output, error) {
	l := &lines{to: to, pending: header.AppendJSON(nil), format: (*trace.Event).AppendJSON}
	return l, l.Flush()
}

// Outputs each take the whole trace.
type Outputs []Output

// Event implements Output.
func (all Outputs) Event(e *trace.Event) (err error) {
	for _, out := range all {
		err = cmp.Or(err, out.Event(e))
	}
	return err
}

// Flush implements Output.
func (all Outputs) Flush() (err error) {
	for _, out := range all {
		err = cmp.Or(err, out.Flush())
	}
	return err
}

// Text returns an Output in strace's style.
func Text(to io.Writer) Output {
	return &lines{to: to, format: func(e *trace.Event, b []byte) []byte {
		if e.Kind == trace.End {
			return b
		}
		return append(e.AppendText(b), '\n')
	}}
}

func (l *lines) Event(e *trace.Event) error {
	start := len(l.pending)
	if l.pending = l.format(e, l.pending); len(l.pending)-start > trace.MaxLine {
		l.pending = l.pending[:start]
		return errors.Join(l.Flush(), fmt.Errorf("the Sentry sent an event of more than %d bytes", trace.MaxLine))
	} else if len(l.pending) >= maxBatch {
		return l.Flush()
	}
	return nil
}

func (l *lines) Flush() (err error) {
	if len(l.pending) > 0 {
		_, err = l.to.Write(l.pending)
		l.pending = l.pending[:0]
	}
	return err
}
