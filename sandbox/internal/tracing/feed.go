// Package tracing is the host's side of a trace. It is not an API.
//
// The Sentry writes to a socket and never holds the file. Each line is parsed within
// bounds and written anew, so a Sentry that has fallen can lie about events, but not
// put anything else in a file or on a terminal.
package tracing

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// maxBlocked bounds the bytes that a Feed keeps of blocked calls.
const maxBlocked = 16 << 20

// An Output takes a trace. After an error it is given nothing more.
type Output interface {
	// Event does not keep e. The last is an End.
	Event(e *trace.Event) error
	// Flush comes whenever no event is ready.
	Flush() error
}

// Func is an Output that is given every event but the End.
type Func func(e *trace.Event)

// Event implements Output.
func (f Func) Event(e *trace.Event) error {
	if e.Kind != trace.End {
		f(e)
	}
	return nil
}

// Flush implements Output.
func (Func) Flush() error { return nil }

// A Feed is a trace on its way from a Sentry.
type Feed struct {
	// Header has what the Sentry knows, and the filter.
	Header trace.Header

	// Failed, if not nil, hears at once of the Output's error.
	Failed func(error)

	socket *os.File
	reader *trace.Reader
	out    Output
	err    error
	end    trace.Event

	// blocked has the calls that will have no other event if the Sentry dies.
	blocked      map[trace.PID]*trace.Event
	blockedBytes int
}

// Open starts to trace a container. only is for observer.Select. Run or Close must follow.
func Open(client *boot.Client, id string, only []string) (*Feed, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket for the trace: %w", err)
	}
	socket := os.NewFile(uintptr(pair[0]), "trace")
	err = client.Trace(id, only, pair[1])
	if unix.Close(pair[1]); err != nil {
		socket.Close()
		return nil, err
	}
	return newFeed(socket, only)
}

func newFeed(socket *os.File, only []string) (f *Feed, err error) {
	f = &Feed{socket: socket, end: trace.Event{Kind: trace.End}, blocked: map[trace.PID]*trace.Event{}}
	if f.reader, err = trace.NewReader((*flushingReader)(f)); err != nil {
		socket.Close()
		return nil, fmt.Errorf("read the Sentry's trace: %w", err)
	}
	h := f.reader.Header
	f.Header = trace.Header{Start: h.Start.UTC(), Attached: h.Attached, Deny: h.Deny, Fake: h.Fake, Only: only}
	return f, nil
}

type flushingReader Feed

func (r *flushingReader) Read(p []byte) (int, error) {
	(*Feed)(r).flush()
	return r.socket.Read(p)
}

// Stop asks the Sentry to end the trace. The container goes on.
func (f *Feed) Stop() {
	if raw, err := f.socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) }) // It may have ended already.
	}
}

// Close gives up the trace.
func (f *Feed) Close() { f.socket.Close() }

// Run passes on the whole trace. lost, if not empty, is why the Sentry's part is
// incomplete. An error is the Output's, which ends the trace but not the container.
func (f *Feed) Run(out Output) (lost string, err error) {
	defer f.Close()
	f.out = out
	for f.err == nil {
		e, err := f.reader.Next()
		if err == io.EOF && f.reader.Ended() {
			break
		} else if err == io.EOF {
			lost = "the sandbox died before it had sent its last events"
			break
		} else if err != nil {
			lost = "the Sentry sent what is not an event: " + err.Error()
			break
		}
		f.noteBlocked(e)
		f.pass(e)
	}
	for _, tid := range slices.Sorted(maps.Keys(f.blocked)) {
		e := f.blocked[tid]
		e.Kind, e.Unfinished = trace.Syscall, true
		f.pass(e)
	}
	f.end.Lost = lost
	f.pass(&f.end)
	f.flush()
	return lost, f.err
}

func (f *Feed) noteBlocked(e *trace.Event) {
	if e.Kind != trace.Syscall && e.Kind != trace.Blocked {
		return
	}
	if old := f.blocked[e.TID]; old != nil {
		f.blockedBytes -= len(old.AppendJSON(nil))
		delete(f.blocked, e.TID)
	}
	if e.Kind == trace.Blocked && f.blockedBytes < maxBlocked {
		// The copy holds on to nothing else of its line.
		kept := trace.Event{Kind: e.Kind, Time: e.Time, PID: e.PID, TID: e.TID, Duration: e.Duration, Args: cloneAll(e.Args...), Paths: cloneAll(e.Paths...)}
		texts := cloneAll(e.Program, e.Syscall, e.Code)
		kept.Program, kept.Syscall, kept.Code = texts[0], texts[1], texts[2]
		f.blocked[e.TID] = &kept
		f.blockedBytes += len(kept.AppendJSON(nil))
	}
}

func cloneAll(texts ...string) (clones []string) {
	for _, text := range texts {
		clones = append(clones, strings.Clone(text))
	}
	return clones
}

func (f *Feed) pass(e *trace.Event) {
	if f.err != nil {
		return
	}
	f.fail(f.out.Event(e))
	if f.end.Time = max(f.end.Time, e.Time+e.Duration); e.Kind != trace.Blocked {
		f.end.Events++
	}
}

func (f *Feed) flush() {
	if f.out != nil && f.err == nil {
		f.fail(f.out.Flush())
	}
}

func (f *Feed) fail(err error) {
	if f.err = err; err != nil && f.Failed != nil {
		f.Failed(err)
	}
}
