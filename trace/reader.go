package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// ErrNotTrace is the error for a file that does not start with a Header.
var ErrNotTrace = errors.New("it is not a trace: those come from `redoubt --trace FILE`, and start with a line of JSON whose format is " + Format)

var errLongLine = errors.New("it is longer than 1 MiB")

// A Reader streams a trace, in constant memory.
type Reader struct {
	Header Header

	in      *bufio.Reader
	line    int64
	events  int64
	event   Event
	end     *Event
	cut     bool
	failure error
}

// NewReader reads the Header. Its errors, like those of Next, do not name the file.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(in, MaxLine)}
	line, whole, err := r.readLine()
	switch {
	case bytes.HasPrefix(line, []byte("\x1f\x8b")), bytes.HasPrefix(line, []byte("\x28\xb5\x2f\xfd")):
		return nil, errors.New("it is compressed; unpack it, or pipe it to `redoubt surface -`")
	case err == io.EOF:
		return nil, errors.New("it is empty, and so not a trace")
	case err == errLongLine:
		return nil, ErrNotTrace
	case err != nil:
		return nil, err
	}
	line = bytes.TrimPrefix(line, []byte("\ufeff"))

	// A newer version may give other fields other types.
	var opening struct {
		Format  string
		Version int
	}
	switch err := json.Unmarshal(line, &opening); {
	case err != nil && !whole && bytes.HasPrefix(line, []byte(`{"format":"`+Format)):
		return nil, errors.New("the trace is truncated within its first line")
	case err != nil || opening.Format != Format || opening.Version < 1:
		return nil, ErrNotTrace
	case opening.Version > Version:
		return nil, fmt.Errorf("the trace is of version %d, and this Redoubt reads only up to %d; use a newer one", opening.Version, Version)
	}
	if err := json.Unmarshal(line, &r.Header); err != nil {
		return nil, fmt.Errorf("the trace's header is damaged: %w", err)
	}
	return r, nil
}

// readLine returns the next line that is not blank, and whether it has its end.
func (r *Reader) readLine() (line []byte, whole bool, err error) {
	for len(line) == 0 && err == nil {
		r.line++
		line, err = r.in.ReadSlice('\n')
		line = bytes.TrimSpace(line)
	}
	switch {
	case err == bufio.ErrBufferFull:
		return nil, false, errLongLine
	case err == io.EOF && len(line) > 0:
		return line, false, nil
	}
	return line, true, err
}

// Next returns an event, which the next call overwrites with its lists; its strings may be kept.
// It returns no End. After the last event comes io.EOF, even in a truncated trace:
// then ask for the Warning.
func (r *Reader) Next() (*Event, error) {
	for r.failure == nil {
		if r.failure = r.advance(); r.failure != nil {
			break
		}
		if r.event.Kind == End {
			r.end = new(r.event)
			continue
		}
		if r.event.Kind != Blocked {
			r.events++
		}
		return &r.event, nil
	}
	return nil, r.failure
}

func (r *Reader) advance() error {
	line, whole, err := r.readLine()
	switch {
	case err == errLongLine:
	case err != nil:
		return err
	case r.end != nil:
		return fmt.Errorf("line %d follows the end of the trace; a file holds only one", r.line)
	default:
		if err = r.event.decode(line); err == nil {
			return nil
		} else if !whole || r.atEnd() {
			r.cut = true
			return io.EOF
		}
	}
	return fmt.Errorf("line %d is not an event: %w", r.line, err)
}

func (r *Reader) atEnd() bool {
	_, err := r.in.Peek(1)
	return err == io.EOF
}

// Ended reports whether Next has come to an End.
func (r *Reader) Ended() bool { return r.end != nil }

// Warning says, once Next has returned io.EOF, why events may be missing. It is
// empty if none is, and is safe to print.
func (r *Reader) Warning() string {
	switch {
	case r.cut:
		return fmt.Sprintf("the trace is truncated within line %d; read the %d events before it", r.line, r.events)
	case r.end == nil:
		return fmt.Sprintf("the trace is truncated, or still being written: it has no end record; read %d events", r.events)
	case r.end.Lost != "":
		return "the trace is incomplete: " + escape.Line(r.end.Lost)
	case r.end.Events != r.events:
		return fmt.Sprintf("the trace has %d events, but was written with %d", r.events, r.end.Events)
	}
	return ""
}
